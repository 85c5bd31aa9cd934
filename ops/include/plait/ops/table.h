#pragma once

// The operator table. C++ functions, kernels and the lookup by name are all made from its rows.

// ROW(name, functor in portable/functors.h, number of inputs, `Rule` for dtypes, description)
#define PLAIT_DETAIL_ELEMENTWISE(ROW)                                                       \
  ROW(add, Add, 2, common, "a + b")                                                         \
  ROW(subtract, Subtract, 2, no_bool, "a - b")                                              \
  ROW(multiply, Multiply, 2, common, "a * b")                                               \
  ROW(divide, Divide, 2, quotient, "a / b, in floating point")                              \
  ROW(floor_divide, FloorDivide, 2, number, "a / b rounded down; 0 for an integer b of 0")  \
  ROW(remainder, Remainder, 2, number, "What floor_divide leaves, with the sign of b")      \
  ROW(pow, Pow, 2, number, "a to the power b; a negative integer power fails the result")   \
  ROW(minimum, Minimum, 2, common, "The lesser, or NaN if either is")                       \
  ROW(maximum, Maximum, 2, common, "The greater, or NaN if either is")                      \
  ROW(clip, Clip, 3, common, "minimum(maximum(a, b), c)")                                   \
  ROW(where, Where, 3, choice, "b where a is true, and c elsewhere")                        \
  ROW(equal, Equal, 2, predicate, "a == b")                                                 \
  ROW(not_equal, NotEqual, 2, predicate, "a != b")                                          \
  ROW(less, Less, 2, predicate, "a < b")                                                    \
  ROW(less_equal, LessEqual, 2, predicate, "a <= b")                                        \
  ROW(greater, Greater, 2, predicate, "a > b")                                              \
  ROW(greater_equal, GreaterEqual, 2, predicate, "a >= b")                                  \
  ROW(logical_and, And, 2, logical, "Whether both are true")                                \
  ROW(logical_or, Or, 2, logical, "Whether either is true")                                 \
  ROW(logical_xor, Xor, 2, logical, "Whether just one is true")                             \
  ROW(logical_not, Not, 1, logical, "Whether x is false")                                   \
  ROW(bitwise_and, And, 2, bits, "a & b")                                                   \
  ROW(bitwise_or, Or, 2, bits, "a | b")                                                     \
  ROW(bitwise_xor, Xor, 2, bits, "a ^ b")                                                   \
  ROW(bitwise_invert, Not, 1, bits, "~x")                                                   \
  ROW(bitwise_left_shift, LeftShift, 2, integer, "a << b; 0 if b is negative or too large") \
  ROW(bitwise_right_shift, RightShift, 2, integer,                                          \
      "a >> b; 0 or -1 if b is negative or too large")                                      \
  ROW(abs, Abs, 1, part, "The magnitude of x")                                              \
  ROW(negative, Negative, 1, no_bool, "-x")                                                 \
  ROW(sqrt, Sqrt, 1, real, "The square root of x")                                          \
  ROW(exp, Exp, 1, real, "e to the power x")                                                \
  ROW(log, Log, 1, real, "The natural logarithm of x")                                      \
  ROW(sin, Sin, 1, real, "The sine of x radians")                                           \
  ROW(cos, Cos, 1, real, "The cosine of x radians")                                         \
  ROW(tanh, Tanh, 1, real, "The hyperbolic tangent of x")                                   \
  ROW(floor, Floor, 1, common, "x rounded down")                                            \
  ROW(ceil, Ceil, 1, common, "x rounded up")                                                \
  ROW(round, Round, 1, common, "x rounded to the nearest whole number, ties to even")       \
  ROW(isnan, IsNan, 1, predicate, "Whether x is NaN")                                       \
  ROW(isfinite, IsFinite, 1, predicate, "Whether x is neither infinite nor NaN")            \
  ROW(isinf, IsInf, 1, predicate, "Whether x is infinite")                                  \
  ROW(signbit, SignBit, 1, predicate, "Whether x is negative, or is -0")                    \
  ROW(trunc, Trunc, 1, common, "x rounded towards 0")                                       \
  ROW(sign, Sign, 1, no_bool, "x / abs(x), or 0 if x is 0")                                 \
  ROW(positive, Identity, 1, common, "+x")                                                  \
  ROW(conj, Identity, 1, common, "The complex conjugate of x")                              \
  ROW(real, Identity, 1, part, "The real part of x")                                        \
  ROW(imag, Zero, 1, part, "The imaginary part of x")                                       \
  ROW(square, Square, 1, number, "x * x")                                                   \
  ROW(reciprocal, Reciprocal, 1, quotient, "1 / x, in floating point")                      \
  ROW(expm1, Expm1, 1, real, "exp(x) - 1, accurate near 0")                                 \
  ROW(log1p, Log1p, 1, real, "log(1 + x), accurate near 0")                                 \
  ROW(log2, Log2, 1, real, "The logarithm of x to base 2")                                  \
  ROW(log10, Log10, 1, real, "The logarithm of x to base 10")                               \
  ROW(tan, Tan, 1, real, "The tangent of x radians")                                        \
  ROW(asin, Asin, 1, real, "The inverse sine of x, in radians")                             \
  ROW(acos, Acos, 1, real, "The inverse cosine of x, in radians")                           \
  ROW(atan, Atan, 1, real, "The inverse tangent of x, in radians")                          \
  ROW(sinh, Sinh, 1, real, "The hyperbolic sine of x")                                      \
  ROW(cosh, Cosh, 1, real, "The hyperbolic cosine of x")                                    \
  ROW(asinh, Asinh, 1, real, "The inverse hyperbolic sine of x")                            \
  ROW(acosh, Acosh, 1, real, "The inverse hyperbolic cosine of x")                          \
  ROW(atanh, Atanh, 1, real, "The inverse hyperbolic tangent of x")                         \
  ROW(atan2, Atan2, 2, real, "The angle of the point (b, a), from -pi to pi")               \
  ROW(hypot, Hypot, 2, real, "sqrt(a * a + b * b), without overflow on the way")            \
  ROW(logaddexp, LogAddExp, 2, real, "log(exp(a) + exp(b)), without overflow on the way")   \
  ROW(copysign, CopySign, 2, real, "The magnitude of a, with the sign of b")                \
  ROW(nextafter, NextAfter, 2, real, "The neighbour of a on the side of b")

// ROW(name, description)
#define PLAIT_DETAIL_REDUCTIONS(ROW)                                            \
  ROW(sum, "The sum; 64 bits wide for booleans and integers.")                  \
  ROW(prod, "The product; 64 bits wide for booleans and integers.")             \
  ROW(mean, "The mean; float64 for booleans and integers, and NaN of nothing.") \
  ROW(min, "The least element, or NaN if there is one.")                        \
  ROW(max, "The greatest element, or NaN if there is one.")                     \
  ROW(argmin, "The index of the first NaN, or else of the first least.")        \
  ROW(argmax, "The index of the first NaN, or else of the first greatest.")     \
  ROW(any, "Whether any element is true.")                                      \
  ROW(all, "Whether every element is true.")
