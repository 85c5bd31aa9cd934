#include "plait/ops/dtype.h"

#include <algorithm>
#include <ostream>

namespace plait {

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
  if (a == b || detail::holds_exactly(a, b)) return a;
  if (detail::holds_exactly(b, a)) return b;
  for (const DType wider : {int16, int32, int64, float32}) {
    if (detail::holds_exactly(wider, a) && detail::holds_exactly(wider, b)) return wider;
  }
  return std::max({a, b, float64}) == float64 ? float64 : complex128;
}

}  // namespace plait
