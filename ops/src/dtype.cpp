#include "plait/ops/dtype.h"

#include <array>
#include <cmath>
#include <limits>
#include <ostream>
#include <utility>

#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/message.h"
#include "plait/ops/scalar.h"
#include "portable/convert.h"
#include "portable/dtypes.h"

namespace plait {
namespace {

using detail::Kind;

// Whether an integer dtype holds the whole part of `value`.
template <class T>
bool in_range(T value, const detail::DTypeInfo& target) {
  const bool is_signed = target.kind == Kind::signed_integer;
  if constexpr (std::floating_point<T>) {
    const double bound = std::ldexp(1.0, target.digits);
    return value < bound && std::trunc(value) >= (is_signed ? -bound : 0.0);
  } else {
    const std::uint64_t highest = std::numeric_limits<std::uint64_t>::max() >> (64 - target.digits);
    const std::int64_t lowest = is_signed ? -static_cast<std::int64_t>(highest) - 1 : 0;
    return std::cmp_less_equal(+value, highest) && std::cmp_greater_equal(+value, lowest);
  }
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, DType dtype) {
  return stream << detail::info(dtype).name;
}

bool detail::holds_exactly(DType to, DType from) {
  const DTypeInfo& wide = info(to);
  const DTypeInfo& narrow = info(from);
  if (wide.digits < narrow.digits) return false;
  switch (narrow.kind) {
    case Kind::boolean:
    case Kind::unsigned_integer:
      return true;
    case Kind::signed_integer:
      return wide.kind != Kind::unsigned_integer;
    case Kind::real:  // float16 has more digits than bfloat16, but less range.
      return wide.kind >= Kind::real && (to == from || wide.size > narrow.size);
    case Kind::complex:
      return wide.kind == Kind::complex;
  }
  return false;
}

DType result_type(DType a, DType b) {
  using enum DType;
  if (detail::holds_exactly(a, b)) return a;
  if (detail::holds_exactly(b, a)) return b;
  for (const DType wider : {int16, int32, int64, float32}) {
    if (detail::holds_exactly(wider, a) && detail::holds_exactly(wider, b)) return wider;
  }
  return std::max({a, b, float64}) == float64 ? float64 : complex128;
}

DType Scalar::dtype() const noexcept {
  if (std::holds_alternative<bool>(value_)) return DType::bool_;
  if (std::holds_alternative<double>(value_)) return DType::float64;
  const auto* large = std::get_if<std::uint64_t>(&value_);
  return large != nullptr && !std::in_range<std::int64_t>(*large) ? DType::uint64 : DType::int64;
}

bool Scalar::fits(DType dtype) const {
  return !detail::is_integer(dtype) ||
         std::visit([&](auto value) { return in_range(value, detail::info(dtype)); }, value_);
}

void Scalar::require_fit(DType dtype, const char* caller) const {
  if (fits(dtype)) return;
  std::visit(
      [&](auto value) { detail::fail<ValueError>(caller, value, " is out of range for ", dtype); },
      value_);
}

void Scalar::store(void* element, DType dtype, const char* caller) const {
  require_fit(dtype, caller);
  std::visit(
      [&]<class T>(T value) {
        const std::array data = {static_cast<std::byte*>(element),
                                 reinterpret_cast<std::byte*>(&value)};
        constexpr std::array<std::int64_t, 2> steps = {};
        detail::cast_loop(dtype, dtype_of<T>, caller)(data.data(), steps.data(), 1);
      },
      value_);
}

}  // namespace plait
