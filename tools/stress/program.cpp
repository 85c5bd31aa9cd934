#include "program.h"

#include <algorithm>
#include <chrono>
#include <memory>
#include <new>
#include <string>

#include "driver.h"
#include "heap.h"
#include "plait/storage/cuda.h"

namespace plait::stress {
namespace {

using namespace std::chrono_literals;

bool input_failed(const Step& step, const Context& context) {
  const Spared spared;
  return step.always && context.failure();
}

/// It is plain bytes, which the engine copies under its lock.
struct Body {
  void operator()(Context& context) const {
    context.device().is_cpu() ? run(context) : launch(context);
    if (step.fate != Fate::succeeds) throw Injected();
  }

  /// The closure lasts until the stream has done its work, even if the body throws.
  void launch(const Context& context) const {
    call_on_stream(context, [this, failed = input_failed(step, context)] {
      const Presence presence(step);
      step.perform(&Cell::real, failed);
    });
  }

  void run(const Context& context) const {
    const Presence presence(step);
    if (slow) {
      for (const auto end = std::chrono::steady_clock::now() + 20us;
           std::chrono::steady_clock::now() < end;) {
      }
    }
    if (loop) {
      std::array<int, 100> visits = {};
      context.parallel_for(100, 3, [&](std::int64_t i, std::int64_t end) {
        while (i < end) ++visits[i++];
      });
      require(std::ranges::count(visits, 1) == 100, "a parallel loop missed or repeated a piece");
    }
    step.perform(&Cell::real, input_failed(step, context));
  }

  Step step;
  bool slow;
  bool loop;
};

template <std::size_t padding>
struct CountedBody : Body {
  Token token = {};
  std::array<char, padding> unused = {};
};

void complete(const Step& step, bool input_failed, Completion done) {
  {
    const Presence presence(step);
    step.perform(&Cell::real, input_failed);
  }
  if (step.fate == Fate::succeeds) return done();  // That may free `step`.
  if (step.fate == Fate::throws) done.fail(std::make_exception_ptr(Injected()));
}

/// Checks that `wait` throws if and only if there is a `culprit`, and names it.
bool succeeds(const Culprit& culprit, detail::FunctionRef<void()> wait) {
  try {
    wait();
  } catch (const OpError& error) {
    require(static_cast<bool>(culprit), "a wait threw, though the model has no failure there");
    require(error.operation() == std::to_string(culprit.salt) ||
                (error.operation().empty() && Shortage::struck()),
            "a wait did not name the operation that failed first");
    return false;
  }
  require(!culprit, "a wait missed a failure");
  return true;
}

}  // namespace

Mix Mix::random(Random& random) {
  const int sparsity = random.pick({1, 2, 4, 16});
  const auto share = [&] { return random.one_in(sparsity) ? random.pick({1, 8, 64}) : 0; };
  return {.cells = random.pick({5, 8, 16, 64}),
          .width = random.pick({1, 2, 3, Step::most_uses}),
          .usual = random.pick({Mode::read, Mode::read, Mode::write, Mode::commute}),
          .placed = 8 * share(),
          .lanes = share(),
          .bulky = 8 * share(),
          .slow = share(),
          .loops = share(),
          .async = share(),
          .nested = share(),
          .graphs = share(),
          .leases = share(),
          .waits = share(),
          .renewals = share()};
}

std::int64_t Mix::length() const noexcept {
  const int cost =
      1024 + 64 * (lanes + slow + async + nested + leases + waits + faults + streamed) + 8 * loops;
  return (sanitized ? 20'000 : 500'000) * std::int64_t{1024} / cost;
}

Slot::Slot(Engine& engine, Kind kind) {
  auto owned = std::make_unique<Cell>();
  owned->shared = kind == Kind::shared;
  cell = owned.get();
  var = engine.var("a variable of the model", [kind, owned = std::move(owned)] {
    owned->compare();
    if (kind == Kind::throws_at_release) throw Injected();
  });
}

Program::Program(Engine& engine, const Mix& mix, std::uint64_t seed, std::span<const Slot> shared)
    : engine_(engine),
      mix_(mix),
      random_(seed),
      slots_(shared.begin(), shared.end()),
      shared_(static_cast<int>(shared.size())),
      safe_(shared_ + (mix.faults == 0 ? mix.cells : 2)) {
  for (int i = 0; i < mix.cells; ++i) slots_.emplace_back(engine, Slot::Kind::own);
  stopped_.request_stop();
}

void Program::play(std::int64_t operations) {
  for (const std::int64_t last = operations_ + operations; operations_ < last;) {
    const std::int64_t first = operations_;
    while (operations_ < std::min(last, first + 1000)) {
      try {
        take_step();
      } catch (const std::bad_alloc&) {
        require(Shortage::struck(), "a call ran out of memory");
      }
    }
    count_operations(operations_ - first);
    count_faults(std::exchange(faults_, 0));
  }
}

void Program::check() {
  for (const Slot& slot : slots_) wait(slot, false);
}

Slot& Program::own_slot() noexcept { return slots_[shared_ + random_.below(mix_.cells)]; }

// Which neighbours a failure skips would depend on their order, which is not known for operations
// that commute or come from other pushers. So a step that modifies a safe cell has no way to fail.
void Program::choose_uses(Call& call) {
  const bool safe = mix_.faults == 0 || random_.one_in(4);
  const int range = safe ? safe_ : static_cast<int>(slots_.size());
  Step& step = call.step;
  for (int tries = 1 + random_.below(mix_.width); tries != 0; --tries) {
    const int index = random_.below(range);
    const Slot& slot = slots_[index];
    if (std::ranges::count(step.uses(), slot.cell, &Use::cell) != 0) continue;
    Mode mode = random_.one_in(2) ? mix_.usual : static_cast<Mode>(random_.below(4));
    if (!safe) mode = index < safe_ ? Mode::read : mode == Mode::commute ? Mode::overwrite : mode;
    step.list[step.size++] = {slot.cell, mode};
    if (mode == Mode::write && tries == 1 && random_.one_in(8)) {  // Named twice, to be merged.
      call.list[call.size++] = overwrites(slot.var);
      mode = Mode::read;
    }
    call.list[call.size++] = {slot.var, mode};
  }
  if (!safe && chance(mix_.faults)) {
    step.fate = random_.pick({Fate::throws, Fate::cancelled, Fate::dropped});
  }
}

Program::Call Program::make_call(bool may_fail) {
  Call call;
  choose_uses(call);
  Step& step = call.step;
  step.salt = static_cast<std::uint32_t>(random_());
  if (!may_fail) step.fate = Fate::succeeds;
  if (step.fate != Fate::succeeds) call.options.name = std::to_string(step.salt);
  if (may_fail && chance(mix_.faults)) call.options.always = step.always = true;
  if (chance(mix_.faults)) call.options.stop = never_stopped_.get_token();
  if (step.fate == Fate::cancelled) call.options.stop = stopped_.get_token();
  if (chance(mix_.lanes)) call.options.lane = random_.pick({Lane::copy, Lane::blocking});
  if (chance(mix_.placed)) {
    call.options.device = Device::cpu(random_.pick({0, 0, 1, 2, 63}));
    call.options.priority = random_.below(5) - 2;
  }
  return call;
}

Program::Call Program::make_plain_call() {
  Call call = make_call();
  if (chance(mix_.streamed)) {
    call.options.device = Device::cuda(random_.below(cuda_device_count()));
    call.options.lane = random_.pick({Lane::compute, Lane::copy});
  }
  return call;
}

void Program::predict(const Step& step) noexcept {
  step.predict(operations_++);
  if (step.fate != Fate::succeeds) ++faults_;
}

void Program::take_step() {
  if (mix_.faults != 0 && random_.one_in(4)) heal();
  if (chance(mix_.renewals)) {
    own_slot() =
        Slot(engine_, chance(mix_.faults) ? Slot::Kind::throws_at_release : Slot::Kind::own);
  }
  if (chance(mix_.waits))
    mix_.waits_for_all&& random_.one_in(8) ? wait_all() : wait(own_slot(), random_.one_in(3));
  if (chance(mix_.leases)) lease();
  if (chance(mix_.graphs)) !graph_ || random_.one_in(8) ? record_graph() : run_graph();
  chance(mix_.async) ? push_async() : chance(mix_.nested) ? push_nested() : push();
}

void Program::push() {
  const Call call = make_plain_call();
  const Body body{call.step, chance(mix_.slow), chance(mix_.loops)};
  if (!chance(mix_.bulky)) {
    engine_.push(call.accesses(), body, call.options);
  } else if (random_.one_in(2)) {
    engine_.push(call.accesses(), CountedBody<1>{body}, call.options);
  } else {
    engine_.push(call.accesses(), CountedBody<200>{body}, call.options);
  }
  predict(call.step);
}

void Program::push_async() {
  const Call call = make_call();
  const auto start = [&engine = engine_, step = call.step, token = Token(),
                      lane = static_cast<Lane>(random_.below(3)),
                      at_once = random_.one_in(3)](Context& context, Completion done) {
    // The closure lasts until the completion fires, so this may refer to it.
    auto finish = [&step, failed = input_failed(step, context), own = std::move(done)]() mutable {
      complete(step, failed, std::move(own));
    };
    const Spared spared;
    at_once ? finish() : engine.push({}, std::move(finish), {.lane = lane});
  };
  engine_.push_async(call.accesses(), start, call.options);
  predict(call.step);
}

void Program::push_nested() {
  Call call = make_call();
  const bool waits = random_.one_in(2);
  if (waits) call.options.lane = Lane::blocking;
  const auto body = [&engine = engine_, rest = Body{call.step, false, false}, family = family_,
                     waits](Context& context) {
    const Spared spared;
    const Var var = engine.var();
    engine.push({writes(var)}, [family] {});
    if (waits) engine.wait(var);
    rest(context);
  };
  engine_.push(call.accesses(), body, call.options);
  predict(call.step);
}

void Program::record_graph() {
  const int size = 1 + random_.below(random_.one_in(16) ? mix_.burst / 8 : 20);
  recorded_.reserve(size);
  graph_ = Graph(engine_);
  recorded_.clear();
  for (int i = 0; i < size; ++i) {
    const Call call = make_plain_call();
    graph_->add(call.accesses(), CountedBody<1>{{call.step, false, chance(mix_.loops)}},
                call.options);
    recorded_.push_back(call.step);
  }
}

void Program::run_graph() {
  graph_->run();
  for (const Step& step : recorded_) predict(step);
}

void Program::lease() {
  const Call call = make_call(false);
  Lease lease;
  if (!succeeds(call.step.failed_input(), [&] { lease = engine_.acquire(call.accesses()); }))
    return;
  const Presence presence(call.step);
  call.step.perform(&Cell::real);
  predict(call.step);
  // Work piles up behind it, since nothing holds a lease's holder back.
  const int behind = random_.one_in(200) ? mix_.burst : random_.below(8);
  for (int i = 0; i < behind; ++i) push();
}

void Program::wait(const Slot& slot, bool timed) {
  succeeds(slot.cell->failure, [&] {
    if (!timed) return engine_.wait(slot.var);
    // The explanation walks through records that workers are changing.
    while (!engine_.wait_for(slot.var, 1ms)) (void)engine_.explain(slot.var);
  });
  if (!slot.cell->shared) slot.cell->compare();
}

void Program::wait_all() {
  try {
    engine_.wait_all();
  } catch (const OpError&) {
    require(mix_.faults != 0, "wait_all threw, though nothing has failed");
  }
  require(family_.use_count() == 1, "wait_all returned before what a body had pushed");
  for (const Slot& slot : std::span(slots_).subspan(shared_)) slot.cell->compare();
}

void Program::heal() {
  const Slot& slot = own_slot();
  if (!slot.cell->failure) return;
  engine_.clear_failure(slot.var);
  slot.cell->failure = {};
}

void play_together(Engine& engine, const Mix& mix, int pushers, Random& random) {
  std::vector<Slot> shared;
  for (int count = random.below(3); count != 0; --count)
    shared.emplace_back(engine, Slot::Kind::shared);
  on_threads(pushers, random, [&](Random& own) {
    Program program(engine, mix, own(), shared);
    program.play(mix.length() / pushers);
    if (own.one_in(2)) program.check();
  });
}

}  // namespace plait::stress
