// `check_detection PROGRAMS OPERATIONS WORDS` measures how many races the check schedule finds.
// Each random program lacks one access, and runs once, in a process of its own. Its variables stand
// for that many words each. It fails if a program without a race is reported, or if it finds fewer
// races than the sanitizer's short memory for each word explains.

#include <fcntl.h>
#include <plait/engine.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <random>
#include <string>
#include <vector>

namespace {

struct Use {
  std::size_t cell;
  bool writes;
  bool declared = true;
};
using Step = std::vector<Use>;

struct Program {
  Program(std::size_t seed, std::size_t length) : steps(length), as_graph(seed % 4 == 0) {
    std::mt19937_64 random(seed);
    cells = std::size_t{4} << (random() % 5);
    const std::size_t reads_per_write = 1 + (random() % 4);
    for (Step& step : steps) {
      for (std::size_t tries = 1 + (random() % 4); tries != 0; --tries) {
        const Use use{random() % cells, random() % (reads_per_write + 1) == 0};
        if (std::ranges::count(step, use.cell, &Use::cell) == 0) step.push_back(use);
      }
    }
    Step& step = steps[random() % length];
    step[random() % step.size()].declared = false;
  }

  /// Whether two steps conflict, and no chain of declared conflicts orders them.
  [[nodiscard]] bool has_race() const {
    std::vector follows(steps.size(), std::vector<char>(steps.size()));
    for (std::size_t later = 0; later != steps.size(); ++later) {
      for (std::size_t earlier = later; earlier-- != 0;) {
        if (follows[later][earlier] != 0 || !conflict(earlier, later, false)) continue;
        if (!conflict(earlier, later, true)) return true;
        follows[later][earlier] = 1;
        for (std::size_t i = 0; i != earlier; ++i) {
          if (follows[earlier][i] != 0) follows[later][i] = 1;
        }
      }
    }
    return false;
  }

  [[nodiscard]] bool conflict(std::size_t first, std::size_t second, bool if_declared) const {
    for (const Use& a : steps[first]) {
      for (const Use& b : steps[second]) {
        const bool counts = !if_declared || (a.declared && b.declared);
        if (counts && a.cell == b.cell && (a.writes || b.writes)) return true;
      }
    }
    return false;
  }

  void run(std::size_t words) const {
    plait::Engine engine({.schedule = plait::Schedule::check});
    plait::Graph graph(engine);
    std::vector data(cells, std::vector<std::uint64_t>(words));
    std::vector<plait::Var> vars(cells);
    for (plait::Var& var : vars) var = engine.var();
    for (const Step& step : steps) {
      std::vector<plait::Access> accesses;
      for (const Use& use : step) {
        const plait::Var& var = vars[use.cell];
        if (use.declared) accesses.push_back(use.writes ? writes(var) : reads(var));
      }
      const auto body = [&] {
        std::uint64_t sum = 1;
        for (const Use& use : step) {
          for (std::uint64_t& word : data[use.cell]) {
            sum += word;
            if (use.writes) word = sum;
          }
        }
      };
      if (as_graph) {
        graph.add(accesses, body);
      } else {
        engine.push(accesses, body);
      }
    }
    graph.run();
    engine.wait_all();
  }

  std::vector<Step> steps;
  bool as_graph;
  std::size_t cells = 0;
};

/// Returns the exit status of a process that runs one program.
int status_of(std::size_t seed, char** given) {
  std::string number = std::to_string(seed);
  const std::array<char*, 6> arguments = {given[0], given[1], given[2], given[3], number.data()};
  posix_spawn_file_actions_t quiet;
  posix_spawn_file_actions_init(&quiet);
  posix_spawn_file_actions_addopen(&quiet, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  pid_t child = 0;
  int status = -1;
  if (posix_spawn(&child, "/proc/self/exe", &quiet, nullptr, arguments.data(), environ) == 0) {
    waitpid(child, &status, 0);
  }
  posix_spawn_file_actions_destroy(&quiet);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace

int main(int count, char** arguments) {
  if (count < 4) return 2;
  const std::size_t length = std::stoul(arguments[2]);
  if (count == 5) {
    Program(std::stoul(arguments[4]), length).run(std::stoul(arguments[3]));
    return 0;
  }
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  setenv("TSAN_OPTIONS", "halt_on_error=1:atexit_sleep_ms=0:symbolize=0", 1);
  constexpr int reported = 66;
  int races = 0;
  int found = 0;
  int wrong = 0;
  const std::size_t programs = std::stoul(arguments[1]);
  for (std::size_t seed = 0; seed != programs; ++seed) {
    const bool has_race = Program(seed, length).has_race();
    const int status = status_of(seed, arguments);
    if (has_race) ++races;
    if (has_race && status == reported) ++found;
    if (status != 0 && !(has_race && status == reported)) ++wrong;
  }
  std::cout << "found " << found << " of " << races << " races in " << programs << " programs; "
            << wrong << " false reports or crashes\n";
  return wrong == 0 && races != 0 && found * 3 >= races * 2 ? 0 : 1;
}
