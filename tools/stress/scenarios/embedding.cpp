// Jobs in scopes on several threads, whose operations name ranges of values and run on every lane,
// the main thread's too. The main thread is an event loop, or else only waits.

#include <atomic>
#include <cstdint>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "checks.h"
#include "scenarios.h"

namespace plait::stress {
namespace {

constexpr int job_values = 8;

/// What one operation does to the values of its job.
struct RangeStep {
  explicit RangeStep(Random& random)
      : split(1 + random.below(job_values - 1)),
        inputs(random.below(split + 1)),
        outputs(1 + random.below(job_values - split)),
        lane(random.pick({Lane::compute, Lane::compute, Lane::blocking, Lane::main_thread})),
        mirrored(random.one_in(2)),
        suspends(random.one_in(8)) {}

  template <class T>
  [[nodiscard]] std::span<T> read(std::vector<T>& all) const {
    return std::span(all).subspan(mirrored ? job_values - inputs : 0, inputs);
  }
  template <class T>
  [[nodiscard]] std::span<T> written(std::vector<T>& all) const {
    return std::span(all).subspan(mirrored ? job_values - split - outputs : split, outputs);
  }
  static void apply(const auto& from, const auto& to) {
    const std::uint64_t sum = std::accumulate(from.begin(), from.end(), std::uint64_t{1});
    for (std::uint64_t& each : to) each = Random::scramble(each + sum);
  }

  int split, inputs, outputs;
  Lane lane;
  bool mirrored, suspends;
};

class Job {
 public:
  Job(Engine& engine, std::thread::id main, Random& random)
      : engine_(engine), main_(main), random_(random) {
    for (const std::uint64_t start : model_) values_.push_back(engine.value(start));
  }

  void play() {
    const int length = 1 + random_.below(sanitized ? 40 : 200);
    const int fails_at = random_.one_in(3) ? random_.below(length) : length;
    const int leaves_at = fails_at == length && random_.one_in(4) ? random_.below(length) : length;
    const int limit = random_.pick({0, 1, 2, 16});
    int pushed = 0;
    std::string failed;
    try {
      Scope scope(engine_, {.limit = static_cast<std::size_t>(limit)});
      for (; pushed != length; ++pushed) {
        if (pushed == leaves_at) throw Injected();
        push(scope, pushed, pushed == fails_at || (pushed > fails_at && random_.one_in(4)));
        require(limit == 0 || alive_.load(std::memory_order_relaxed) <= limit,
                "a scope passed its limit");
      }
      scope.wait();
    } catch (const OpError& error) {
      failed = error.operation();
    } catch (const Injected&) {
      count_faults(1);
    }
    require(alive_.load(std::memory_order_relaxed) == 0, "an operation outlived its scope");
    require(failed == (fails_at == length ? "" : std::to_string(fails_at)),
            "a scope did not throw its earliest failure");
    count_operations(pushed);
    count_faults(fails_at == length ? 0 : 1);
    if (fails_at != length || leaves_at != length) return;
    for (int i = 0; i != job_values; ++i)
      require(values_[i].get() == model_[i], "a job's result differs from the model's");
  }

 private:
  /// Counts closures that have been pushed and not yet destroyed.
  struct Leave {
    void operator()(std::atomic<int>* alive) const {
      alive->fetch_sub(1, std::memory_order_relaxed);
    }
  };

  void push(Scope& scope, int number, bool fails) {
    const RangeStep step(random_);
    RangeStep::apply(step.read(model_), step.written(model_));
    alive_.fetch_add(1, std::memory_order_relaxed);
    auto work = [=, this, token = Token(),
                 mark = std::unique_ptr<std::atomic<int>, Leave>(&alive_)](const auto& from,
                                                                           const auto& to) {
      require(step.lane != Lane::main_thread || std::this_thread::get_id() == main_,
              "a body of the main thread ran on another");
      if (fails) throw Injected();
      RangeStep::apply(from, to);
    };
    const auto submit = [&](auto body) {
      scope.submit({.name = std::to_string(number), .lane = step.lane}, std::move(body),
                   reads(step.read(values_)), writes(step.written(values_)));
    };
    if (!step.suspends) return submit(std::move(work));
    submit([this, rest = std::move(work)](const auto& from, const auto& to) -> Task<> {
      const Value<void> pause = engine_.submit([] {});
      co_await pause;
      rest(from, to);
    });
  }

  Engine& engine_;
  std::thread::id main_;
  Random& random_;
  std::vector<std::uint64_t> model_ = std::vector<std::uint64_t>(job_values, random_());
  std::vector<Value<std::uint64_t>> values_;
  std::atomic<int> alive_ = 0;
};

}  // namespace

void play_embedding(const Round& round) {
  Random random(round.seed);
  std::atomic<int> events = 0;
  const auto post = [&events] {
    ++events;
    events.notify_one();
  };
  const bool has_loop = random.one_in(2);
  EngineOptions options = random_engine(random, round.threads);
  if (has_loop) options.on_main_thread_ready = post;
  Engine engine(options);
  const std::thread::id main = std::this_thread::get_id();
  Job(engine, main, random).play();

  std::atomic<bool> over = false;
  std::jthread clients;
  const Var jobs = engine.var("jobs");
  engine.push_async({writes(jobs)}, [&](Completion done) {
    clients = std::jthread([&, finish = std::move(done)]() mutable {
      on_threads(3, random, [&](Random& own) {
        for (int i = 0; i < 4; ++i) Job(engine, main, own).play();
      });
      finish();
      over = true;
      post();
    });
  });
  while (has_loop) {
    const int seen = events;
    if (over) break;
    engine.run_main_thread();
    events.wait(seen);
  }
  engine.wait(jobs);
  engine.wait_all();  // Each failure has been reported, so it must not throw.
}

}  // namespace plait::stress
