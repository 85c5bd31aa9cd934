#include "plait/ops/scalar.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <utility>

#include "plait/ops/detail/cast.h"
#include "plait/ops/detail/message.h"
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

bool in_range(std::complex<double> value, const detail::DTypeInfo& target) {
  return in_range(value.real(), target);
}

}  // namespace

DType Scalar::dtype() const noexcept {
  if (std::holds_alternative<bool>(value_)) return DType::bool_;
  if (std::holds_alternative<double>(value_)) return DType::float64;
  if (std::holds_alternative<std::complex<double>>(value_)) return DType::complex128;
  const auto* large = std::get_if<std::uint64_t>(&value_);
  return large != nullptr && !std::in_range<std::int64_t>(*large) ? DType::uint64 : DType::int64;
}

bool detail::fits(Scalar number, DType dtype) {
  return !is_integer(dtype) ||
         std::visit([&](auto value) { return in_range(value, info(dtype)); }, number.value_);
}

void detail::require_fit(Scalar number, DType dtype, const char* caller) {
  if (fits(number, dtype)) return;
  std::visit([&](auto value) { fail<OutOfRange>(caller, value, " is out of range for ", dtype); },
             number.value_);
}

void detail::store(Scalar number, void* element, DType dtype, const char* caller) {
  if (const auto* real = std::get_if<double>(&number.value_);
      real != nullptr && dtype == DType::float64) {
    std::memcpy(element, real, sizeof *real);  // The commonest case.
    return;
  }
  require_fit(number, dtype, caller);
  std::visit([&]<class T>(T value) { convert_one(element, dtype, &value, dtype_of<T>, caller); },
             number.value_);
}

}  // namespace plait
