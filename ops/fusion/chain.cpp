#include "fusion/chain.h"

#include <algorithm>
#include <exception>
#include <ranges>
#include <utility>

namespace plait::detail {
namespace {

// Up to this size, planning would take longer than it saves.
constexpr std::int64_t too_small_to_fuse = 1024;

// An expression has few temporaries at a time. A program with more results is collecting them.
constexpr std::size_t most_excused = 8;

BufferSet buffers_of(const Step& step) { return BufferSet(step.reads).set(step.result().buffer); }

}  // namespace

Chain::Chain(int threads) : threads_(threads) {
  steps_.reserve(most_steps);
  buffers_.reserve(BufferSet().size());
}

std::size_t Chain::number_of(const Resource* memory) const noexcept {
  return static_cast<std::size_t>(std::ranges::find(buffers_, memory) - buffers_.begin());
}

void Chain::excuse(const Memory& result, bool alive) noexcept {
  alive_bytes_ = alive ? alive_bytes_ + result.size() : alive_bytes_ - result.size();
  largest_ = std::max(largest_, result.size());
  excused_.set(std::min(alive_bytes_, most_excused * largest_));
}

bool Chain::add(std::unique_ptr<Step>& step) noexcept {
  const auto is_input = [&](const Step::View& view) {
    return number_of(view.place.memory) == buffers_.size();
  };
  const auto more = std::ranges::count_if(step->operands().subspan(step->fresh ? 1 : 0), is_input);
  if (steps_.size() == most_steps || buffers_.size() - made_.count() + more > most_inputs)
    return false;

  for (std::size_t k = 0; k < step->count; ++k) {
    Step::View& view = step->views[k];
    view.buffer = number_of(view.place.memory);
    if (view.buffer == buffers_.size()) buffers_.push_back(view.place.memory);
    if (k != 0) step->reads.set(view.buffer);
  }
  written_.set(step->result().buffer);
  if (step->fresh) {
    made_.set(step->result().buffer);
    excuse(*step->result().place.memory, true);
  }
  steps_.push_back(std::move(step));
  return true;
}

bool Chain::discard(const Resource& resource) noexcept {
  const std::size_t number = number_of(&resource);
  if (number == buffers_.size() || !made_[number]) return false;
  dead_.set(number);
  buffers_[number]->forgo();
  if (excused_.size() != 0) excuse(*buffers_[number], false);
  return true;
}

std::vector<const Step*> Chain::needed_steps() const {
  std::vector<const Step*> needed;
  needed.reserve(steps_.size());
  BufferSet seen = ~dead_;
  for (const std::unique_ptr<Step>& step : steps_ | std::views::reverse) {
    if (!seen[step->result().buffer]) continue;
    seen |= step->reads;
    needed.push_back(step.get());
  }
  std::ranges::reverse(needed);
  return needed;
}

void Chain::skip_copies() {
  BufferSet later;  // Named after the two steps.
  for (std::size_t i = steps_.size(); i-- > 1;) {
    const std::size_t between = steps_[i - 1]->result().buffer;
    if (dead_[between] && !later[between] && steps_[i - 1]->absorb(*steps_[i])) {
      steps_.erase(steps_.begin() + static_cast<std::ptrdiff_t>(i));
    } else {
      later |= buffers_of(*steps_[i]);
    }
  }
}

void Chain::allocate(BufferSet buffers) {
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    if (!buffers[i]) continue;
    if (dead_[i] && !spilled_[i]) spilled_[i] = Memory::make(buffers_[i]->size());
    addresses_[i] = (dead_[i] ? spilled_[i].get() : buffers_[i])->data();
  }
}

void Chain::free_all_but(BufferSet kept) noexcept {
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    if (!kept[i]) spilled_[i] = nullptr;
  }
}

void Chain::run_passes(Context& context) {
  skip_copies();
  passes_ = plan_passes(needed_steps());
  for (BufferSet earlier; passes_run_ < passes_.size(); ++passes_run_) {
    const Pass& pass = passes_[passes_run_];
    BufferSet later;
    for (const Pass& other : std::span(passes_).subspan(passes_run_ + 1)) later |= other.buffers();
    const BufferSet temporaries = pass.buffers() & dead_ & ~(earlier | later);
    allocate(pass.buffers() & ~temporaries);
    pass.run(context, addresses_, temporaries, threads_);
    earlier |= pass.buffers();
    free_all_but(later);
  }
}

// Runs the steps that no pass has run.
bool Chain::run_singly(Context& context) noexcept {
  const auto has_run = [&](const Step* step) {
    return std::ranges::any_of(std::span(passes_).first(passes_run_), [&](const Pass& pass) {
      return std::ranges::count(pass.steps(), step) != 0;
    });
  };
  // What is needed after each step. A dead result that nothing needs is left out.
  std::array<BufferSet, most_steps + 1> needed;
  needed[steps_.size()] = ~dead_;
  for (std::size_t i = steps_.size(); i-- > 0;) {
    const Step& step = *steps_[i];
    const bool runs = needed[i + 1][step.result().buffer] && !has_run(&step);
    needed[i] = runs ? needed[i + 1] | step.reads : needed[i + 1];
  }
  bool succeeded = true;
  for (std::size_t i = 0; i < steps_.size(); ++i) {
    const Step& step = *steps_[i];
    if (!needed[i + 1][step.result().buffer] || has_run(&step)) continue;
    const auto work = [&] {
      allocate(buffers_of(step));
      run_alone(context, step, addresses_);
    };
    succeeded &= run_step(context, std::span(step.accesses).first(step.count), work, step.name);
    free_all_but(needed[i + 1]);
  }
  return succeeded;
}

bool Chain::run(Context& context, bool healthy) noexcept {
  if (is_void()) return true;  // Its inputs may be gone.
  const auto large = [](const auto& step) { return step->size > too_small_to_fuse; };
  if (healthy && steps_.size() > 1 && std::ranges::any_of(steps_, large)) {
    try {
      run_passes(context);
      return true;
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): out of memory.
    }
  }
  return run_singly(context);
}

std::string Chain::description() const {
  if (steps_.size() == 1 && steps_[0]->absorbed == nullptr) return {};
  std::string text;
  std::vector<const Step*> named;
  const std::vector<const Step*> needed = needed_steps();
  for (const Pass& pass : std::span(passes_).first(passes_run_)) {
    for (const char* sign = ", "; const Step* step : pass.steps()) {
      (text += std::exchange(sign, "+")) += step->title();
      named.push_back(step);
    }
  }
  for (const std::unique_ptr<Step>& step : steps_) {
    if (std::ranges::count(named, step.get()) != 0) continue;
    const bool ran = std::ranges::count(needed, step.get()) != 0;
    text += ran ? ", " + step->title() : ", (" + step->title() + ')';
  }
  return text.substr(2);
}

}  // namespace plait::detail
