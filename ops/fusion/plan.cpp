#include "fusion/plan.h"

#include <algorithm>
#include <array>
#include <memory_resource>
#include <ranges>
#include <unordered_map>

namespace plait::detail {

Plan::Plan(std::span<std::unique_ptr<Step>> steps) {
  number_buffers(steps);
  choose_steps(steps);
  passes_ = group_into_passes(needed_, buffers_.size());
  find_lifetimes();
}

void Plan::number_buffers(std::span<std::unique_ptr<Step>> steps) {
  std::array<std::byte, 2048> local;
  std::pmr::monotonic_buffer_resource arena(local.data(), local.size());
  std::pmr::unordered_map<const Memory*, std::uint32_t> numbers(2 * steps.size(), &arena);
  buffers_.reserve(steps.size() + Launch::max_operands);
  for (const std::unique_ptr<Step>& step : steps) {
    if (!step) continue;
    for (Step::View& view : std::span(step->views).first(step->count)) {
      const auto [entry, is_new] = numbers.try_emplace(view.place.memory, buffers_.size());
      if (is_new) buffers_.push_back({view.place.memory});
      view.buffer = entry->second;
    }
    if (step->dead) buffers_[step->result().buffer].dead = true;
  }
}

// From the last step backwards, so that it knows which buffers are still to be used.
void Plan::choose_steps(std::span<std::unique_ptr<Step>> steps) {
  std::vector<bool> used_later(buffers_.size());
  needed_.reserve(steps.size());
  for (std::size_t i = steps.size(); i-- > 0;) {
    if (!steps[i]) continue;
    const Step& step = *steps[i];
    const std::uint32_t result = step.result().buffer;
    if (buffers_[result].dead && !used_later[result] && !step.is_opaque()) {
      left_out_.push_back(&step);
      continue;
    }
    Step* const before = i == 0 ? nullptr : steps[i - 1].get();
    if (before != nullptr && before->dead && !used_later[before->result().buffer] &&
        before->absorb(step)) {
      steps[i] = nullptr;
      continue;
    }
    needed_.push_back(&step);
    for (const Step::View& view : step.operands()) used_later[view.buffer] = true;
  }
  std::ranges::reverse(needed_);
}

void Plan::find_lifetimes() noexcept {
  for (const Pass& pass : passes_) {
    for (const Step* step : pass.steps) {
      for (const Step::View& view : step->operands()) {
        PlannedBuffer& buffer = buffers_[view.buffer];
        if (buffer.first_pass == nullptr) {
          buffer.first_pass = &pass;
          buffer.temporary =
              buffer.dead && step->fresh && &view == &step->result() && pass.steps.size() > 1;
        }
        if (buffer.first_pass != &pass) buffer.temporary = false;
        buffer.last_user = step;
      }
    }
  }
}

std::string Plan::description() const {
  std::string text;
  const auto add = [&](const char* separator, const Step& step, const char* end) {
    text.append(separator).append(step.name);
    if (step.absorbed != nullptr) text.append("+").append(step.absorbed);
    text.append(end);
  };
  for (const Pass& pass : passes_) {
    for (const Step* step : pass.steps) add(step == pass.steps.front() ? ", " : "+", *step, "");
  }
  for (const Step* step : left_out_ | std::views::reverse) add(", (", *step, ")");
  text.erase(0, 2);
  // A trace shows only the start of a long name.
  if (needed_.size() <= 12) return text;
  return std::to_string(needed_.size()) + " operators in " + std::to_string(passes_.size()) +
         (passes_.size() == 1 ? " pass: " : " passes: ") + text;
}

}  // namespace plait::detail
