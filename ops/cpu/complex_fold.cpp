#include "cpu/complex_fold.h"

#include <algorithm>
#include <array>
#include <complex>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "cpu/fold_loops.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/views.h"
#include "plait/storage/scratch.h"
#include "portable/dtypes.h"

namespace plait::detail {
namespace {

// The elements of a long sum that are added up on one thread.
constexpr std::int64_t sum_part = 1 << 13;

// Side by side, the parts are rows of reals, which the vector loops add up.
template <class C>
C pairwise_sum(const C* first, std::int64_t count) {
  constexpr std::int64_t width = 16;
  constexpr std::int64_t leaf = 64 * width;
  if (count > leaf) {
    const std::int64_t half = ceil_div(count / 2, leaf) * leaf;
    const C front = pairwise_sum(first, half);  // So that memory is read forwards.
    return front + pairwise_sum(first + half, count - half);
  }
  const C rest = std::accumulate(first + count / width * width, first + count, C());
  if (count < width) return rest;
  std::array<C, width> sums;
  fold_loops(Fold::sum, part_dtype(dtype_of<C>))
      .rows(reinterpret_cast<std::byte*>(sums.data()), reinterpret_cast<const std::byte*>(first),
            2 * width, count / width, sizeof sums, true);
  return std::accumulate(sums.begin(), sums.end(), rest);
}

// The parts depend on the length alone, so the bits do too.
template <class C>
C sum_in_parts(Context& context, const C* first, std::int64_t count) {
  constexpr std::int64_t part = sum_part;
  const std::span<C> sums = scratch<C>(context, ceil_div(count, part));
  context.parallel_for(std::ssize(sums), 1, [&](std::int64_t i, std::int64_t end) {
    for (; i < end; ++i) sums[i] = pairwise_sum(first + i * part, std::min(part, count - i * part));
  });
  return pairwise_sum(sums.data(), std::ssize(sums));
}

template <class C>
C product_in_turn(const C* first, std::int64_t count) {
  return count == 0 ? C(1) : std::accumulate(first + 1, first + count, *first, std::multiplies());
}

template <class C>
void fold_lines(const char* name, const Array& result, const Array& lines, Fold fold) {
  const std::int64_t count = result.size();
  const std::int64_t length = count == 0 ? 0 : lines.size() / count;
  const auto fold_one = fold == Fold::sum ? pairwise_sum<C> : product_in_turn<C>;
  const auto kernel = [=](Context& context, std::byte* const* data) {
    if (fold == Fold::sum && count == 1 && length > 4 * sum_part) {
      *reinterpret_cast<C*>(data[0]) = sum_in_parts(context, reinterpret_cast<C*>(data[1]), length);
      return;
    }
    context.parallel_for(count, Walk::default_grain / (length + 1) + 1,
                         [&](std::int64_t i, std::int64_t end) {
                           for (; i < end; ++i)
                             reinterpret_cast<C*>(data[0])[i] =
                                 fold_one(reinterpret_cast<C*>(data[1]) + i * length, length);
                         });
  };
  launch(name, {output(result), input(lines)}, kernel, {.cost = fold == Fold::sum ? 0.2 : 2});
}

}  // namespace

void launch_complex_fold(const char* name, const Array& result, const Array& x, std::uint64_t axes,
                         Fold fold) {
  std::vector<int> reduced_last;
  for (const std::uint64_t reduced : {0, 1}) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      if ((axes >> axis & 1) == reduced) reduced_last.push_back(axis);
    }
  }
  const auto run = x.dtype() == DType::complex64 ? fold_lines<std::complex<float>>
                                                 : fold_lines<std::complex<double>>;
  run(name, result, packed(permute_dims(x, reduced_last), x.dtype(), name), fold);
}

}  // namespace plait::detail
