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
  ROW(abs, Abs, 1, common, "The magnitude of x")                                            \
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
  ROW(isfinite, IsFinite, 1, predicate, "Whether x is neither infinite nor NaN")

// ROW(name, description)
#define PLAIT_DETAIL_REDUCTIONS(ROW)                                           \
  ROW(sum, "The sum; 64 bits wide for booleans and integers")                  \
  ROW(prod, "The product; 64 bits wide for booleans and integers")             \
  ROW(mean, "The mean; float64 for booleans and integers, and NaN of nothing") \
  ROW(min, "The least element, or NaN if there is one")                        \
  ROW(max, "The greatest element, or NaN if there is one")                     \
  ROW(argmin, "The index of the first NaN, or else of the first least")        \
  ROW(argmax, "The index of the first NaN, or else of the first greatest")     \
  ROW(any, "Whether any element is true")                                      \
  ROW(all, "Whether every element is true")
