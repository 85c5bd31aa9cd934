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
// In nanoseconds on one core. It keeps a wait for the end of a program from lasting minutes.
constexpr double most_work = 5e8;
// Of inputs that only the tape keeps alive, beside the largest.
constexpr std::size_t most_dropped_bytes = std::size_t{64} << 20;

// How far all threads are ahead of the tapes that they have closed, which the engine's limits do
// not see. A tape's load is its steps, of a kilobyte each, or more if it is long in time.
constexpr std::size_t most_load = 8 * most_steps;
constinit std::atomic<std::size_t> queued_load = 0;

class Tape final : public Deferred {
 public:
  explicit Tape(int threads) : threads_(threads) { steps_.reserve(16); }
  ~Tape() override { queued_load -= load_; }

  /// Takes the step, or returns false if the tape is full. Bit `k` of `first_uses` says that no
  /// earlier step names operand `k`.
  bool add(std::unique_ptr<Step>& step, std::uint32_t first_uses) {
    if (step->first_write) first_uses &= ~1U;
    if (steps_.size() == most_steps || work_ >= most_work || holds_too_much()) return false;
    if (inputs_.capacity() < inputs_.size() + step->count)
      inputs_.reserve(2 * (inputs_.size() + Launch::max_operands));
    const Step& added = *steps_.emplace_back(std::move(step));
    for (std::size_t k = 0; k < added.count; ++k) {
      if ((first_uses >> k & 1U) == 0) continue;
      inputs_.push_back({added.accesses[k], added.views[k].place.memory->size()});
      uncounted_bytes_ += inputs_.back().bytes;
    }
    work_ += added.cost * static_cast<double>(added.size);
    if (Memory& result = *added.result().place.memory; added.first_write) {
      uncounted_bytes_ += result.size();
      // Until the tape is closed, nobody knows whether the result will need memory. Under a limit
      // of the user's it still counts, so that the limit closes the tape.
      if (!has_memory_limit()) result.set_reserved(false);
    }
    plan_.reset();
    return true;
  }

  BuiltInOptions close(bool traced) override {
    for (const std::unique_ptr<Step>& step : steps_) {
      if (!step || !step->first_write) continue;
      step->dead = is_dropped(step->accesses[0]);
      step->result().place.memory->set_reserved(!step->dead);
    }
    if (traced) plan_.emplace(steps_);
    name_ = traced ? plan_->description() : first_names();
    const double by_work = std::min(work_ / most_work, 1.0) * most_load / 2;
    const std::size_t load = std::max(steps_.size(), static_cast<std::size_t>(by_work));
    queued_load += load - load_;
    load_ = load;
    return {.name = name_, .work = duration_of(work_)};
  }

  void run(Context& context) override {
    if (!plan_ && steps_.size() == 1 && !steps_[0]->dead) return play(context, *steps_[0]);
    if (!plan_) plan_.emplace(steps_);
    play(context, *plan_, threads_);
  }

 private:
  struct Input {
    Access access;
    std::size_t bytes;
  };

  // The count is repeated only once the tape has named or made many more bytes. A time loop that
  // drops its first array must stay on one tape, so the largest is not counted.
  bool holds_too_much() noexcept {
    if (uncounted_bytes_ < most_dropped_bytes / 4) return false;
    std::size_t dropped = 0;
    std::size_t largest = 0;
    for (const Input& input : inputs_) {
      if (!is_dropped(input.access)) continue;
      dropped += input.bytes;
      largest = std::max(largest, input.bytes);
    }
    if (dropped - largest >= most_dropped_bytes) return true;
    uncounted_bytes_ = 0;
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
  double work_ = 0;
  std::size_t load_ = 0;
  std::optional<Plan> plan_;
  std::string name_;
};

}  // namespace

bool record(Engine& engine, std::unique_ptr<Step>& step) {
  const auto too_far_ahead = [](double stretch) {
    return static_cast<double>(queued_load.load()) > most_load * stretch;
  };
  if (too_far_ahead(1)) hold_back(engine, too_far_ahead, [] { return false; });
  return defer(engine, step->access_list(),
               [&](std::unique_ptr<Deferred>& tape, std::uint32_t first_uses) {
                 if (!tape) tape = std::make_unique<Tape>(engine.threads());
                 return static_cast<Tape&>(*tape).add(step, first_uses);
               });
}

}  // namespace plait::detail
