#include "fusion/tape.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fusion/player.h"
#include "plait/engine/detail/backpressure.h"

namespace plait::detail {
namespace {

// A long function's named temporaries have died by then.
constexpr std::size_t most_steps = 4096;
// Of inputs that only the tape keeps alive.
constexpr std::size_t most_dropped_bytes = std::size_t{64} << 20;
// A step takes about a kilobyte, which the engine's limit on pending operations does not see.
constexpr std::size_t most_queued_steps = 8 * most_steps;

constinit std::atomic<std::size_t> queued_steps = 0;  // In all tapes that have been closed.

class Tape final : public Deferred {
 public:
  explicit Tape(int threads) : threads_(threads) { steps_.reserve(16); }
  ~Tape() override { queued_steps -= queued_; }

  /// As `AddDeferred`.
  bool add(std::unique_ptr<Step>& step, std::uint32_t first_uses) {
    if (step->first_write) first_uses &= ~1U;
    if (steps_.size() == most_steps || (first_uses != 0 && holds_too_much())) return false;
    if (inputs_.capacity() < inputs_.size() + step->count)
      inputs_.reserve(2 * (inputs_.size() + Launch::max_operands));
    const Step& added = *steps_.emplace_back(std::move(step));
    for (std::size_t k = 0; k < added.count; ++k) {
      if ((first_uses >> k & 1U) == 0) continue;
      inputs_.push_back({added.accesses[k], added.views[k].place.memory->size()});
      uncounted_bytes_ += inputs_.back().bytes;
    }
    // Until the tape is closed, nobody knows whether the result will need memory.
    if (added.first_write) added.result().place.memory->set_reserved(false);
    plan_.reset();
    return true;
  }

  BuiltInOptions close(bool traced) override {
    double work = 0;
    for (const std::unique_ptr<Step>& step : steps_) {
      if (!step) continue;
      work += step->cost * static_cast<double>(step->size);
      if (!step->first_write) continue;
      step->dead = is_dropped(step->accesses[0]);
      if (!step->dead) step->result().place.memory->set_reserved(true);
    }
    if (traced) plan_.emplace(steps_);
    name_ = traced ? plan_->description() : first_names();
    queued_steps += steps_.size() - std::exchange(queued_, steps_.size());
    return {.name = name_, .work = duration_of(work)};
  }

  void run(Context& context) override {
    if (!plan_) plan_.emplace(steps_);
    play(context, *plan_, threads_);
  }

 private:
  struct Input {
    Access access;
    std::size_t bytes;
  };

  // It counts again only once it has taken on enough to pass the limit.
  bool holds_too_much() noexcept {
    if (uncounted_bytes_ < most_dropped_bytes) return false;
    std::size_t dropped = 0;
    for (const Input& input : inputs_) dropped += is_dropped(input.access) ? input.bytes : 0;
    if (dropped >= most_dropped_bytes) return true;
    uncounted_bytes_ = dropped;
    return false;
  }

  [[nodiscard]] std::string first_names() const {
    constexpr std::size_t shown = 3;
    std::string names;
    for (std::size_t count = 0; const std::unique_ptr<Step>& step : steps_) {
      if (!step) continue;
      if (count++ == shown) return names + "+...";
      if (!names.empty()) names += '+';
      names += step->name;
    }
    return names;
  }

  int threads_;
  std::vector<std::unique_ptr<Step>> steps_;
  std::vector<Input> inputs_;  // The buffers that it names but did not make.
  std::size_t uncounted_bytes_ = 0;
  std::size_t queued_ = 0;
  std::optional<Plan> plan_;
  std::string name_;
};

}  // namespace

bool record(Engine& engine, std::unique_ptr<Step>& step) {
  const auto too_far_ahead = [](double stretch) {
    return static_cast<double>(queued_steps.load()) > most_queued_steps * stretch;
  };
  if (too_far_ahead(1)) hold_back(engine, too_far_ahead, [] { return false; });
  return defer(engine, step->access_list(),
               [&](std::unique_ptr<Deferred>& tape, std::uint32_t first_uses) {
                 if (!tape) tape = std::make_unique<Tape>(engine.threads());
                 return static_cast<Tape&>(*tape).add(step, first_uses);
               });
}

}  // namespace plait::detail
