// Random programs of values, reductions, children and coroutines, against a sequential model.

#include <algorithm>
#include <array>
#include <coroutine>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <utility>
#include <vector>

#include "checks.h"
#include "scenarios.h"

namespace plait::stress {
namespace {

/// Data that is counted, and that takes the slow way through `get` and `co_await`.
struct Number {
  std::uint64_t bits = 0;
  Token token = {};
};

/// What a value must hold, or nothing if it must have failed.
using Expected = std::optional<std::uint64_t>;

/// Its result depends on the order of its arguments, and of its calls.
std::uint64_t fold(std::uint64_t whole, std::uint64_t part) {
  return Random::scramble(whole * 3 + part);
}

/// Uses children unless `context` is null.
std::uint64_t tree(std::uint64_t seed, int depth, Context* context) {
  if (depth == 0) return seed;
  std::uint64_t left = 0;
  const auto child = [&, token = Token()](Context* own) {
    left = tree(fold(seed, 1), depth - 1, own);
  };
  if (context == nullptr)
    return child(nullptr), fold(left, tree(fold(seed, 2), depth - 1, nullptr));
  TaskGroup group(*context);
  group.run([child](Context& own) { child(&own); });
  const std::uint64_t right = tree(fold(seed, 2), depth - 1, context);
  group.wait();
  return fold(left, right);
}

/// Another library's awaitable, which resumes from another thread.
struct Elsewhere : std::suspend_always {
  void await_suspend(std::coroutine_handle<> frame) const {
    engine->push({}, frame, {.lane = Lane::copy});
  }
  Engine* engine;
};

class ValueProgram {
 public:
  ValueProgram(Engine& engine, Random& random) : engine_(engine), random_(random) {
    stopped_.request_stop();
    for (auto& [value, expected] : states_) value = engine.value(Number{*(expected = random())});
    results_.emplace_back(engine.value(std::uint64_t{1}), 1);
  }

  void take_step() {
    count_operations(1);
    switch (random_.below(8)) {
      case 0:
        return update();
      case 1:
      case 2:
      case 3:
        return reduce();
      case 4:
        return recurse();
      case 5:
      case 6:
        return suspend();
      default:
        return random_.one_in(4) ? check_one() : heal();
    }
  }

  void check() {
    for (const auto& [value, expected] : results_)
      compare(expected, [&value] { return value.get(); });
    for (const auto& [value, expected] : states_)
      compare(expected, [&value] { return value.take().bits; });
  }

 private:
  using State = std::pair<Value<Number>, Expected>;
  using Result = std::pair<Value<std::uint64_t>, Expected>;

  static void compare(Expected expected, const auto& read) {
    Expected found;
    try {
      found = read();
    } catch (const OpError&) {
      count_faults(1);
    }
    require(found == expected, "a value differs from the model");
  }

  State& any_state() { return states_[random_.below(static_cast<int>(states_.size()))]; }
  Result recent_result() {
    const int count = static_cast<int>(results_.size());
    return results_[count - 1 - random_.below(std::min(count, 6))];
  }
  PushOptions any_options() {
    return {.priority = random_.pick({0, 0, 0, 1}),
            .lane = random_.one_in(16) ? Lane::blocking : Lane::compute};
  }

  void update() {
    auto& [state, expected] = any_state();
    const auto [input, given] = recent_result();
    const auto body = [](Number& n, const std::uint64_t& x) { return n.bits = fold(n.bits, x); };
    const Expected result = expected && given ? Expected(fold(*expected, *given)) : std::nullopt;
    results_.emplace_back(engine_.submit(any_options(), body, if_run(writes(state)), reads(input)),
                          result);
    if (result) expected = result;
  }

  void reduce() {
    auto& [state, expected] = any_state();
    const std::uint64_t term = random_();
    const bool throws = random_.one_in(100);
    PushOptions options = any_options();
    const bool cancelled = random_.one_in(30);
    if (cancelled) options.stop = stopped_.get_token();
    const auto body = [=, depth = random_.pick({0, 0, 5})](Number& part) {
      if (throws) throw Injected();
      (void)tree(term, depth, nullptr);
      part.bits += term;
    };
    const auto combine = [](Number& whole, const Number& part) {
      whole.bits = fold(whole.bits, part.bits);
    };
    engine_.submit(options, body, if_run(reduces(state, combine, Number{7})));
    if (!cancelled)
      expected = expected && !throws ? Expected(fold(*expected, term + 7)) : std::nullopt;
  }

  void recurse() {
    const auto& [state, expected] = any_state();
    const int depth = random_.below(7);
    const auto body = [depth](Context& context, const Number& n) {
      return tree(n.bits, depth, &context);
    };
    results_.emplace_back(engine_.submit(any_options(), body, reads(state)),
                          expected ? Expected(tree(*expected, depth, nullptr)) : std::nullopt);
  }

  /// It awaits what nothing else writes, since an await takes its place in the order when it runs.
  void suspend() {
    auto& [state, expected] = any_state();
    const auto [input, given] = recent_result();
    const auto body = [&engine = engine_, awaited = input,
                       token = Token()](Number& n) -> Task<std::uint64_t> {
      const Value<Number> inner = engine.submit([bits = n.bits] { return Number{bits + 1}; });
      const Elsewhere elsewhere{{}, &engine};
      if (n.bits % 4 == 0) co_await elsewhere;
      const Number next = co_await inner;
      try {
        const std::uint64_t term = co_await awaited;
        n.bits = fold(next.bits, term);
      } catch (const OpError&) {
        n.bits = next.bits;
      }
      co_return n.bits;
    };
    if (expected) expected = given ? fold(*expected + 1, *given) : *expected + 1;
    results_.emplace_back(engine_.submit(any_options(), body, writes(state)), expected);
  }

  void heal() {
    auto& [state, expected] = any_state();
    if (expected) return;
    expected = random_();
    engine_.submit([bits = *expected](Number& n) { n.bits = bits; }, overwrites(state));
  }

  void check_one() {
    const auto& [state, expected] = any_state();
    compare(expected, [&value = state] { return value.get().bits; });
  }

  Engine& engine_;
  Random& random_;
  std::array<State, 5> states_;
  std::vector<Result> results_;
  std::stop_source stopped_;
};

}  // namespace

void play_values(const Round& round) {
  Random random(round.seed);
  Engine engine(random_engine(random, round.threads));
  const int pushers = 1 + random.below(round.threads);
  on_threads(pushers, random, [&](Random& own) {
    ValueProgram program(engine, own);
    for (int i = (sanitized ? 1'500 : 30'000) / pushers; i != 0; --i) program.take_step();
    program.check();
  });
  try {
    engine.wait_all();
  } catch (const OpError&) {
    count_faults(1);  // One whose value was healed before anybody looked.
  }
}

}  // namespace plait::stress
