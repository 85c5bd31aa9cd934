// The arrays of creation.h whose elements follow from their index.

#include <algorithm>
#include <array>
#include <cmath>

#include "plait/ops/creation.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "portable/dtypes.h"

namespace plait {
namespace {

using detail::fail;

// Element `i` is `term(i)`, converted. The terms must rise or fall throughout.
template <class Term>
Array sequence(const char* name, std::int64_t count, DType dtype, Placement where, Term term) {
  using T = decltype(term(count));
  if (count > 0) {
    detail::require_fit(Scalar(term(0)), dtype, name);
    detail::require_fit(Scalar(term(count - 1)), dtype, name);
  }
  Array result = detail::ArrayMaker::fresh({count}, dtype, where.engine(), name);
  const detail::Loop cast = detail::cast_loop(dtype, dtype_of<T>, name);
  const std::array<std::int64_t, 2> steps = {item_size(dtype), sizeof(T)};
  detail::launch(name, {detail::output(result)}, [=](Context& context, std::byte* const* data) {
    context.parallel_for(count, detail::Walk::default_grain, [&](std::int64_t i, std::int64_t end) {
      for (std::array<T, 512> terms; i < end; i += std::ssize(terms)) {
        const std::int64_t length = std::min(std::ssize(terms), end - i);
        for (std::int64_t j = 0; j < length; ++j) terms[j] = term(i + j);
        cast(std::array{data[0] + i * steps[0], reinterpret_cast<std::byte*>(terms.data())}.data(),
             steps.data(), length);
      }
    });
  });
  return result.to(where.device());
}

template <class T>
T number(Scalar scalar) {
  T value = 0;
  detail::store(scalar, &value, dtype_of<T>, "arange");
  return value;
}

Array integer_range(std::int64_t start, std::int64_t stop, std::int64_t step, DType dtype,
                    Placement where) {
  // Unsigned, since the distance may pass 2^63.
  const auto first = static_cast<std::uint64_t>(start);
  const auto stride = static_cast<std::uint64_t>(step);
  const std::uint64_t distance = static_cast<std::uint64_t>(stop) - first;
  std::uint64_t count = 0;
  if (step > 0 && start < stop) count = (distance - 1) / stride + 1;
  if (step < 0 && start > stop) count = (-distance - 1) / -stride + 1;
  if (count >> 63 != 0) fail<ValueError>("arange", count, " values can never fit in memory");
  return sequence("arange", static_cast<std::int64_t>(count), dtype, where, [=](std::int64_t i) {
    return static_cast<std::int64_t>(first + static_cast<std::uint64_t>(i) * stride);
  });
}

Array real_range(double start, double stop, double step, DType dtype, Placement where) {
  const double steps = (stop - start) / step;
  if (!(std::abs(steps) < 0x1p63)) {
    fail<ValueError>("arange", "the steps of ", step, " from ", start, " to ", stop,
                     " cannot be counted");
  }
  const bool any = step > 0 ? start < stop : start > stop;
  const std::int64_t count = any ? std::max<std::int64_t>(std::llround(std::ceil(steps)), 1) : 0;
  const double spacing = count > 1 ? (start + step) - start : 0;  // NumPy's, to the bit.
  return sequence("arange", count, dtype, where,
                  [=](std::int64_t i) { return start + static_cast<double>(i) * spacing; });
}

}  // namespace

Array arange(Scalar start, Scalar stop, Scalar step, std::optional<DType> dtype, Placement where) {
  if (number<double>(step) == 0) fail<ValueError>("arange", "the step must not be 0");
  if (detail::is_real(start.dtype()) || detail::is_real(stop.dtype()) ||
      detail::is_real(step.dtype())) {
    return real_range(number<double>(start), number<double>(stop), number<double>(step),
                      dtype.value_or(DType::float64), where);
  }
  return integer_range(number<std::int64_t>(start), number<std::int64_t>(stop),
                       number<std::int64_t>(step), dtype.value_or(DType::int64), where);
}

Array arange(Scalar stop, std::optional<DType> dtype, Placement where) {
  return arange(0, stop, 1, dtype, where);
}

Array linspace(double start, double stop, std::int64_t num, const LinspaceOptions& options,
               Placement where) {
  if (num < 0) fail<ValueError>("linspace", "num must not be negative, but is ", num);
  const std::int64_t gaps = std::max<std::int64_t>(options.endpoint ? num - 1 : num, 1);
  const double step = (stop - start) / static_cast<double>(gaps);
  const bool whole = detail::is_integer(options.dtype);
  return sequence("linspace", num, options.dtype, where, [=](std::int64_t i) {
    const double value = i == gaps ? stop : start + static_cast<double>(i) * step;
    return whole ? std::floor(value) : value;
  });
}

Array eye(std::int64_t rows, const EyeOptions& options, Placement where) {
  const std::int64_t cols = options.cols.value_or(rows);
  detail::checked_size({rows, cols}, options.dtype, "eye");
  Array result = zeros({rows, cols}, options.dtype, where);
  if (result.size() > 0 && options.k > -rows && options.k < cols) {
    const std::int64_t row = std::max<std::int64_t>(-options.k, 0);
    const std::int64_t col = std::max<std::int64_t>(options.k, 0);
    assign(detail::ArrayMaker::view(result, {std::min(rows - row, cols - col)}, {cols + 1},
                                    row * cols + col),
           1);
  }
  return result;
}

}  // namespace plait
