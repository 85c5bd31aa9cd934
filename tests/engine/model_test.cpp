// Seeded random programs, pushed by several threads, against a plain sequential model.

#include <random>

#include "engine/sweep.h"

namespace plait::testing {
namespace {

constexpr int var_count = 12;

struct Step {
  enum Kind { push, async, graph, lease, wait, clear } kind;
  std::vector<std::pair<int, Mode>> uses;  // Different variables.
  std::uint64_t salt;
  bool throws;
  PushOptions options;
};

using Values = std::array<std::uint64_t, var_count>;

/// Commuting updates add, so any order of them gives the same value.
void perform(const Step& step, Values& values) {
  std::uint64_t input = step.salt;
  for (const auto& [var, mode] : step.uses) {
    if (mode == Mode::read || mode == Mode::write) input = (input * 31) + values[var];
  }
  for (const auto& [var, mode] : step.uses) {
    if (mode == Mode::commute) values[var] += input;
    if (mode == Mode::write || mode == Mode::overwrite) values[var] = input + var;
  }
}

Step random_step(std::mt19937_64& random) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  const int roll = below(100);
  Step step{roll < 70   ? Step::push
            : roll < 82 ? Step::async
            : roll < 86 ? Step::graph
            : roll < 88 ? Step::lease
            : roll < 90 ? Step::wait
                        : Step::clear,
            {},
            random(),
            below(40) == 0,
            {}};
  std::set<int> vars;
  for (int count = 1 + below(below(8) == 0 ? 9 : 3); count != 0; --count)
    vars.insert(below(var_count));
  // Which neighbours a failure skips would depend on their order, so the variables that commute
  // never fail: they are updated alone, and otherwise only read.
  if (*vars.begin() >= var_count - 3 && step.kind != Step::lease) {
    step.throws = false;
    for (const int var : vars) step.uses.emplace_back(var, Mode::commute);
  } else {
    for (const int var : vars)
      step.uses.emplace_back(
          var, var >= var_count - 3 ? Mode::read : static_cast<Mode>(std::max(0, below(4) - 1)));
  }
  if (below(4) == 0)
    step.options = {.device = Device::cpu(below(3)),
                    .priority = below(3) - 1,
                    .lane = static_cast<Lane>(std::max(0, below(8) - 5))};
  return step;
}

class Model {
 public:
  /// Returns whether the step is skipped, or its wait or lease throws.
  bool run(const Step& step) {
    const int first = step.uses.front().first;
    if (step.kind == Step::wait) return failed[first];
    if (step.kind == Step::clear) return failed[first] = false;
    const bool skipped = std::ranges::any_of(
        step.uses, [&](auto use) { return use.second != Mode::overwrite && failed[use.first]; });
    if (step.kind == Step::lease && skipped) return true;
    const bool fails = skipped || (step.throws && step.kind != Step::lease);
    if (!fails) perform(step, values);
    for (const auto& [var, mode] : step.uses) {
      if (mode != Mode::read) failed[var] = fails;
    }
    return skipped;
  }

  Values values{};
  std::array<bool, var_count> failed{};
};

class Player {
 public:
  explicit Player(Engine& engine) : engine_(engine) {
    for (Var& var : vars) var = engine.var();
  }

  /// Returns whether a wait or lease threw.
  bool run(const Step& step) {
    std::vector<Access> accesses;
    accesses.reserve(step.uses.size());
    for (const auto& [var, mode] : step.uses) accesses.emplace_back(vars[var], mode);
    const auto body = [&] {
      step.throws ? throw std::runtime_error("injected") : perform(step, values);
    };
    const Var& first = vars[step.uses.front().first];
    try {
      if (step.kind == Step::push) engine_.push(accesses, body, step.options);
      if (step.kind == Step::async)
        engine_.push_async(
            accesses, [this, body](Completion done) { finish_later(body, std::move(done)); },
            step.options);
      if (step.kind == Step::clear) engine_.clear_failure(first);
      if (step.kind == Step::wait) engine_.wait(first);
      if (step.kind == Step::lease) {
        const Lease lease = engine_.acquire(accesses);
        perform(step, values);
      }
      if (step.kind == Step::graph) {
        Graph graph(engine_);
        graph.add(accesses, body, step.options);
        graph.run();
      }
    } catch (const OpError&) {
      return true;
    }
    return false;
  }

  Values values{};
  std::array<Var, var_count> vars;

 private:
  void finish_later(const auto& body, Completion done) {
    const auto finish = [body, shared = std::move(done).share()] {
      try {
        body();
        shared();
      } catch (...) {
        shared.fail(std::current_exception());
      }
    };
    engine_.push({}, finish, {.lane = Lane::copy});
  }

  Engine& engine_;
};

/// Each of `sharing` threads takes the next step in turn, so that the model sees the push order.
void check_program(Engine& engine, std::uint64_t seed, int sharing) {
  SCOPED_TRACE("seed " + std::to_string(seed));
  std::mt19937_64 random(seed);
  std::vector<Step> steps(2500);
  for (Step& step : steps) {
    step = random_step(random);
    const bool waits = step.kind == Step::wait || step.kind == Step::lease;
    if (waits && seed % 2 == 0) step.kind = Step::push;  // So that these run past the window.
  }
  Model model;
  Player player(engine);
  std::mutex mutex;
  auto next = steps.begin();
  on_threads(sharing, [&](int) {
    for (;; std::this_thread::yield()) {
      const std::lock_guard lock(mutex);
      for (int i = 0; i < 100; ++i, ++next) {
        if (next == steps.end()) return;
        const bool throws =
            model.run(*next) && (next->kind == Step::wait || next->kind == Step::lease);
        EXPECT_EQ(player.run(*next), throws);
      }
    }
  });
  for (int var = 0; var < var_count; ++var) {
    EXPECT_THAT(thrown_by([&] { engine.wait(player.vars[var]); }),
                HasSubstr(model.failed[var] ? "injected" : "nothing"));
  }
  EXPECT_EQ(player.values, model.values);
}

PLAIT_SWEEP(RandomPrograms);

TEST_P(RandomPrograms, GiveTheResultOfRunningInPushOrder) {
  // Three programs at once, on variables of their own, so that pushes really race.
  on_threads(3, [&](int index) {
    for (int round = 0; round < 4; ++round) check_program(engine, (index * 100) + round, index + 1);
  });
  EXPECT_THAT(thrown_by([&] { engine.wait_all(); }), HasSubstr("injected"));
}

TEST_P(RandomPrograms, RecordedAsAGraphGiveTheSameResultAtEachRun) {
  std::mt19937_64 random(5);
  std::vector<Step> steps(1500);
  Model model;
  Player player(engine);
  Graph graph(engine);
  for (Step& step : steps) {
    step = random_step(random);
    step.kind = Step::push;
    std::vector<Access> accesses;
    accesses.reserve(step.uses.size());
    for (const auto& [var, mode] : step.uses) accesses.emplace_back(player.vars[var], mode);
    graph.add(
        accesses,
        [&] { step.throws ? throw std::runtime_error("injected") : perform(step, player.values); },
        step.options);
  }
  for (int run = 0; run < 5; ++run) {
    graph.run();
    for (const Step& step : steps) model.run(step);
    player.run(steps[run]);
    model.run(steps[run]);
  }
  EXPECT_THAT(thrown_by([&] { engine.wait_all(); }), HasSubstr("injected"));
  EXPECT_EQ(player.values, model.values);
}

}  // namespace
}  // namespace plait::testing
