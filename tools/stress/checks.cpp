#include "checks.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "board.h"

namespace plait::stress {
namespace {

Tally& tally() noexcept {
  return board().tallies[board().scenario.load(std::memory_order_relaxed)];
}

}  // namespace

void fail(std::string_view what, std::source_location site) noexcept {
  const std::string_view path = site.file_name();
  (void)std::fprintf(stderr, "%s:%u: %.*s\n", site.file_name() + (path.rfind('/') + 1), site.line(),
                     static_cast<int>(what.size()), what.data());
  _exit(1);
}

void count_operations(std::uint64_t count) noexcept {
  tally().operations.fetch_add(count, std::memory_order_relaxed);
}

void count_faults(std::uint64_t count) noexcept {
  tally().faults.fetch_add(count, std::memory_order_relaxed);
}

void set_note(std::string_view note) noexcept {
  tally().note = {};
  note.copy(tally().note.data(), tally().note.size() - 1);
}

void on_threads(int count, Random& random, detail::FunctionRef<void(Random&)> work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([work, own = Random(random())]() mutable { work(own); });
  }
}

EngineOptions random_engine(Random& random, int threads) {
  EngineOptions options{.threads = random.one_in(2) ? threads : 1 + random.below(threads),
                        .max_pending = random.pick<std::size_t>({0, 0, 0, 0, 0, 3000, 3000, 100}),
                        .schedule = random.one_in(8)
                                        ? random.pick({Schedule::serial, Schedule::shuffle})
                                        : Schedule::parallel,
                        .pusher_helps = !random.one_in(4),
                        .seed = random(),
                        .blocking_threads = random.pick({1, 4, 256})};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets one.
  if (std::getenv("PLAIT_SCHEDULE") != nullptr) options.schedule.reset();
  return options;
}

}  // namespace plait::stress
