// Plays rounds until the plan is done, and looks for leaks after each.

#include <malloc.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

#include "board.h"
#include "checks.h"
#include "heap.h"
#include "plait/engine/detail/extension.h"
#include "plait/storage/budget.h"
#include "plait/storage/cuda.h"
#include "scenarios/scenarios.h"

// Left to itself, it would report a race and go on, and sleep for a second at each exit.
extern "C" const char* __tsan_default_options() { return "halt_on_error=1 atexit_sleep_ms=10"; }

namespace plait::stress {
namespace {

using namespace std::chrono_literals;

constexpr auto table = std::to_array<Scenario>({
    {"programs", play_programs, "random programs from many pushers, against a sequential model"},
    {"arrays", play_arrays, "random array operators, outside and inside bodies, likewise"},
    {"fusion", play_fusion, "random array programs, against the same without fusion"},
    {"tiles", play_tiles, "the same on tiled arrays, against the serial schedule"},
    {"values", play_values, "results, reductions, children and coroutines, likewise"},
    {"lifetime", play_lifetime, "handles, views, exports and imports dropped on random threads"},
    {"crashes", play_crashes, "the three crashes that MXNet's users reported"},
    {"failure", play_failure, "throws, cancellations, dropped completions and failed allocations"},
    {"lifecycle", play_lifecycle, "engines made and destroyed under load, fork, exit and one CPU"},
    {"host", play_host, "random programs beside a host's own oneTBB loops and limits"},
    {"server", play_server, "16 request threads, with 1% failures and 1% cancellations"},
    {"embedding", play_embedding, "jobs in scopes, with ranges and the main thread's lane"},
    {"streams", play_streams, "random programs and arrays on the CPU and CUDA devices", true},
    {"dense", play_dense_programs},
    {"lifecycle-exit", play_exit},
    {"lifecycle-one-cpu", play_one_cpu},
    // These fail on purpose, to show that the tool notices.
    {"drill-crash", [](const Round&) { std::abort(); }},
    {"drill-leak", [](const Round&) { static_cast<void>(*new std::string(1'000'000, ' ')); }},
    {"drill-hang",
     [](const Round&) {
       Completion kept;
       default_engine().push_async({}, [&](Completion done) { kept = std::move(done); },
                                   {.name = "forgotten"});
       default_engine().wait_all();
     }},
});
static_assert(table.size() <= std::tuple_size_v<decltype(Board::tallies)>);

void explain_any_hang() {
  while (!board().hung.load(std::memory_order_relaxed)) std::this_thread::sleep_for(100ms);
  const Spared spared;
  (void)std::fprintf(stderr, "In process %d:\n%s", getpid(), detail::explain_engines().c_str());
  std::this_thread::sleep_for(300ms);  // So that the other workers can speak too.
  _exit(1);
}

/// Tokens and buffers must all be gone. The heap also holds the default engine and the library's
/// bounded caches, so a leak there shows once the rounds have added up enough of it.
void check_leaks(Tally& tally, int threads) {
  const std::int64_t allowance = 4'000'000 + 40'000 * std::int64_t{threads};
  default_engine().wait_all();
  if (heap_bytes() > allowance) trim_memory();  // Full caches alone would exceed it.
  // The last worker to leave an engine frees it, and an idle engine soon trims itself.
  for (int i = 0; i < 3000 && heap_bytes() > allowance; ++i) std::this_thread::sleep_for(1ms);
  const MemoryStats stats = memory_stats();
  const std::size_t buffers = stats.live_bytes + stats.reserved_bytes;
  const std::int64_t heap = heap_bytes() > allowance ? heap_bytes() : 0;
  tally.leaked = buffers + heap;
  if (tally.leaked == 0 && Token::alive == 0) return;
  fail("a leak: " + std::to_string(buffers) + " bytes of buffers, " + std::to_string(heap) +
       " bytes of heap, and " + std::to_string(Token::alive) + " closures, callbacks or deleters");
}

void note_footprint(double fraction_done) {
  malloc_trim(0);  // Or the figure would show how much `malloc` likes to keep.
  std::uint64_t pages = 0;
  if (FILE* file = std::fopen("/proc/self/statm", "re")) {
    if (std::fscanf(file, "%*u %lu", &pages) != 1) pages = 0;
    (void)std::fclose(file);
  }
  Footprint& most = board().quarters[std::min(3, static_cast<int>(4 * fraction_done))];
  most = {std::max<std::uint64_t>(most.heap, heap_bytes()),
          std::max(most.resident, pages * getpagesize())};
}

/// Shares the time evenly between the scenarios, a round at a time.
class Rota {
 public:
  explicit Rota(const Plan& plan) : plan_(plan) {
    for (int i = 0; i < std::ssize(table); ++i) {
      wanted_[i] = plan.scenario < 0 ? table[i].description != nullptr : i == plan.scenario;
      if (plan.scenario < 0 && table[i].needs_cuda && cuda_device_count() == 0) {
        wanted_[i] = false;
        auto& note = board().tallies[i].note;
        (void)std::snprintf(note.data(), note.size(), "%s: left out, as there is no CUDA device",
                            table[i].name);
      }
    }
  }

  /// The scenario that has had least time, among those with room for another round, or -1.
  [[nodiscard]] int next() const {
    int best = -1;
    for (int i = 0; i < std::ssize(table); ++i) {
      if (wanted_[i] && has_room(i) && (best < 0 || spent_[i] < spent_[best])) best = i;
    }
    return best;
  }

  void charge(int scenario) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
    spent_[scenario] += elapsed.count() - std::exchange(elapsed_, elapsed.count());
  }
  [[nodiscard]] double elapsed() const noexcept { return elapsed_; }

 private:
  [[nodiscard]] bool has_room(int scenario) const {
    const std::uint64_t rounds = board().tallies[scenario].rounds;
    if (rounds == 0) return true;
    const double end = elapsed_ + spent_[scenario] / static_cast<double>(rounds);
    return rounds != plan_.rounds && (plan_.seconds == 0 || end < plan_.seconds);
  }

  const Plan& plan_;
  std::array<bool, table.size()> wanted_ = {};
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double elapsed_ = 0;
  std::array<double, table.size()> spent_ = {};
};

void play(const Scenario& scenario) {
  const Round round{board().seed, board().plan.threads};
  if (board().plan.yields) detail::set_perturbation(Random(round.seed)());
  scenario.play(round);
}

}  // namespace

std::span<const Scenario> scenarios() noexcept { return table; }

int work(const char* part) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const Plan& plan = board().plan;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread so far.
  setenv("PLAIT_THREADS", std::to_string(plan.threads).c_str(), 1);
  // Left to itself, `malloc` raises this as it goes, and each thread's arena comes to keep
  // megabytes.
  mallopt(M_TRIM_THRESHOLD, 128 << 10);  // NOLINT(concurrency-mt-unsafe): likewise.
  std::thread(explain_any_hang).detach();
  if (part != nullptr) {
    play(*std::ranges::find(table, std::string_view(part), &Scenario::name));
    return 0;
  }

  Rota rota(plan);
  for (int scenario = 0; (scenario = rota.next()) >= 0;) {
    Tally& tally = board().tallies[scenario];
    board().seed = plan.seed + (plan.repeat ? 0 : +tally.rounds);
    board().scenario = scenario;
    ++tally.rounds;
    play(table[scenario]);
    check_leaks(tally, plan.threads);
    rota.charge(scenario);
    if (plan.seconds != 0) note_footprint(rota.elapsed() / plan.seconds);
    require(ftruncate(STDERR_FILENO, 0) == 0, "cannot empty the log");
  }
  board().scenario = Board::between_rounds;
  return 0;
}

}  // namespace plait::stress
