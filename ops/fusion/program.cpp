// How a pass runs.

#include "fusion/program.h"

#include <algorithm>
#include <ranges>

#include "portable/dtypes.h"

namespace plait::detail {
namespace {

// A slab of the widest operand has this many bytes, or half if its temporaries would then overflow
// the first cache.
constexpr std::int64_t slab_bytes = 16 << 10, first_cache = 32 << 10;
// A pass of few loops with a result this large waits for memory. The processor fetches about a page
// ahead of each operand, so with slabs of a page it does that while the other loops run.
constexpr std::int64_t few_loops = 5, beyond_cache = 4 << 20, page = 4096;
// But each step's call must repay itself.
constexpr std::int64_t least_slab = 512;
// An operand that is in the first cache takes about this share of its usual time.
constexpr double cached_cost = 0.25;
// Enough to even out the threads' shares.
constexpr std::int64_t pieces_per_thread = 32;

// Hands out ranges of a thread's scratch, so that few cache lines are used again and again.
class ScratchLayout {
 public:
  std::int64_t take(std::int64_t bytes) {
    const auto latest = std::ranges::find(free_ | std::views::reverse, bytes, &Range::bytes).base();
    if (latest == free_.begin()) {
      const std::int64_t start = size_;
      size_ += ceil_div(bytes, 64) * 64;
      return start;
    }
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

// Nanoseconds for all of a step within its pass.
double time_in_pass(const Step& step, std::span<const PlannedBuffer> buffers) {
  double cost = step.cost;
  for (const Step::View& view : step.operands()) {
    const bool is_small_result = &view == &step.result() && step.results < step.size;
    const bool repeats = std::ranges::find(view.strides, 0) != view.strides.end();
    if (!is_small_result && (repeats || buffers[view.buffer].temporary))
      cost -= (1 - cached_cost) * byte_time * static_cast<double>(view.item_size);
  }
  return std::max(cost, cached_cost * step.cost) * static_cast<double>(step.size);
}

// A temporary input that a map is the last to use, and reads exactly where it would write.
const Step::View* overwritable_input(const Step& step, std::span<const PlannedBuffer> buffers) {
  if (!std::holds_alternative<MapKernel>(step.kernel)) return nullptr;
  const Step::View& result = step.result();
  for (const Step::View& input : step.inputs()) {
    const PlannedBuffer& buffer = buffers[input.buffer];
    const auto differs = [&](const Step::View& view) {
      return view.buffer == input.buffer &&
             (view.strides != result.strides || view.item_size != result.item_size ||
              view.place.byte_offset != 0);
    };
    if (buffer.temporary && buffer.last_user == &step &&
        buffer.row_bytes == buffers[result.buffer].row_bytes &&
        std::ranges::none_of(step.inputs(), differs)) {
      return &input;
    }
  }
  return nullptr;
}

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
  static constinit thread_local std::size_t last_used = 0;  // Still in this core's cache.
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
  const auto rows_in = [&](std::int64_t bytes) {
    const std::int64_t elements = std::max(bytes / widest_item, least_slab);
    const std::int64_t quantum = pass.cuts ? pass.cuts->quantum : 1;
    return std::max<std::int64_t>(elements / (pass.largest / rows_) / quantum, 1) * quantum;
  };
  // What only one reduction reads need not stay in the first cache.
  const auto is_wide = [&](const Step* step) { return step->size == pass.largest; };
  const bool is_read_once = !pass.cuts && pass.steps[0]->results < pass.largest &&
                            std::ranges::none_of(pass.steps.subspan(1), is_wide);
  slab_ = rows_in(is_read_once ? 4 * slab_bytes : slab_bytes);
  make_instructions(buffers);
  combine(buffers);

  std::int64_t loops = std::ssize(instructions_);
  for (const Combination& each : combinations_) loops -= std::ssize(each.instructions()) - 1;
  const Step& last = *pass.steps.back();
  if (loops > 1 && loops <= few_loops && last.results * last.result().item_size >= beyond_cache) {
    slab_ = rows_in(page);
  } else if (scratch_bytes_ > first_cache) {
    slab_ = rows_in(slab_bytes / 2);
  }
}

// It also gives each temporary its place in a thread's scratch.
void Program::make_instructions(std::span<PlannedBuffer> buffers) {
  const Pass& pass = *pass_;
  ScratchLayout layout;
  instructions_.reserve(pass.steps.size());
  for (const Step* step : pass.steps) {
    time_ += time_in_pass(*step, buffers);
    const Step::View* overwritten = nullptr;
    if (PlannedBuffer& made = buffers[step->result().buffer]; made.temporary && step->fresh) {
      made.row_bytes = step->results / rows_ * step->result().item_size;
      overwritten = overwritable_input(*step, buffers);
      made.scratch_offset = overwritten != nullptr ? buffers[overwritten->buffer].scratch_offset
                                                   : layout.take(slab_ * made.row_bytes);
    }
    const Instruction& added = instructions_.emplace_back(*step, rows_, buffers);
    if (!pass.cuts) line_ = std::min(line_, added.line_length().value_or(rows_));
    for (const Step::View& view : step->operands()) {
      const PlannedBuffer& buffer = buffers[view.buffer];
      const auto* const first = std::ranges::find(step->views, view.buffer, &Step::View::buffer);
      if (buffer.temporary && buffer.last_user == step && first == &view && first != overwritten)
        layout.give(buffer.scratch_offset, slab_ * buffer.row_bytes);
    }
  }
  scratch_bytes_ = layout.size();
}

void Program::combine(std::span<const PlannedBuffer> buffers) {
  for (std::size_t i = 0; i + 1 < instructions_.size(); ++i) {
    auto found =
        Combination::find(std::span(instructions_).subspan(i), pass_->steps.subspan(i), buffers);
    if (!found) continue;
    i += found->instructions().size() - 1;
    combinations_.push_back(std::move(*found));
  }
}

void Program::run_rows(std::byte* scratch, std::int64_t first, std::int64_t last) const {
  while (first < last) {
    std::int64_t end = std::min(first + slab_, last);
    if (line_ != rows_ && end != last) {
      const std::int64_t line_start = end - (end % line_);
      if (line_start > first) end = line_start;
    }
    const Slab slab{scratch, first, end};
    const Instruction* next = instructions_.data();
    for (const Combination& combination : combinations_) {
      for (; next != combination.instructions().data(); ++next) next->run(slab);
      combination.run(slab);
      next += combination.instructions().size();
    }
    for (; next != instructions_.data() + instructions_.size(); ++next) next->run(slab);
    first = end;
  }
}

void Program::run(Context& context, Scratch& scratch, int threads) const {
  const Reducer::Cuts cuts = pass_->cuts.value_or(Reducer::Cuts{rows_, slab_, 1});
  const std::int64_t parts_in_span = ceil_div(cuts.span, cuts.part);
  const std::int64_t parts = rows_ / cuts.span * parts_in_span;
  const std::int64_t pieces =
      is_worth_sharing(time_)
          ? std::min(static_cast<std::int64_t>(time_ / piece_time), pieces_per_thread * threads)
          : 1;
  context.parallel_for(parts, ceil_div(parts, pieces), [&](std::int64_t part, std::int64_t end) {
    scratch.use([&](std::byte* own) {
      if (!pass_->cuts) return run_rows(own, part * slab_, std::min(end * slab_, rows_));
      for (; part < end; ++part) {
        const std::int64_t start = part / parts_in_span * cuts.span;
        const std::int64_t first = start + (part % parts_in_span * cuts.part);
        run_rows(own, first, std::min(first + cuts.part, start + cuts.span));
      }
    });
  });
  for (const Instruction& instruction : instructions_) instruction.finish(context);
}

}  // namespace plait::detail
