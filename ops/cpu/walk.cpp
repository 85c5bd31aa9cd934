#include "plait/ops/detail/walk.h"

#include <algorithm>
#include <array>
#include <cstdlib>

namespace plait::detail {
namespace {

// The bytes between neighbours on the axis that is `depth` from the last, and 0 if it broadcasts.
std::int64_t step_of(const Strided& operand, std::size_t depth) {
  if (depth >= operand.shape.size()) return 0;
  const std::size_t axis = operand.shape.size() - 1 - depth;
  return operand.shape[axis] == 1 ? 0 : operand.strides[axis] * operand.item_size;
}

}  // namespace

Walk::Walk(Extents shape, std::span<const Strided> operands) {
  const std::size_t count = operands.size();
  const auto extent_of = [&](std::size_t depth) { return shape[shape.size() - 1 - depth]; };

  // The axes that matter, by insertion into rising order of the first operand's step.
  std::array<std::size_t, max_rank> depths;
  std::size_t rank = 0;
  for (std::size_t depth = 0; depth < shape.size(); ++depth) {
    if (extent_of(depth) == 1) continue;
    const std::int64_t step = std::abs(step_of(operands[0], depth));
    std::size_t at = rank++;
    for (; at > 0 && std::abs(step_of(operands[0], depths[at - 1])) > step; --at) {
      depths[at] = depths[at - 1];
    }
    depths[at] = depth;
  }

  plan_.push_back(static_cast<std::int64_t>(count));
  for (std::size_t i = 0; i < rank; ++i) {
    if (i > 0) {
      // An axis that carries on where the last one ends, in every operand, only lengthens it.
      std::int64_t* last = plan_.end() - count - 1;
      bool continues = true;
      for (std::size_t k = 0; k < count; ++k) {
        continues = continues && step_of(operands[k], depths[i]) == last[0] * last[1 + k];
      }
      if (continues) {
        last[0] *= extent_of(depths[i]);
        continue;
      }
    }
    plan_.push_back(extent_of(depths[i]));
    for (const Strided& each : operands) plan_.push_back(step_of(each, depths[i]));
  }
  if (rank == 0) {
    plan_.push_back(1);
    for (const Strided& each : operands) plan_.push_back(each.item_size);
  }
}

std::int64_t Walk::size() const noexcept {
  std::int64_t size = 1;
  for (std::size_t at = 1; at < plan_.size(); at += operands() + 1) size *= plan_[at];
  return size;
}

std::array<std::byte*, Walk::max_operands> Walk::at(std::byte* const* data,
                                                    std::int64_t position) const {
  std::array<std::byte*, max_operands> found = {};
  for (std::size_t k = 0; k < operands(); ++k) found[k] = data[k] + offset_at(k, position);
  return found;
}

void Walk::run(std::byte* const* data, LoopRef loop, std::int64_t begin, std::int64_t end) const {
  if (begin >= end) return;
  const std::size_t count = operands();
  const auto plan = [&, first = plan_.data() + 1](std::size_t i) {
    return first + i * (count + 1);
  };
  if (begin == 0 && end <= plan(0)[0]) return loop(data, plan(0) + 1, end);

  std::array<std::byte*, max_operands> at;
  std::copy_n(data, count, at.begin());
  std::array<std::int64_t, max_rank> index = {};
  const auto move = [&](std::size_t i, std::int64_t distance) {
    index[i] += distance;
    for (std::size_t k = 0; k < count; ++k) at[k] += distance * plan(i)[1 + k];
  };
  std::int64_t rest = begin;
  for (std::size_t i = 0; rest != 0; rest /= plan(i++)[0]) move(i, rest % plan(i)[0]);

  for (std::int64_t left = end - begin;;) {
    const std::int64_t length = std::min(left, plan(0)[0] - index[0]);
    loop(at.data(), plan(0) + 1, length);
    left -= length;
    if (left == 0) return;
    if (index[0] != 0) move(0, -index[0]);
    std::size_t i = 1;
    for (; index[i] + 1 == plan(i)[0]; ++i) move(i, -index[i]);
    move(i, 1);
  }
}

void Walk::run(const Context& context, std::byte* const* data, LoopRef loop,
               std::int64_t grain) const {
  const std::int64_t total = size();
  if (total <= grain) return run(data, loop, 0, total);
  context.parallel_for(total, grain,
                       [&](std::int64_t begin, std::int64_t end) { run(data, loop, begin, end); });
}

}  // namespace plait::detail
