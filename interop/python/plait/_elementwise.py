"""NumPy's names for elementwise operators, and those that are made of others."""

import math
from typing import overload

from . import _core
from ._arguments import Values, as_array, beside, floating
from ._core import Array
from ._dtypes import finfo, result_type
from ._searching import nonzero

__all__ = [
    "absolute",
    "allclose",
    "angle",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "around",
    "array_equal",
    "bitwise_not",
    "conjugate",
    "deg2rad",
    "degrees",
    "exp2",
    "fabs",
    "fmax",
    "fmin",
    "invert",
    "isclose",
    "left_shift",
    "mod",
    "nan_to_num",
    "power",
    "rad2deg",
    "radians",
    "right_shift",
    "rint",
    "round",
    "true_divide",
    "where",
]


absolute = fabs = _core.abs
arccos = _core.acos
arccosh = _core.acosh
arcsin = _core.asin
arcsinh = _core.asinh
arctan = _core.atan
arctan2 = _core.atan2
arctanh = _core.atanh
conjugate = _core.conj
invert = bitwise_not = _core.bitwise_invert
left_shift = _core.bitwise_left_shift
mod = _core.remainder
power = _core.pow
right_shift = _core.bitwise_right_shift
# The package puts this module's functions in their place.
_native_round, _native_where = _core.round, _core.where
true_divide = _core.divide


@overload
def where(condition: Values) -> tuple[Array, ...]: ...
@overload
def where(condition: Values, x1: Values, x2: Values, out: Array | None = None) -> Array: ...
def where(
    condition: Values, x1: Values | None = None, x2: Values | None = None, out: Array | None = None
) -> Array | tuple[Array, ...]:
    """x1 where the condition is true, and x2 elsewhere. With the condition alone, `nonzero`."""
    if x1 is None and x2 is None and out is None:
        return nonzero(condition)
    if x1 is None or x2 is None:
        raise TypeError("where: give both x1 and x2, or neither")
    return _native_where(condition, x1, x2, out)


def round(x: Values, decimals: int = 0, out: Array | None = None) -> Array:
    """x rounded to so many decimals, ties to even."""
    if decimals == 0:
        return _native_round(x, out)
    x = as_array(x)
    scale = 10.0 ** abs(decimals)
    if decimals < 0:
        x = (_native_round(x / scale) * scale).astype(x.dtype, copy=False)
    elif x.dtype.kind in "fc":
        x = _native_round(x * scale) / scale
    return _core.positive(x, out)


around = round


def rint(x: Values, out: Array | None = None) -> Array:
    """The nearest integer, ties to even."""
    return _native_round(x, out)


def exp2(x: Values) -> Array:
    """2 to the power x."""
    return 2.0 ** as_array(x)


def deg2rad(x: Values) -> Array:
    """Degrees as radians."""
    return as_array(x) * (math.pi / 180)


def rad2deg(x: Values) -> Array:
    """Radians as degrees."""
    return as_array(x) * (180 / math.pi)


radians = deg2rad
degrees = rad2deg


def angle(z: Values) -> Array:
    """The argument of a complex number, in radians."""
    return _core.atan2(_core.imag(z), _core.real(z))


def fmin(x1: Values, x2: Values) -> Array:
    """The lesser, passing over a NaN."""
    return _native_where(_core.less_equal(x1, x2) | _core.isnan(x2), x1, x2)


def fmax(x1: Values, x2: Values) -> Array:
    """The greater, passing over a NaN."""
    return _native_where(_core.greater_equal(x1, x2) | _core.isnan(x2), x1, x2)


def nan_to_num(
    x: Values, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Array:
    """A copy with numbers in place of NaN and the infinities: by default 0 and the extremes."""
    x = as_array(x)
    if x.dtype.kind == "c":
        real, imag = (
            nan_to_num(part, nan=nan, posinf=posinf, neginf=neginf) for part in (x.real, x.imag)
        )
        return real + 1j * imag
    if x.dtype.kind != "f":
        return x.copy()
    x = _native_where(x == math.inf, finfo(x).max if posinf is None else posinf, x)
    x = _native_where(x == -math.inf, finfo(x).min if neginf is None else neginf, x)
    return _native_where(_core.isnan(x), nan, x)


def isclose(
    a: Values, b: Values, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    a = as_array(a)
    if isinstance(b, int | float | complex) and not hasattr(b, "dtype"):
        b = _core.asarray(b, result_type(a, b, 0.0), device=a.device)
    b = floating(beside(a, b))
    close: Array = (abs(a - b) <= atol + rtol * abs(b)) & _core.isfinite(b) | (a == b)
    return close | _core.isnan(a) & _core.isnan(b) if equal_nan else close


def allclose(
    a: Values, b: Values, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Waits, and says whether `isclose` holds throughout."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a: Values, b: Values, equal_nan: bool = False) -> bool:
    """Waits, and says whether the shapes and the elements are equal."""
    a, b = as_array(a), as_array(b)
    if a.shape != b.shape:
        return False
    return bool(((a == b) | _core.isnan(a) & _core.isnan(b) & equal_nan).all())
