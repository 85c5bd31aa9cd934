#include "cpu/map_kernel.h"

#include <algorithm>
#include <utility>

#include "plait/ops/detail/cast.h"

namespace plait::detail {
namespace {

constexpr std::int64_t buffer_bytes = 4096;

// From this length on, it is quicker to call the loop for each run than to pack several.
constexpr std::int64_t long_run = 16;

// Follows an operand from run to run. It divides only at the end of its second axis.
class Cursor {
 public:
  Cursor() = default;
  Cursor(const Walk* walk, std::int64_t step, std::int64_t position) : walk_(walk), step_(step) {
    if (walk == nullptr) {
      offset_ = position * step;
    } else {
      seek(position);
    }
  }

  [[nodiscard]] std::int64_t offset() const noexcept { return offset_; }
  [[nodiscard]] std::int64_t left_in_run() const noexcept { return left_in_run_; }

  /// How many evenly spaced lines of this length start here, and the bytes between them.
  [[nodiscard]] std::int64_t lines_ahead(std::int64_t length) const noexcept {
    if (walk_ == nullptr) return INT64_MAX;
    return length == walk_->run_length() ? runs_left_ : left_in_run_ / length;
  }
  [[nodiscard]] std::int64_t line_stride(std::int64_t length) const noexcept {
    return length * step_ + (walk_ != nullptr && length == walk_->run_length() ? jump_ : 0);
  }
  /// `lines` must be fewer than `lines_ahead`.
  void skip(std::int64_t lines, std::int64_t length) noexcept {
    offset_ += lines * line_stride(length);
    if (walk_ != nullptr && length == walk_->run_length()) {
      runs_left_ -= lines;
    } else {
      left_in_run_ -= lines * length;
    }
  }

  /// Moves `count` elements, at most to the end of the run, and so to the element `position`.
  void advance(std::int64_t count, std::int64_t position) noexcept {
    offset_ += count * step_;
    left_in_run_ -= count;
    if (left_in_run_ != 0) return;
    if (--runs_left_ == 0) return seek(position);
    left_in_run_ = walk_->run_length();
    offset_ += jump_;
  }

 private:
  void seek(std::int64_t position) noexcept {
    const Extents second = walk_->axis(1);
    offset_ = walk_->offset_at(1, position);
    left_in_run_ = walk_->run_length() - position % walk_->run_length();
    runs_left_ = second[0] - position / walk_->run_length() % second[0];
    jump_ = second[2] - walk_->run_length() * step_;
  }

  const Walk* walk_ = nullptr;
  std::int64_t step_ = 0, offset_ = 0, left_in_run_ = INT64_MAX, runs_left_ = 0, jump_ = 0;
};

// Of at most `lines` that are evenly spaced in every operand, runs and skips all but the last,
// after which a cursor may have to turn. Returns how many elements that is.
std::int64_t run_leading_lines(Loop loop, const std::int64_t* steps, std::span<Cursor> cursors,
                               const Origin* starts, std::int64_t length, std::int64_t lines) {
  std::array<std::byte*, MapKernel::max_operands> at = {};
  std::array<std::int64_t, MapKernel::max_operands> strides = {};
  for (std::size_t k = 0; k < cursors.size(); ++k) {
    lines = std::min(lines, cursors[k].lines_ahead(length));
    at[k] = starts[k] + cursors[k].offset();
    strides[k] = cursors[k].line_stride(length);
  }
  for (std::int64_t i = 0; i < lines - 1; ++i) {
    loop(at.data(), steps, length);
    for (std::size_t k = 0; k < at.size(); ++k) at[k] += strides[k];
  }
  for (Cursor& cursor : cursors) cursor.skip(lines - 1, length);
  return (lines - 1) * length;
}

}  // namespace

MapKernel::MapKernel(const Params& params, std::span<const Operand> operands)
    : loop_(params.loop),
      id_(params.id),
      count_(operands.size()),
      takes_any_steps_(params.takes_any_steps),
      size_(operands[0].array->size()),
      cost_(params.cost) {
  std::int8_t arrays = 0;
  for (std::size_t k = 0; k < count_; ++k) {
    const auto& [array, in_loop, number] = operands[k];
    Slot& slot = slots_[k];
    steps_[k] = 0;
    if (array == nullptr) {
      slot.number = number;
      continue;
    }
    slot.array = arrays++;
    slot.dtype = array->dtype();
    slot.in_loop = in_loop;
    if (array->contiguous() && array->size() == size_) {
      slot.step = item_size(slot.dtype);
    } else if (array->rank() == 1 && array->size() == size_) {
      slot.step = array->strides()[0] * item_size(slot.dtype);
    } else if (array->size() != 1) {
      follow(k, Walk(operands[0].array->shape(), {Strided(), *array}));
    }
    choose_buffer(k);
  }
}

void MapKernel::retarget(const Shape& shape, const Shape& strides) {
  if (size_ != 1) follow(0, Walk(shape, {Strided(), {shape, strides, 1}}));
  choose_buffer(0);
}

std::optional<MapKernel::Call> MapKernel::call() const noexcept {
  if (block_ != INT64_MAX) return {};
  Call call{loop_, {}, {}, id_, slots_[0].dtype};
  for (std::size_t k = 0; k < count_; ++k) {
    call.steps[k] = steps_[k];
    if (slots_[k].array < 0) call.numbers[k] = &slots_[k].number;
  }
  return call;
}

void MapKernel::follow(std::size_t k, Walk walk) {
  Slot& slot = slots_[k];
  slot.step = walk.run_step(1);
  slot.short_runs = walk.rank() > 1 && walk.run_length() < long_run;
  slot.walk = walk.rank() > 1 ? std::optional(std::move(walk)) : std::nullopt;
}

void MapKernel::choose_buffer(std::size_t k) {
  Slot& slot = slots_[k];
  const std::int64_t packed = item_size(slot.in_loop);
  const bool repeats = k != 0 && slot.step == 0 && !slot.short_runs;
  const bool as_it_lies = slot.dtype == slot.in_loop && !slot.short_runs &&
                          (takes_any_steps_ || repeats || slot.step == packed);
  steps_[k] = as_it_lies || repeats ? slot.step : packed;
  slot.cast = as_it_lies ? nullptr
              : k == 0   ? cast_loop(slot.dtype, slot.in_loop, "convert")
                         : cast_loop(slot.in_loop, slot.dtype, "convert");
  if (!as_it_lies) block_ = std::min(block_, buffer_bytes / packed);
  direct_ = direct_ && as_it_lies && !slot.walk;
  if (!repeats && (!as_it_lies || slot.step != packed)) cost_ += strided_time;
}

void MapKernel::operator()(Context& context, std::byte* const* data) const {
  const std::array arrays = origins(data);
  const auto piece = [&](std::int64_t begin, std::int64_t end) { run(arrays.data(), begin, end); };
  if (size_ != 0) share_out(context, size_, cost_, piece);
}

void MapKernel::run_in_blocks(const Origin* arrays, std::int64_t begin, std::int64_t end) const {
  struct alignas(64) Block : std::array<std::byte, buffer_bytes> {};
  std::array<Block, max_operands> buffers;
  std::array<std::byte*, max_operands> at;
  std::array<Origin, max_operands> starts;
  std::array<Cursor, max_operands> cursors;
  for (std::size_t k = 0; k < count_; ++k) {
    const Slot& slot = slots_[k];
    starts[k] = origin(k, arrays);
    if (!slot.short_runs) cursors[k] = {slot.walk ? &*slot.walk : nullptr, slot.step, begin};
  }
  for (;;) {
    std::int64_t count = std::min(end - begin, block_);
    for (std::size_t k = 0; k < count_; ++k) count = std::min(count, cursors[k].left_in_run());
    if (block_ == INT64_MAX && end - begin > count)
      begin += run_leading_lines(loop_, steps_.data(), std::span(cursors).first(count_),
                                 starts.data(), count, (end - begin) / count);
    for (std::size_t k = 0; k < count_; ++k) {
      at[k] = slots_[k].cast == nullptr ? starts[k] + cursors[k].offset() : buffers[k].data();
      if (k != 0 && slots_[k].cast != nullptr)
        transfer(k, starts[k], cursors[k].offset(), at[k], begin, steps_[k] == 0 ? 1 : count);
    }
    loop_(at.data(), steps_.data(), count);
    if (slots_[0].cast != nullptr) transfer(0, starts[0], cursors[0].offset(), at[0], begin, count);
    begin += count;
    if (begin == end) return;
    for (std::size_t k = 0; k < count_; ++k) cursors[k].advance(count, begin);
  }
}

// Fills the buffer of an input, or empties that of the result. Unless its runs are short, the
// elements lie in one, from `run_offset` on.
void MapKernel::transfer(std::size_t k, Origin origin, std::int64_t run_offset, std::byte* buffer,
                         std::int64_t begin, std::int64_t count) const {
  const Slot& slot = slots_[k];
  const auto copy = [&](std::int64_t index, std::int64_t spacing, std::int64_t offset,
                        std::int64_t step, std::int64_t length) {
    std::array data = {buffer + index * steps_[k], origin + offset};
    std::array steps = {spacing * steps_[k], step};
    if (k == 0) {
      std::swap(data[0], data[1]);
      std::swap(steps[0], steps[1]);
    }
    slot.cast(data.data(), steps.data(), length);
  };
  if (!slot.short_runs) return copy(0, 1, run_offset, slot.step, count);
  const Walk& walk = *slot.walk;
  const std::int64_t width = walk.run_length();
  const auto [height, row_step] = std::array{walk.axis(1)[0], walk.axis(1)[2]};
  for (std::int64_t done = 0; done < count;) {
    const std::int64_t position = begin + done;
    const std::int64_t offset = walk.offset_at(1, position);
    const std::int64_t left = count - done;
    if (position % width != 0 || left < width) {
      const std::int64_t length = std::min(left, width - position % width);
      copy(done, 1, offset, slot.step, length);
      done += length;
      continue;
    }
    const std::int64_t rows = std::min(left / width, height - position / width % height);
    if (width < rows) {
      for (std::int64_t i = 0; i < width; ++i)
        copy(done + i, width, offset + i * slot.step, row_step, rows);
    } else {
      for (std::int64_t i = 0; i < rows; ++i)
        copy(done + i * width, 1, offset + i * row_step, slot.step, width);
    }
    done += rows * width;
  }
}

}  // namespace plait::detail
