// How a pass runs.

#include "fusion/program.h"

#include <algorithm>
#include <ranges>

#include "portable/dtypes.h"

namespace plait::detail {
namespace {

// A slab of the widest operand. A few of them share the first cache.
constexpr std::int64_t slab_bytes = 8192;
// But each step's call must repay itself.
constexpr std::int64_t least_slab = 512;
// It is quicker to pack shorter lines than to call the loop for each.
constexpr std::int64_t shortest_line = 32;
// A step takes about this share of its time alone, since its operands are mostly in cache.
constexpr double fused_cost = 0.25;
// Enough to even out the threads' shares.
constexpr std::int64_t pieces_per_thread = 32;

// Hands out ranges of a thread's scratch, so that few cache lines are used again and again.
class ScratchLayout {
 public:
  std::int64_t take(std::int64_t bytes) {
    const auto latest = std::ranges::find(free_ | std::views::reverse, bytes, &Range::bytes).base();
    if (latest == free_.begin()) return std::exchange(size_, size_ + (ceil_div(bytes, 64) * 64));
    const std::int64_t offset = std::prev(latest)->offset;
    free_.erase(std::prev(latest));
    return offset;
  }
  void give(std::int64_t offset, std::int64_t bytes) { free_.push_back({offset, bytes}); }
  [[nodiscard]] std::int64_t size() const noexcept { return size_; }

 private:
  struct Range {
    std::int64_t offset, bytes;
  };
  std::vector<Range> free_;
  std::int64_t size_ = 0;
};

}  // namespace

void Scratch::reserve(std::int64_t bytes) {
  // Threads must not share a page, or one's prefetches take the other's cache lines.
  const auto wanted = static_cast<std::size_t>(ceil_div(bytes, 4096) * 4096);
  if (wanted <= bytes_) return;
  if (taken_.empty()) taken_ = std::vector<std::atomic<bool>>(count_);
  std::unique_ptr<Memory> larger = Memory::make((wanted + 4096) * count_);
  (void)larger->data();
  memory_ = std::move(larger);
  bytes_ = wanted;
}

void Scratch::use(FunctionRef<void(std::byte*)> work) {
  if (bytes_ == 0) return work(nullptr);
  static constinit thread_local std::size_t last_used = 0;  // That is still in this core's cache.
  std::size_t own = last_used % count_;
  while (taken_[own].exchange(true, std::memory_order_acquire)) own = (own + 1) % count_;
  last_used = own;
  const auto give_back = [](std::atomic<bool>* flag) {
    flag->store(false, std::memory_order_release);
  };
  const std::unique_ptr<std::atomic<bool>, decltype(give_back)> held(&taken_[own], give_back);
  work(memory_->address() + (own * (bytes_ + 4096)));
}

Program::Program(const Pass& pass, std::span<PlannedBuffer> buffers)
    : pass_(&pass), rows_(rows_of(pass.shape(), pass.depth)), line_(rows_) {
  std::int64_t widest_item = 1;
  for (const Step* step : pass.steps) widest_item = std::max(widest_item, step->result().item_size);
  const std::int64_t elements = std::max(slab_bytes / widest_item, least_slab);
  const std::int64_t quantum = pass.cuts ? pass.cuts->quantum : 1;
  slab_ = std::max<std::int64_t>(elements / (pass.largest / rows_) / quantum, 1) * quantum;

  ScratchLayout layout;
  instructions_.reserve(pass.steps.size());
  for (const Step* step : pass.steps) {
    Instruction& next = instructions_.emplace_back(step, step->size / rows_, step->results / rows_);
    cost_ += fused_cost * step->cost * static_cast<double>(next.width);
    if (step->results < rows_) {
      next.partial = Memory::make(std::get<Reducer>(step->kernel).partial_bytes());
      (void)next.partial->data();
    }
    if (PlannedBuffer& made = buffers[step->result().buffer]; made.temporary && step->fresh) {
      made.row_bytes = next.results * step->result().item_size;
      made.scratch_offset = layout.take(slab_ * made.row_bytes);
    }
    for (std::size_t k = 0; const Step::View& view : step->operands()) {
      const PlannedBuffer& buffer = buffers[view.buffer];
      next.operands[k++] = {buffer.address, buffer.scratch_offset + view.place.byte_offset,
                            buffer.row_bytes};
    }
    for (const Step::View& view : step->operands()) {
      const PlannedBuffer& buffer = buffers[view.buffer];
      const auto* const first = std::ranges::find(step->views, view.buffer, &Step::View::buffer);
      if (buffer.temporary && buffer.last_user == step && first == &view)
        layout.give(buffer.scratch_offset, slab_ * buffer.row_bytes);
    }
    const auto* const map = std::get_if<MapKernel>(&step->kernel);
    if (const auto call = map != nullptr ? map->call() : std::nullopt)
      next.call_loop_directly(*call);
    if (next.loop != nullptr && next.width == 1 && !pass.cuts)
      line_ = std::min(line_, next.line_length);
  }
  scratch_bytes_ = layout.size();
}

// It leaves the step to its kernel if the operands have too many axes, or short lines.
void Program::Instruction::call_loop_directly(const MapKernel::Call& call) {
  // Each stands for some neighbouring axes, along all of which every operand is evenly spaced.
  struct Level {
    std::int64_t extent = 1;
    std::size_t axis = 0;  // The innermost.
  };
  std::array<Level, 3> levels;
  std::size_t top = 0;
  for (std::size_t axis = step->shape.size(); axis-- > 0;) {
    if (step->shape[axis] == 1) continue;
    const auto goes_on = [&](const Step::View& view) {
      return view.strides[axis] == view.strides[levels[top].axis] * levels[top].extent;
    };
    if (levels[top].extent != 1 && !std::ranges::all_of(step->operands(), goes_on)) ++top;
    if (top == levels.size()) return;
    if (levels[top].extent == 1) levels[top].axis = axis;
    levels[top].extent *= step->shape[axis];
  }
  if (top != 0 && levels[0].extent < shortest_line) return;

  loop = call.loop;
  steps = call.steps;
  line_length = levels[0].extent;
  lines_in_plane = levels[1].extent;
  const auto arrays = std::exchange(operands, {});
  for (std::size_t k = 0, i = 0; k < operands.size(); ++k) {
    if (call.numbers[k] != nullptr) {
      operands[k].base = const_cast<std::byte*>(call.numbers[k]->data());
    } else if (i < step->count) {
      const Shape& strides = step->views[i].strides;
      operands[k] = arrays[i++];
      if (top >= 1) operands[k].line_stride = strides[levels[1].axis];
      if (top == 2) operands[k].plane_stride = strides[levels[2].axis];
    }
  }
}

inline void Program::Instruction::run_lines(std::byte* scratch, std::int64_t first,
                                            std::int64_t last) const {
  std::int64_t column = first * width;
  std::int64_t left = (last - first) * width;
  std::array<std::byte*, Launch::max_operands> data;
  if (lines_in_plane == 1) {
    for (std::size_t k = 0; k < data.size(); ++k)
      data[k] = operands[k].at(scratch, first) + (column * steps[k]);
    return loop(data.data(), steps.data(), left);
  }
  std::int64_t line = column / line_length;
  column %= line_length;
  std::int64_t plane = line < lines_in_plane ? 0 : line / lines_in_plane;
  line -= plane * lines_in_plane;
  for (; left != 0; column = 0) {
    for (std::size_t k = 0; k < data.size(); ++k) {
      const Address& operand = operands[k];
      data[k] = operand.at(scratch, first) + ((plane * operand.plane_stride) +
                                              (line * operand.line_stride) + (column * steps[k]));
    }
    const std::int64_t count = std::min(left, line_length - column);
    loop(data.data(), steps.data(), count);
    left -= count;
    if (++line != lines_in_plane) continue;
    line = 0;
    ++plane;
  }
}

void Program::Instruction::run_kernel(std::byte* scratch, std::int64_t first,
                                      std::int64_t last) const {
  std::array<Origin, Launch::max_operands> at;
  for (std::size_t k = 0; k < step->count; ++k) at[k] = operands[k].at(scratch, first);
  if (const auto* map = std::get_if<MapKernel>(&step->kernel))
    return map->run(at.data(), first * width, last * width);
  const auto& reducer = std::get<Reducer>(step->kernel);
  std::byte* const x = at[1] + (first * width * step->views[1].item_size);
  if (partial) return reducer.feed(partial->data(), x, first, last);
  reducer.run(nullptr, at[0] + (first * results * step->result().item_size), x,
              (last - first) * results);
}

void Program::run_rows(std::byte* scratch, std::int64_t first, std::int64_t last) const {
  while (first < last) {
    std::int64_t end = std::min(first + slab_, last);
    if (line_ != rows_ && end != last) {
      const std::int64_t line_start = end - (end % line_);
      if (line_start > first) end = line_start;
    }
    for (const Instruction& instruction : instructions_) {
      if (instruction.loop != nullptr) {
        instruction.run_lines(scratch, first, end);
      } else {
        instruction.run_kernel(scratch, first, end);
      }
    }
    first = end;
  }
}

void Program::run(Context& context, Scratch& scratch, int threads) const {
  const Reducer::Cuts cuts = pass_->cuts.value_or(Reducer::Cuts{rows_, slab_, 1});
  const std::int64_t parts_in_span = ceil_div(cuts.span, cuts.part);
  const std::int64_t parts = rows_ / cuts.span * parts_in_span;
  const std::int64_t width = pass_->largest / rows_;
  const std::int64_t grain =
      std::max(ceil_div(grain_for(cost_ / static_cast<double>(width)), cuts.part * width),
               parts / (pieces_per_thread * threads));
  context.parallel_for(parts, grain, [&](std::int64_t part, std::int64_t end) {
    scratch.use([&](std::byte* own) {
      if (!pass_->cuts) return run_rows(own, part * slab_, std::min(end * slab_, rows_));
      for (; part < end; ++part) {
        const std::int64_t start = part / parts_in_span * cuts.span;
        const std::int64_t first = start + (part % parts_in_span * cuts.part);
        run_rows(own, first, std::min(first + cuts.part, start + cuts.span));
      }
    });
  });
  for (const Instruction& instruction : instructions_) {
    if (!instruction.partial) continue;
    std::get<Reducer>(instruction.step->kernel)
        .finish(context, instruction.operands[0].base, instruction.partial->data());
  }
}

}  // namespace plait::detail
