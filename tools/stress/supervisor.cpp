// Starts the worker, watches its progress and reports.

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <string>

#include "board.h"
#include "plait/engine/detail/extension.h"

namespace plait::stress {
namespace {

constexpr double tick = 0.02;  // Seconds. Counting ticks, a suspended run does not seem to hang.

std::string grouped(std::uint64_t number) {
  std::string text = std::to_string(number);
  for (std::size_t end = text.size(); end > 3;) text.insert(end -= 3, ",");
  return text;
}

std::uint64_t total(std::atomic<std::uint64_t> Tally::* count) {
  std::uint64_t sum = 0;
  for (const Tally& tally : board().tallies) sum += tally.*count;
  return sum;
}

/// Returns the worker's wait status.
int watch(pid_t worker) {
  const bool terminal = isatty(STDERR_FILENO) != 0;
  const auto start = std::chrono::steady_clock::now();
  int status = 0;
  double quiet = 0;
  for (std::uint64_t ticks = 0, before = 0;
       checked(waitpid(worker, &status, WNOHANG), "waitpid") == 0; ++ticks) {
    usleep(static_cast<useconds_t>(tick * 1e6));
    const std::uint64_t progress = total(&Tally::operations) + total(&Tally::rounds);
    quiet = std::exchange(before, progress) == progress || board().hung ? quiet + tick : 0;
    if (quiet > board().plan.timeout) board().hung = true;
    if (quiet > board().plan.timeout + 5) kill(worker, SIGKILL);  // It cannot even explain.
    if (terminal && ticks % 10 == 0) {
      const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
      (void)std::fprintf(stderr, "\r%.0f s: %s rounds, %s operations, %s faults injected\033[K",
                         elapsed.count(), grouped(total(&Tally::rounds)).c_str(),
                         grouped(total(&Tally::operations)).c_str(),
                         grouped(total(&Tally::faults)).c_str());
    }
  }
  if (terminal) (void)std::fputs("\r\033[K", stderr);
  return status;
}

void print_table() {
  constexpr const char* row = "%-10s %10s %19s %16s %13s\n";
  const auto print = [](const char* name, const auto& count) {
    std::printf(row, name, grouped(count(&Tally::rounds)).c_str(),
                grouped(count(&Tally::operations)).c_str(), grouped(count(&Tally::faults)).c_str(),
                grouped(count(&Tally::leaked)).c_str());
  };
  std::printf(row, "scenario", "rounds", "operations checked", "faults injected", "bytes leaked");
  for (std::size_t i = 0; i < scenarios().size(); ++i) {
    const Tally& tally = board().tallies[i];
    if (tally.rounds != 0) print(scenarios()[i].name, [&](auto count) { return +(tally.*count); });
  }
  print("total", total);

  for (const Tally& tally : board().tallies) {
    if (tally.note[0] != '\0') std::printf("%s\n", tally.note.data());
  }
  if (board().quarters.back().resident == 0) return;
  std::printf("MB between rounds (heap/resident), the most in each quarter of the run:");
  for (const auto [heap, resident] : board().quarters) {
    std::printf(" %.1f/%.1f", static_cast<double>(heap) / 1e6, static_cast<double>(resident) / 1e6);
  }
  std::printf("\n");
}

void print_command(const Plan& plan) {
  std::printf("%s", program_invocation_name);
  if (plan.scenario >= 0) std::printf(" --scenario %s", scenarios()[plan.scenario].name);
  std::printf(" --seed %" PRIu64 " --threads %d", plan.seed, plan.threads);
  if (plan.seconds != 0) std::printf(" --seconds %g", plan.seconds);
  if (plan.rounds != 0) std::printf(" --rounds %" PRIu64, plan.rounds);
  if (plan.timeout != Plan().timeout) std::printf(" --timeout %g", plan.timeout);
  std::printf("%s%s\n", plan.yields ? " --yields" : "", plan.repeat ? " --repeat" : "");
}

void print_failure(int status, int log) {
  std::printf("\n");
  std::array<char, 4096> text{};
  lseek(log, 0, SEEK_SET);
  for (ssize_t size = 0; (size = read(log, text.data(), text.size())) > 0;) {
    (void)std::fwrite(text.data(), 1, size, stdout);
  }
  if (board().hung) {
    std::printf("FAILED: a hang, with no progress for %g s\n", board().plan.timeout);
  } else if (WIFSIGNALED(status)) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): the supervisor has one thread.
    std::printf("FAILED: the worker was killed: %s\n", strsignal(WTERMSIG(status)));
  } else {
    std::printf("FAILED: the worker ended with status %d\n", WEXITSTATUS(status));
  }
  std::printf("To repeat the run:   ");
  print_command(board().plan);
  if (board().scenario == Board::between_rounds) return;
  // A seed fixes the work but not the timing, so one try may not be enough.
  std::printf("To repeat the round: ");
  print_command({.scenario = board().scenario,
                 .seed = board().seed,
                 .threads = board().plan.threads,
                 .seconds = 60,
                 .timeout = board().plan.timeout,
                 .repeat = true,
                 .yields = board().plan.yields});
}

}  // namespace

int supervise(const Plan& plan) {
  if (plan.yields && !detail::set_perturbation(0)) {
    throw Error("--yields needs a build with -DPLAIT_YIELDS=ON, such as the asan and tsan presets");
  }
  (void)std::signal(SIGCHLD, SIG_DFL);  // If it was ignored, the worker's status would be lost.
  make_board().plan = plan;
  print_command(plan);
  (void)std::fflush(stdout);

  // Injected faults make the engine print warnings, so only a failed round's are shown.
  const int log = checked(memfd_create("log", MFD_CLOEXEC), "memfd_create");
  checked(fcntl(log, F_SETFL, O_APPEND), "fcntl");
  const int status = watch(start_worker(nullptr, log));
  print_table();
  if (status != 0 || board().hung) return print_failure(status, log), 1;
  std::printf("passed: nothing was wrong, leaked or hung\n");
  return 0;
}

}  // namespace plait::stress
