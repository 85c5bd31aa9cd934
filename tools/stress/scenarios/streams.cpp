// Random programs over the CPU and both streams of every CUDA device. Some pushers work on the
// model's variables, and the others on arrays.

#include <algorithm>
#include <array>
#include <cstdint>
#include <numeric>
#include <thread>
#include <vector>

#include "driver.h"
#include "plait/plait.h"
#include "program.h"
#include "scenarios.h"

namespace plait::stress {
namespace {

/// One thread's random steps on arrays of one length, each also done at once to a vector.
class ArrayProgram {
 public:
  ArrayProgram(Engine& engine, Random& random)
      : engine_(engine), random_(random), length_(random.pick({2, 6, 40, 300})) {
    for (Twin& twin : twins_) twin = fresh();
  }

  void take_step() {
    Twin& target = pick();
    if (target.failed && !random_.one_in(4)) {  // Or failure would soon spread to every array.
      check(target);
      target = fresh();
    }
    switch (random_.below(12)) {
      case 0:
      case 1:
      case 2:
        target = moved(pick(), any_device());
        break;
      case 3:
      case 4:
        subtract(target);
        break;
      case 5:
        add_sum(target);
        break;
      case 6:
      case 7:
        assign_part(target);
        break;
      case 8:
      case 9:
        rotate(target);
        break;
      case 10:
        random_.one_in(4) ? spoil(target) : write_in_lease(target);
        break;
      default:
        if (random_.one_in(50)) trim_memory();
        if (random_.one_in(2)) check(target);
    }
    count_operations(1);
  }

  void check_all() const { std::ranges::for_each(twins_, check); }

 private:
  using Value = std::uint64_t;
  /// No two of a program's twins share a buffer.
  struct Twin {
    Array real;
    std::vector<Value> model;
    bool failed = false;
  };

  Twin& pick() { return twins_[random_.below(static_cast<int>(twins_.size()))]; }

  Device any_device() {
    const int index = random_.below(cuda_device_count() + 1);
    return index == 0 ? Device::cpu() : Device::cuda(index - 1);
  }

  PushOptions either_lane(const Twin& twin) {
    return {.device = twin.real.device(), .lane = random_.pick({Lane::compute, Lane::copy})};
  }

  Twin fresh() {
    std::vector<Value> values(length_);
    std::ranges::generate(values, std::ref(random_));
    return {array(values, engine_).to(any_device()), values};
  }

  /// A copy, which at times goes through a reversed view.
  Twin moved(Twin twin, Device device) {
    if (random_.one_in(4)) {
      twin.real = flip(twin.real);
      std::ranges::reverse(twin.model);
    }
    twin.real = twin.real.device() == device ? copy(twin.real) : twin.real.to(device);
    return twin;
  }

  /// Any twin, on the device of `target`. If it was there already, it may be `target` itself.
  Twin operand_for(const Twin& target) {
    const Twin& source = pick();
    const Device device = target.real.device();
    return source.real.device() == device ? source : moved(source, device);
  }

  void subtract(Twin& target) {
    const Twin other = operand_for(target);
    target.real = target.real - flip(other.real);
    for (int i = 0; i < length_; ++i) target.model[i] -= other.model[length_ - 1 - i];
    target.failed |= other.failed;
  }

  void add_sum(Twin& target) {
    const Twin& other = pick();
    const Value total = std::accumulate(other.model.begin(), other.model.end(), Value{0});
    target.real = target.real + sum(other.real).to(target.real.device());
    for (Value& value : target.model) value += total;
    target.failed |= other.failed;
  }

  void assign_part(Twin& target) {
    const Twin other = operand_for(target);
    const int first = random_.below(2);
    assign(slice(target.real, {.start = first, .step = 2}),
           slice(other.real, {.stop = length_ / 2}));
    for (int i = 0; i < length_ / 2; ++i) target.model[first + 2 * i] = other.model[i];
    target.failed |= other.failed;
  }

  /// An operation of the user's own, in place, by way of scratch.
  void rotate(Twin& target) {
    if (!target.real.contiguous()) return;
    const int by = 1 + random_.below(length_ - 1);
    const auto body = [real = target.real, by, rest = length_ - by,
                       token = Token()](Context& context) {
      const auto move = [&](Value* to, const Value* from, int count) {
        if (context.device().is_cpu()) return static_cast<void>(std::copy_n(from, count, to));
        copy_on_stream(context, to, from, count * sizeof(Value));
      };
      auto* const values = real.data<Value>(context);
      Value* const spare = scratch<Value>(context, by + rest).data();
      move(spare, values, by + rest);
      move(values, spare + by, rest);
      move(values + rest, spare, by);
    };
    engine_.push({writes(target.real)}, body, either_lane(target));
    std::ranges::rotate(target.model, target.model.begin() + by);
  }

  void write_in_lease(Twin& target) {
    if (target.failed || !target.real.device().is_cpu()) return;
    const HostLease<Value> lease = target.real.lease<Value>();
    require(lease[0] == target.model[0], "a lease came before a transfer had ended");
    lease[0] = target.model[0] = random_();
  }

  void spoil(Twin& target) {
    PushOptions options = either_lane(target);
    if (random_.one_in(2)) {
      const std::stop_source source;
      source.request_stop();
      options.stop = source.get_token();
    }
    engine_.push({writes(target.real)}, [] { throw Injected(); }, options);
    target.failed = true;
    count_faults(1);
  }

  static void check(const Twin& twin) {
    try {
      const std::vector<Value> values = twin.real.to_vector<Value>();
      require(!twin.failed, "reading an array missed a failure");
      require(values == twin.model, "an array's values differ from the model's");
    } catch (const OpError& error) {
      require(twin.failed, error.what());
    }
  }

  Engine& engine_;
  Random& random_;
  const int length_;
  std::array<Twin, 5> twins_;
};

void play_on_one_engine(Random& random, int threads) {
  Engine engine(random_engine(random, threads));
  Mix mix = Mix::random(random);
  mix.streamed = random.pick({256, 768, 1024});
  mix.faults = random.pick({0, 8, 64});
  mix.waits_for_all = mix.faults != 0;  // Or the arrays' failures would surprise it.
  const int pushers = 1 + random.below((threads + 1) / 2);

  const std::jthread on_variables(
      [&, own = Random(random())]() mutable { play_together(engine, mix, pushers, own); });
  on_threads(pushers, random, [&](Random& own) {
    ArrayProgram program(engine, own);
    for (int steps = (sanitized ? 300 : 2000) / pushers; steps != 0; --steps) program.take_step();
    if (!own.one_in(4)) program.check_all();  // Or it is dropped with work under way.
  });
}

}  // namespace

void play_streams(const Round& round) {
  require(cuda_device_count() != 0, "there is no CUDA device");
  Random random(round.seed);
  seed_stand_in(random(), random.pick({0, 20, 200}));
  play_on_one_engine(random, round.threads);
  trim_memory();
  require(stand_in_bytes() == 0, "a leak: device or pinned memory was not given back");
}

}  // namespace plait::stress
