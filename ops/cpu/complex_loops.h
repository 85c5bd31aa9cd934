#pragma once

#include <cmath>
#include <complex>

#include "plait/ops/detail/walk.h"
#include "plait/ops/elementwise.h"

namespace plait::detail {

// NumPy's arithmetic. The operators of `std::complex` test each result, to recover infinities.

struct ComplexMultiply {
  template <class C>
  C operator()(C a, C b) const {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
  }
};

struct ComplexSquare {
  template <class C>
  C operator()(C z) const {
    return ComplexMultiply()(z, z);
  }
};

struct ComplexCube {
  template <class C>
  C operator()(C z) const {
    return ComplexMultiply()(z, ComplexSquare()(z));
  }
};

/// Smith's method, which does not overflow on the way.
struct ComplexDivide {
  template <class T>
  std::complex<T> operator()(std::complex<T> a, std::complex<T> b) const {
    if (b == T(0)) return a / T(0);
    const bool flat = std::abs(b.real()) >= std::abs(b.imag());
    const T larger = flat ? b.real() : b.imag();
    const T smaller = flat ? b.imag() : b.real();
    const T ratio = smaller / larger;
    const T scale = 1 / (larger + smaller * ratio);
    if (flat) return {(a.real() + a.imag() * ratio) * scale, (a.imag() - a.real() * ratio) * scale};
    return {(a.real() * ratio + a.imag()) * scale, (a.imag() * ratio - a.real()) * scale};
  }
};

struct ComplexAbs {
  template <class T>
  T operator()(std::complex<T> z) const {
    return std::abs(z);
  }
};

/// The scalar `elementwise_loop` for a complex dtype, or null if the operator takes only real
/// numbers. It serves wherever `math_loop` has no vector form, as on a processor without AVX2.
[[nodiscard]] Loop complex_loop(Elementwise id, DType dtype);

}  // namespace plait::detail
