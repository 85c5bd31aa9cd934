#include "cpu/complex_fold.h"

#include <complex>
#include <functional>
#include <numeric>
#include <vector>

#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/views.h"

namespace plait::detail {
namespace {

template <class C>
C pairwise_sum(const C* first, std::int64_t count) {
  if (count <= 32) return std::accumulate(first, first + count, C());
  return pairwise_sum(first, count / 2) + pairwise_sum(first + count / 2, count - count / 2);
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
    context.parallel_for(count, Walk::default_grain / (length + 1) + 1,
                         [&](std::int64_t i, std::int64_t end) {
                           for (; i < end; ++i)
                             reinterpret_cast<C*>(data[0])[i] =
                                 fold_one(reinterpret_cast<C*>(data[1]) + i * length, length);
                         });
  };
  launch(name, {output(result), input(lines)}, kernel, {.cost = 2});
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
