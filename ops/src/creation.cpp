#include "plait/ops/creation.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "cpu/elementwise_loops.h"
#include "cpu/transpose.h"
#include "cuda/operators.h"
#include "fusion/fuse.h"
#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/launch.h"
#include "plait/ops/detail/layout.h"
#include "plait/ops/detail/message.h"

namespace plait {
namespace {

using detail::ArrayMaker;
using detail::Loop;
using detail::Target;
using Operands = std::array<detail::MapKernel::Operand, 2>;

double cost_to_move(const Array& x) {
  return detail::byte_time * static_cast<double>(item_size(x.dtype()));
}

void launch_cast(const char* name, Loop loop, const Array& target, const Array& source,
                 Target kind) {
  if (!target.device().is_cpu()) return detail::cuda::copy(name, target, source);
  if (auto transposer = detail::Transposer::plan(target, source)) {
    return detail::launch(name, {detail::output(target), detail::input(source)},
                          std::move(*transposer), {.cost = detail::strided_time});
  }
  const Loop quicker = target.contiguous() && source.contiguous()
                           ? detail::conversion_loop(target.dtype(), source.dtype())
                           : nullptr;
  const bool is_quick = quicker != nullptr || target.dtype() == source.dtype();
  const double cost = is_quick ? cost_to_move(target) + cost_to_move(source) : detail::strided_time;
  detail::launch_map(name, {quicker != nullptr ? quicker : loop, quicker == nullptr, cost},
                     Operands{{{&target, target.dtype()}, {&source, source.dtype()}}}, kind);
}

Array converted(const Array& x, DType dtype, const char* caller) {
  const Loop loop = detail::cast_loop(dtype, x.dtype(), caller);
  Array result = ArrayMaker::fresh(x.shape(), dtype, detail::placement_of(x, caller), caller);
  launch_cast(caller, loop, result, x, Target::fresh);
  return result;
}

void launch_fill(const char* name, const Array& target, Scalar value, Target kind) {
  const DType dtype = target.dtype();
  detail::Number number = {};
  detail::store(value, number.data(), dtype, name);
  if (!target.device().is_cpu()) return detail::cuda::fill(name, target, number);
  const double cost = cost_to_move(target);
  detail::launch_map(
      name, {.loop = detail::cast_loop(dtype, dtype, name), .takes_any_steps = true, .cost = cost},
      Operands{{{&target, dtype}, {nullptr, dtype, number}}}, kind);
}

Array filled(const Shape& shape, Scalar value, DType dtype, Placement where, const char* caller) {
  Array result = ArrayMaker::fresh(shape, dtype, where, caller);
  detail::Number number = {};
  detail::store(value, number.data(), dtype, caller);
  if (number == detail::Number{} && detail::memory_of(result.buffer()).allocate_zeroed()) {
    detail::launch(caller, {detail::output(result)}, [](Context&, std::byte* const*) {},
                   {.cost = 0});
  } else {
    launch_fill(caller, result, value, Target::fresh);
  }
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
  if (source.rank() > target.rank())
    return assign(target, detail::fitted(source, target.shape(), "assign"));
  detail::require_broadcast(source.shape(), target.shape(), "assign");
  detail::require_writable(target, "assign");
  if (!detail::may_overlap(source, target))
    return launch_cast("assign", loop, target, source, Target::existing);
  launch_cast("assign", loop, target, detail::unaliased(source, target, "assign"),
              Target::existing);
}

void assign(const Array& target, Scalar value) {
  launch_fill("assign", target, value, Target::existing);
}

Array detail::packed(const Array& array, DType dtype, const char* caller) {
  return array.contiguous() && array.dtype() == dtype ? array : converted(array, dtype, caller);
}

Array detail::unaliased(const Array& source, const Array& target, const char* caller) {
  if (are_same_elements(source, target) || !may_overlap(source, target)) return source;
  return converted(source, source.dtype(), caller);
}

}  // namespace plait
