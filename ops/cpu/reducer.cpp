#include "cpu/reducer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <span>
#include <utility>

#include "cpu/cost.h"
#include "plait/ops/detail/cast.h"
#include "plait/storage/scratch.h"
#include "portable/dtypes.h"

namespace plait::detail {
namespace {

// Elements that are converted at a time, and the most results in a run.
constexpr std::int64_t block = 2048;
// The most elements that one part of several lines side by side aims at.
constexpr std::int64_t chunk = 64 * block;
// The bytes of a part that is searched for its extreme, and so read twice.
constexpr std::int64_t searched_at_once = 32 << 10;
// Nanoseconds to start and end a line.
constexpr double line_time = 2;
// Fewer results or elements than this make a poor vector loop.
constexpr std::int64_t short_run = 16;

// Which of two NaNs a loop passes on may depend on where its run began.
template <class T>
void settle_nans(std::byte* bytes, std::int64_t count) {
  for (T& value : std::span(reinterpret_cast<T*>(bytes), static_cast<std::size_t>(count)))
    value = std::isnan(value) ? std::numeric_limits<T>::quiet_NaN() : value;
}

Walk results_walk(const Array& x, std::uint64_t axes, DType result) {
  const Shape shape = on_axes(x.shape(), ~axes);
  const Shape strides = on_axes(x.strides(), ~axes);
  // An empty array has no memory to step through.
  const std::int64_t size = x.size() == 0 ? 0 : item_size(x.dtype());
  return {shape, {{shape, strides, size}, {shape, row_major_strides(shape), item_size(result)}}};
}

Walk line_walk(const Array& x, std::uint64_t axes, bool row_major) {
  const Shape shape = on_axes(x.shape(), axes);
  const Shape strides = on_axes(x.strides(), axes);
  const Strided layout(shape, strides, item_size(x.dtype()));
  return {shape, {row_major ? Strided() : layout, layout}};
}

}  // namespace

Reducer::Reducer(const Array& x, std::uint64_t axes, const Params& params)
    : results_(results_walk(x, axes, params.result)),
      line_(line_walk(x, axes, params.locate)),
      loops_(fold_loops(params.fold, params.working)),
      load_(cast_loop(params.working, x.dtype(), "reduce")),
      store_(cast_loop(params.result, params.locate ? DType::int64 : params.working, "reduce")),
      working_(params.working),
      size_(item_size(params.working)),
      input_size_(item_size(x.dtype())),
      // Foreign memory may hold any byte for true, and the first must win.
      converts_(params.working != x.dtype() || (params.locate && x.dtype() == DType::bool_)),
      locates_(params.locate),
      in_turn_(params.fold == Fold::prod && is_real(params.working)),
      packed_lines_(line_.size() == 0 || (!converts_ && line_.run_length() == line_.size() &&
                                          line_.run_step(1) == size_)) {
  const std::int64_t length = line_.size();
  const bool far_apart = std::abs(line_.run_step(1)) > std::abs(results_.run_step(0));
  const bool side_by_side = results_.run_length() >= short_run && (far_apart || length < short_run);
  across_ = length > 0 && (side_by_side || in_turn_);
  if (!across_) {
    part_ = !packed_lines_ ? block : locates_ ? searched_at_once / size_ : loops_.leaf;
  } else if (in_turn_ || locates_) {
    part_ = length;
  } else {  // At least 256 rows to a part keeps the partial results small beside the input.
    part_ =
        std::max<std::int64_t>(256, chunk / std::clamp<std::int64_t>(results_.size(), 1, block));
  }
  parts_ = std::max<std::int64_t>(ceil_div(length, part_), 1);

  const bool as_it_lies = across_ ? !converts_ && results_.run_step(0) == size_ : packed_lines_;
  // Side by side, or to locate, it makes about twice as many loads.
  cost_ = (across_ || locates_ ? 2 : 1) * byte_time * static_cast<double>(size_);
  if (!as_it_lies) cost_ += strided_time;
  if (!across_) cost_ += (locates_ ? 4 : 1) * line_time / static_cast<double>(length + 1);
}

// Calls `piece` on `count` items of `each` elements, of which it takes a multiple of `least`.
void Reducer::in_pieces(Context* context, std::int64_t count, std::int64_t each, std::int64_t least,
                        FunctionRef<void(std::int64_t, std::int64_t)> piece) const {
  if (context == nullptr || !is_worth_sharing(static_cast<double>(count * each) * cost_))
    return piece(0, count);
  context->parallel_for(count, least * ceil_div(grain_for(cost_), least * each), piece);
}

void Reducer::run(Context* context, std::byte* result, std::byte* x, std::int64_t count) const {
  if (count == 0) return;
  Job job = {result, x, nullptr, count};
  Elements<block> local;
  if (parts_ > 1) {
    job.partial = count * parts_ <= block
                      ? local.bytes
                      : scratch<std::byte>(*context, count * parts_ * size_).data();
    fold_parts(context, job);
  }
  finish(context, job);
}

std::optional<Reducer::Cuts> Reducer::cuts() const noexcept {
  if (locates_ || in_turn_ || line_.rank() != 1) return {};
  const std::int64_t row = line_.run_step(1) / input_size_;
  if (line_.size() * row < block) return {};
  return Cuts{line_.size() * row, part_ * row, (across_ ? 4 : part_) * row};
}

void Reducer::feed(std::byte* partial, std::byte* x, std::int64_t begin, std::int64_t end) const {
  const std::int64_t width = line_.run_step(1) / input_size_;
  const std::int64_t rows = (end - begin) / width;
  const std::int64_t first_line = begin / width / line_.size() * width;
  const std::int64_t first_row = begin / width % line_.size();
  const std::int64_t part = first_row / part_;
  for (std::int64_t i = 0; i < width; i += across_ ? block : 1) {
    const std::int64_t line = first_line + i;
    if (across_) {
      fold_rows(partial + (part * results_.size() + line) * size_,
                {line, x + i * input_size_, nullptr, input_size_, 0, std::min(block, width - i)}, 0,
                rows, first_row % part_ == 0);
    } else {
      fold_part(partial + (line * parts_ + part) * size_, x + i * input_size_, 0, rows);
    }
  }
}

void Reducer::each_run(const Job& job, std::int64_t begin, std::int64_t end,
                       FunctionRef<void(const Run&)> visit) const {
  while (begin < end) {
    const std::int64_t run = results_.run_length();
    const std::int64_t count = std::min({end - begin, run - begin % run, block});
    visit({begin, job.x == nullptr ? nullptr : job.x + results_.offset_at(0, begin),
           job.result + results_.offset_at(1, begin), results_.run_step(0), results_.run_step(1),
           count});
    begin += count;
  }
}

void Reducer::fold_parts(Context* context, const Job& job) const {
  const auto end_of = [&](std::int64_t part) { return std::min((part + 1) * part_, line_.size()); };
  if (across_) {
    const std::int64_t tiles = ceil_div(job.count, block);
    const std::int64_t each = ceil_div(job.count * line_.size(), parts_ * tiles);
    return in_pieces(context, parts_ * tiles, each, 1, [&](std::int64_t i, std::int64_t end) {
      for (; i < end; ++i) {
        const auto [part, tile] = std::div(i, tiles);
        each_run(job, tile * block, std::min((tile + 1) * block, job.count), [&](const Run& run) {
          fold_rows(job.partial + (part * job.count + run.position) * size_, run, part * part_,
                    end_of(part), true);
        });
      }
    });
  }
  // Lines that share cache lines take turns.
  const bool interleaved = std::abs(line_.run_step(1)) > std::abs(results_.run_step(0));
  const std::int64_t each = ceil_div(line_.size(), parts_);
  in_pieces(context, job.count * parts_, each, 1, [&](std::int64_t i, std::int64_t end) {
    if (packed_lines_ && !locates_) return fold_leaves(job, i, end);
    for (; i < end; ++i) {
      const std::int64_t line = interleaved ? i % job.count : i / parts_;
      const std::int64_t part = interleaved ? i / job.count : i % parts_;
      fold_part(job.partial + (line * parts_ + part) * size_, job.x + results_.offset_at(0, line),
                part * part_, end_of(part));
    }
  });
}

// The parts [begin, end) of packed lines, counted through all lines.
void Reducer::fold_leaves(const Job& job, std::int64_t begin, std::int64_t end) const {
  const std::int64_t last_length = line_.size() - (parts_ - 1) * part_;
  for (auto [line, part] = std::div(begin, parts_); begin < end; ++line, part = 0) {
    const std::byte* const x = job.x + results_.offset_at(0, line) + part * part_ * size_;
    const std::int64_t whole = std::min(end - begin, parts_ - 1 - part);
    loops_.lines(job.partial + begin * size_, x, part_, whole, part_ * size_);
    begin += whole;
    if (begin == end) return;
    loops_.lines(job.partial + begin * size_, x + whole * part_ * size_, last_length, 1, 0);
    ++begin;
  }
}

void Reducer::finish(Context* context, const Job& job) const {
  const auto finish_run = [&](const Run& run) {
    Elements<block> values;
    if (across_) {
      finish_across(values.bytes, job, run);
    } else {
      finish_along(values.bytes, job, run);
    }
    if (!locates_ && working_ == DType::float32) settle_nans<float>(values.bytes, run.count);
    if (!locates_ && working_ == DType::float64) settle_nans<double>(values.bytes, run.count);
    const std::int64_t step = locates_ ? item_size(DType::int64) : size_;
    store_(std::array{run.result, +values.bytes}.data(), std::array{run.result_step, step}.data(),
           run.count);
  };
  const std::int64_t each = job.partial != nullptr ? parts_ : line_.size();
  // Side by side, a piece takes whole cache lines, and enough of them to keep a vector loop busy.
  const std::int64_t least = across_ ? 128 : 1;
  in_pieces(context, job.count, each + 1, least,
            [&](std::int64_t begin, std::int64_t end) { each_run(job, begin, end, finish_run); });
}

// Elements [begin, end) of the line at `x`, copied to `buffer` if the loops cannot read them there.
const std::byte* Reducer::part_of(std::byte* x, std::int64_t begin, std::int64_t end,
                                  std::byte* buffer) const {
  if (packed_lines_) return x + begin * size_;
  std::byte* next = buffer;
  line_.run(
      std::array{x, x}.data(),
      [&](std::byte* const* at, const std::int64_t* steps, std::int64_t count) {
        load_(std::array{next, at[1]}.data(), std::array{size_, steps[1]}.data(), count);
        next += count * size_;
      },
      begin, end);
  return buffer;
}

void Reducer::fold_part(std::byte* value, std::byte* x, std::int64_t begin,
                        std::int64_t end) const {
  Elements<block> buffer;
  loops_.line(value, part_of(x, begin, end, buffer.bytes), end - begin);
}

void Reducer::finish_along(std::byte* values, const Job& job, const Run& run) const {
  const std::int64_t length = line_.size();
  if (packed_lines_ && !locates_ && job.partial == nullptr)
    return loops_.lines(values, run.x, length, run.count, run.x_step);
  if (!locates_ && job.partial != nullptr && parts_ <= loops_.leaf) {
    return loops_.lines(values, job.partial + run.position * parts_ * size_, parts_, run.count,
                        parts_ * size_);
  }
  for (std::int64_t i = 0; i < run.count; ++i) {
    std::byte* parts =
        job.partial == nullptr ? nullptr : job.partial + (run.position + i) * parts_ * size_;
    if (locates_) {
      const std::int64_t begin = parts == nullptr ? 0 : loops_.find(parts, parts_) * part_;
      const std::int64_t end = std::min(begin + part_, length);
      Elements<block> buffer;
      reinterpret_cast<std::int64_t*>(values)[i] =
          begin +
          loops_.find(part_of(run.x + i * run.x_step, begin, end, buffer.bytes), end - begin);
    } else if (parts != nullptr) {
      loops_.line(values + i * size_, parts, parts_);
    } else {
      fold_part(values + i * size_, run.x + i * run.x_step, 0, length);
    }
  }
}

// Calls `visit(first, count, step)` on packed rows of elements [begin, end) of the run's lines.
void Reducer::each_row(
    const Run& run, std::int64_t begin, std::int64_t end,
    FunctionRef<void(const std::byte*, std::int64_t, std::int64_t)> visit) const {
  const auto rows = [&](std::byte* const* at, const std::int64_t* steps, std::int64_t count) {
    if (!converts_ && (run.x_step == size_ || run.count == 1)) return visit(at[1], count, steps[1]);
    Elements<block> row;
    for (std::int64_t i = 0; i < count; ++i) {
      load_(std::array{+row.bytes, at[1] + i * steps[1]}.data(),
            std::array{size_, run.x_step}.data(), run.count);
      visit(row.bytes, 1, 0);
    }
  };
  line_.run(std::array{run.x, run.x}.data(), rows, begin, end);
}

void Reducer::fold_rows(std::byte* values, const Run& run, std::int64_t begin, std::int64_t end,
                        bool first) const {
  each_row(run, begin, end, [&](const std::byte* rows, std::int64_t count, std::int64_t step) {
    loops_.rows(values, rows, run.count, count, step, std::exchange(first, false));
  });
}

void Reducer::finish_across(std::byte* values, const Job& job, const Run& run) const {
  if (job.partial != nullptr) {
    return loops_.rows(values, job.partial + run.position * size_, run.count, parts_,
                       job.count * size_, true);
  }
  if (!locates_) return fold_rows(values, run, 0, line_.size(), true);
  auto* const indices = reinterpret_cast<std::int64_t*>(values);
  std::fill_n(indices, run.count, 0);
  Elements<block> best;
  std::int64_t index = 0;
  each_row(run, 0, line_.size(), [&](const std::byte* rows, std::int64_t count, std::int64_t step) {
    if (index == 0) std::memcpy(best.bytes, rows, static_cast<std::size_t>(run.count * size_));
    for (std::int64_t i = 0; i < count; ++i)
      loops_.improve(best.bytes, indices, rows + i * step, run.count, index++);
  });
}

}  // namespace plait::detail
