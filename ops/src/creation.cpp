#include "plait/ops/creation.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "cpu/transpose.h"
#include "cuda/operators.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/detail/walk.h"

namespace plait {
namespace {

using detail::ArrayMaker;
using detail::Loop;
using detail::Walk;

void launch_cast(const char* name, Loop loop, const Array& target, const Array& source) {
  if (!target.device().is_cpu()) return detail::cuda::copy(name, target, source);
  if (auto transposer = detail::Transposer::plan(target, source)) {
    return detail::launch(name, {detail::output(target), detail::input(source)},
                          std::move(*transposer));
  }
  detail::launch(name, {detail::output(target), detail::input(source)},
                 [loop, walk = Walk(target.shape(), {target, source})](
                     Context& context, std::byte* const* data) { walk.run(context, data, loop); });
}

Array converted(const Array& x, DType dtype, const char* caller) {
  const Loop loop = detail::cast_loop(dtype, x.dtype(), caller);
  Array result = ArrayMaker::fresh(x.shape(), dtype, detail::placement_of(x, caller), caller);
  launch_cast(caller, loop, result, x);
  return result;
}

void launch_fill(const char* name, const Array& target, Scalar value) {
  struct alignas(8) Element : std::array<std::byte, item_size(DType::complex128)> {
  } element = {};
  detail::store(value, element.data(), target.dtype(), name);
  if (!target.device().is_cpu()) return detail::cuda::fill(name, target, element);
  detail::launch(name, {detail::output(target)},
                 [element, loop = detail::cast_loop(target.dtype(), target.dtype(), name),
                  walk = Walk(target.shape(), {target, detail::Strided()})](
                     Context& context, std::byte* const* data) {
                   Element source = element;
                   walk.run(context, std::array{data[0], source.data()}.data(), loop);
                 });
}

Array filled(const Shape& shape, Scalar value, DType dtype, Placement where, const char* caller) {
  Array result = ArrayMaker::fresh(shape, dtype, where, caller);
  launch_fill(caller, result, value);
  return result;
}

Array filled_like(const Array& x, Scalar value, std::optional<DType> dtype, const char* caller) {
  return filled(x.shape(), value, dtype.value_or(x.dtype()), detail::placement_of(x, caller),
                caller);
}

}  // namespace

Array detail::from_host(const void* values, std::size_t count, DType dtype, const Shape& shape,
                        Placement where) {
  if (const std::int64_t size = checked_size(shape, dtype, "array");
      std::cmp_not_equal(size, count)) {
    fail<ValueError>("array", "shape ", shape, " needs ", size, " values, not ", count);
  }
  Array result = ArrayMaker::fresh(shape, dtype, where.engine(), "array");
  if (count != 0) std::memcpy(first_element(result), values, result.buffer().size());
  return result.to(where.device());
}

Array empty(const Shape& shape, DType dtype, Placement where) {
  return ArrayMaker::fresh(shape, dtype, where, "empty");
}

Array zeros(const Shape& shape, DType dtype, Placement where) {
  return filled(shape, 0, dtype, where, "zeros");
}

Array ones(const Shape& shape, DType dtype, Placement where) {
  return filled(shape, 1, dtype, where, "ones");
}

Array full(const Shape& shape, Scalar value, std::optional<DType> dtype, Placement where) {
  return filled(shape, value, dtype.value_or(value.dtype()), where, "full");
}

Array empty_like(const Array& x, std::optional<DType> dtype) {
  return empty(x.shape(), dtype.value_or(x.dtype()), detail::placement_of(x, "empty_like"));
}

Array zeros_like(const Array& x, std::optional<DType> dtype) {
  return filled_like(x, 0, dtype, "zeros_like");
}

Array ones_like(const Array& x, std::optional<DType> dtype) {
  return filled_like(x, 1, dtype, "ones_like");
}

Array full_like(const Array& x, Scalar value, std::optional<DType> dtype) {
  return filled_like(x, value, dtype, "full_like");
}

Array copy(const Array& x) { return converted(x, x.dtype(), "copy"); }

Array astype(const Array& x, DType dtype) { return converted(x, dtype, "astype"); }

void assign(const Array& target, const Array& source) {
  const Loop loop = detail::cast_loop(target.dtype(), source.dtype(), "assign");
  const Array values = detail::fitted(source, target.shape(), "assign");
  detail::require_writable(target, "assign");
  launch_cast("assign", loop, target, detail::unaliased(values, target, "assign"));
}

void assign(const Array& target, Scalar value) { launch_fill("assign", target, value); }

Array detail::packed(const Array& array, DType dtype, const char* caller) {
  return array.contiguous() && array.dtype() == dtype ? array : converted(array, dtype, caller);
}

Array detail::unaliased(const Array& source, const Array& target, const char* caller) {
  const bool same_elements =
      source.buffer() == target.buffer() && source.offset() == target.offset() &&
      source.shape() == target.shape() && source.strides() == target.strides();
  if (same_elements || !may_overlap(source, target)) return source;
  return converted(source, source.dtype(), caller);
}

}  // namespace plait
