#include "cpu/reducer.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "plait/ops/detail/cast.h"
#include "plait/storage/scratch.h"
#include "portable/dtypes.h"

namespace plait::detail {
namespace {

// Elements that are converted at a time, and the most results in a run.
constexpr std::int64_t block = 2048;
// Elements for each parallel piece.
constexpr std::int64_t chunk = 64 * block;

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

Reducer::Reducer(const Array& x, std::uint64_t axes, const Task& task)
    : results_(results_walk(x, axes, task.result)),
      line_(line_walk(x, axes, task.locate)),
      loops_(fold_loops(task.fold, task.working)),
      load_(cast_loop(task.working, x.dtype(), "reduce")),
      store_(cast_loop(task.result, task.locate ? DType::int64 : task.working, "reduce")),
      size_(item_size(task.working)),
      // Foreign memory may hold any byte for true, and the first must win.
      converts_(task.working != x.dtype() || (task.locate && x.dtype() == DType::bool_)),
      locates_(task.locate),
      in_turn_(task.fold == Fold::prod && is_real(task.working)),
      packed_lines_(line_.size() == 0 || (!converts_ && line_.run_length() == line_.size() &&
                                          line_.run_step(1) == size_)) {}

void Reducer::operator()(Context& context, std::byte* const* data) const {
  if (results_.size() == 0) return;
  constexpr std::int64_t short_run = 16;
  const bool far_apart = std::abs(line_.run_step(1)) > std::abs(results_.run_step(0));
  const bool side_by_side =
      results_.run_length() >= short_run && (far_apart || line_.size() < short_run) && !locates_;
  line_.size() > 0 && (side_by_side || in_turn_) ? across(context, data) : along(context, data);
}

void Reducer::each_run(std::byte* const* data, std::int64_t begin, std::int64_t end,
                       FunctionRef<void(const Run&)> visit) const {
  std::int64_t position = begin;
  results_.run(
      std::array{data[1], data[0]}.data(),
      [&](std::byte* const* at, const std::int64_t* steps, std::int64_t count) {
        visit({position, at[0], at[1], steps[0], steps[1], count});
        position += count;
      },
      begin, end);
}

void Reducer::store(const Run& run, std::byte* values) const {
  const std::int64_t step = locates_ ? item_size(DType::int64) : size_;
  store_(std::array{run.result, values}.data(), std::array{run.result_step, step}.data(),
         run.count);
}

void Reducer::along(Context& context, std::byte* const* data) const {
  const std::int64_t length = line_.size();
  const std::int64_t chunks = ceil_div(length, chunk);
  std::byte* partial = nullptr;  // For each line, a value for each chunk.
  if (chunks > 1) {
    partial = scratch<std::byte>(context, results_.size() * chunks * size_).data();
    context.parallel_for(results_.size() * chunks, 1, [&](std::int64_t i, std::int64_t /*end*/) {
      const std::int64_t begin = i % chunks * chunk;
      each_run(data, i / chunks, i / chunks + 1, [&](const Run& run) {
        fold(partial + i * size_, run.x, begin, std::min(begin + chunk, length));
      });
    });
  }
  const auto finish = [&](const Run& run) {
    Elements<block> values;
    for (std::int64_t i = 0; i < run.count; ++i) {
      std::byte* x = run.x + i * run.x_step;
      const std::byte* parts = chunks > 1 ? partial + (run.position + i) * chunks * size_ : nullptr;
      if (locates_) {
        const std::int64_t begin = parts ? loops_.find(parts, chunks) * chunk : 0;
        reinterpret_cast<std::int64_t*>(values.bytes)[i] =
            locate(x, begin, std::min(begin + chunk, length));
      } else if (parts) {
        loops_.line(values.bytes + i * size_, parts, chunks);
      } else {
        fold(values.bytes + i * size_, x, 0, length);
      }
    }
    store(run, values.bytes);
  };
  const std::int64_t grain =
      chunks > 1 ? block : std::min(block, ceil_div(chunk / 4, std::max<std::int64_t>(length, 1)));
  context.parallel_for(results_.size(), grain, [&](std::int64_t begin, std::int64_t end) {
    each_run(data, begin, end, finish);
  });
}

// Elements [begin, end) of the line at `x`, copied to `buffer` if the loops cannot read them there.
const std::byte* Reducer::packed(std::byte* x, std::int64_t begin, std::int64_t end,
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

// Folds each block of part of a chunk into one of `values`, and returns their number.
std::int64_t Reducer::fold_blocks(std::byte* values, std::byte* x, std::int64_t begin,
                                  std::int64_t end) const {
  Elements<block> buffer;
  std::int64_t count = 0;
  for (; begin < end; begin += block, ++count) {
    const std::int64_t stop = std::min(begin + block, end);
    loops_.line(values + count * size_, packed(x, begin, stop, buffer.bytes), stop - begin);
  }
  return count;
}

void Reducer::fold(std::byte* value, std::byte* x, std::int64_t begin, std::int64_t end) const {
  if (packed_lines_) return loops_.line(value, x + begin * size_, end - begin);
  Elements<chunk / block> values;
  loops_.line(value, values.bytes, fold_blocks(values.bytes, x, begin, end));
}

std::int64_t Reducer::locate(std::byte* x, std::int64_t begin, std::int64_t end) const {
  if (end - begin > block) {
    Elements<chunk / block> values;
    begin += block * loops_.find(values.bytes, fold_blocks(values.bytes, x, begin, end));
    end = std::min(begin + block, end);
  }
  Elements<block> buffer;
  return begin + loops_.find(packed(x, begin, end, buffer.bytes), end - begin);
}

void Reducer::across(Context& context, std::byte* const* data) const {
  const std::int64_t count = results_.size();
  const std::int64_t length = line_.size();
  // At least 256 rows to a chunk keeps the partial results small beside the input.
  const std::int64_t rows =
      in_turn_ ? length : std::max<std::int64_t>(256, chunk / std::min(count, block));
  const std::int64_t chunks = ceil_div(length, rows);
  const std::int64_t tiles = ceil_div(count, block);
  std::byte* partial = nullptr;  // For each chunk, a value for each line.
  if (chunks > 1) {
    partial = scratch<std::byte>(context, chunks * count * size_).data();
    context.parallel_for(chunks * tiles, 1, [&](std::int64_t i, std::int64_t /*end*/) {
      const std::int64_t first = i % tiles * block;
      const std::int64_t begin = i / tiles * rows;
      each_run(data, first, std::min(first + block, count), [&](const Run& run) {
        fold_rows(partial + (i / tiles * count + run.position) * size_, run, begin,
                  std::min(begin + rows, length));
      });
    });
  }
  const auto finish = [&](const Run& run) {
    Elements<block> values;
    if (partial) {
      loops_.rows(values.bytes, partial + run.position * size_, run.count, chunks, count * size_,
                  true);
    } else {
      fold_rows(values.bytes, run, 0, length);
    }
    store(run, values.bytes);
  };
  const std::int64_t grain = block * ceil_div(chunk / block, partial ? chunks : length);
  context.parallel_for(count, grain, [&](std::int64_t begin, std::int64_t end) {
    for (; begin < end; begin += block) each_run(data, begin, std::min(begin + block, end), finish);
  });
}

// Folds elements [begin, end) of each of the run's lines into one of `values`.
void Reducer::fold_rows(std::byte* values, const Run& run, std::int64_t begin,
                        std::int64_t end) const {
  bool first = true;
  const auto visit = [&](std::byte* const* at, const std::int64_t* steps, std::int64_t count) {
    if (!converts_ && (run.x_step == size_ || run.count == 1)) {
      return loops_.rows(values, at[1], run.count, count, steps[1], std::exchange(first, false));
    }
    Elements<block> row;
    for (std::int64_t i = 0; i < count; ++i) {
      load_(std::array{+row.bytes, at[1] + i * steps[1]}.data(),
            std::array{size_, run.x_step}.data(), run.count);
      loops_.rows(values, row.bytes, run.count, 1, 0, std::exchange(first, false));
    }
  };
  line_.run(std::array{run.x, run.x}.data(), visit, begin, end);
}

}  // namespace plait::detail
