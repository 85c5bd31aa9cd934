"""Which of NumPy's functions Plait has versions of, and when those give what NumPy's would.

A version that returns `NotImplemented`, or does not take an argument, leaves the call to NumPy.
"""

import math
from collections.abc import Callable
from functools import reduce, wraps
from typing import Any, Literal, NamedTuple

import numpy as np

from . import _core
from ._core import Array, DType

# For `type(x) in ARRAYS`, which is quicker than an `isinstance` that fails.
ARRAYS = Array, _core._Number


class Version(NamedTuple):
    """With the role "any", it is always tried. With "array", its first argument must be an array
    other than a number. With "computes", that may be a number too, a result without axes is one,
    and NumPy gets the call if `errstate` watches for errors. The two products need no function."""

    function: Callable[..., Any] | None
    role: Literal["any", "array", "computes", "matmul", "dot"]


def _is_bfloat16(dtype: Any) -> bool:
    return isinstance(dtype, DType | str) and dtype == "bfloat16"


def _is_beyond_numpy(x: Array) -> bool:
    return x.device != "cpu" or _is_bfloat16(x.dtype)


def with_scalars(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(with_scalars, value))
    return value.numpy()[()] if type(value) in ARRAYS and value._is_number else value


def _is_window(a: Any) -> bool:
    """Whether it is a mapped file or a field of records, whose writes are meant to arrive there."""
    if not isinstance(a, np.ndarray) or not a.flags.writeable:
        return False
    return type(a) is np.memmap or (
        type(a) is np.ndarray and isinstance(a.base, np.ndarray) and bool(a.base.dtype.names)
    )


def _asarray(a: Any, dtype: Any = None, *, device: Any = None, copy: Any = None) -> Any:
    if not copy and type(a) not in ARRAYS and _is_window(a):
        stays = device in (None, "cpu") and not _is_bfloat16(dtype)
        if stays and (dtype is None or a.dtype == dtype):
            try:
                return _core._asarray(a, copy=False)
            except BufferError:  # Only NumPy can describe this layout.
                return NotImplemented
    try:
        return _core._asarray(a, dtype, device, copy)
    except ValueError:  # Beside text, NumPy takes a lazy number for a sequence.
        if type(a) in ARRAYS or not _core._holds_array(a):
            raise
    return _core._asarray(with_scalars(a), dtype, device=device, copy=copy)


def _array(
    object: Any, dtype: Any = None, *, copy: Any = True, ndmin: int = 0, device: Any = None
) -> Any:
    x = _asarray(object, dtype, device=device, copy=copy)
    return x if not ndmin or x is NotImplemented else x.reshape((1,) * (ndmin - x.ndim) + x.shape)


def _ascontiguousarray(a: Array, dtype: Any = None) -> Any:
    x = _core.asarray(a, dtype)
    return (x if x._is_contiguous else _core.copy(x)) if x.ndim else NotImplemented


def _astype(x: Any, /, dtype: Any, *, copy: bool = True, device: Any = None) -> Any:
    if type(x) not in ARRAYS or dtype is None:
        return NotImplemented
    if not copy and not x._is_number:
        return _core.asarray(x, dtype, device=device)
    result = _core._converted(x, dtype)
    return result if device is None else result.to(device)


def _arange(
    start: Any, /, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> Any:
    plain = {type(start), type(step), int if stop is None else type(stop)} <= {int, float}
    if (plain and step and dtype is None) or device not in (None, "cpu") or _is_bfloat16(dtype):
        return _core.arange(start, stop, step, dtype, device=device)
    return NotImplemented


def _linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: Any = None,
    device: Any = None,
) -> Any:
    if device in (None, "cpu") and not _is_bfloat16(dtype):
        plain = {type(start), type(stop)} <= {int, float} and dtype is None and num > 1
        if not (plain and 0 < abs(stop - start) / num < math.inf):
            return NotImplemented
    return _core.linspace(start, stop, num, dtype=dtype, device=device, endpoint=endpoint)


def _ravel(a: Array) -> Array:
    return _core.reshape(a if type(a) is Array and a._is_contiguous else _core.copy(a), -1)


def _flip(m: Array, axis: Any = None) -> Any:
    return _core.flip(m, axis) if m.ndim else NotImplemented


def _broadcast_to(array: Array, shape: Any) -> Array:
    return _core.broadcast_to(array, shape)._read_only_view()


def _joined(join: Callable[..., Array]) -> Callable[..., Any]:
    def version(arrays: Any, axis: Any = 0) -> Any:
        return join(arrays, axis) if _core._join_as_in_numpy(arrays) else NotImplemented

    return version


def _hstack(tup: Any) -> Any:
    if not _core._join_as_in_numpy(tup) or not all(x.ndim for x in tup):
        return NotImplemented
    return _core.concat(tup, 0 if tup[0].ndim == 1 else 1)


def _vstack(tup: Any) -> Any:
    if not _core._join_as_in_numpy(tup) or not all(x.ndim for x in tup):
        return NotImplemented
    return _core.concat([x[None] if x.ndim == 1 else x for x in tup], 0)


def _outer(name: str) -> Callable[..., Any]:
    """Of two vectors, it is an elementwise operator, and so it fuses."""

    def version(a: Any, b: Any, /) -> Any:
        vectors = type(a) is Array and type(b) is Array and a.ndim == b.ndim == 1
        return _core._map(name, (a[:, None], b)) if vectors else NotImplemented

    return version


def _roll(a: Array, shift: Any, axis: Any = None) -> Any:
    axis = 0 if axis is None and a.ndim == 1 else axis
    shifts, axes = (x if type(x) is tuple else (x,) for x in (shift, axis))
    plain = all(type(x) is int for x in shifts + axes) and len(shifts) == len(axes) > 0
    if not plain or type(a) is not Array or not a._is_row_major or not a.size:
        return NotImplemented
    if not all(-a.ndim <= along < a.ndim for along in axes):
        return NotImplemented
    moves = [(each, along) for each, along in zip(shifts, axes, strict=True) if each]
    for each, along in moves:
        a = _core._rolled(a, each, along)
    return a if moves else _core.copy(a)


def _take(a: Array, indices: Any, axis: Any = None) -> Any:
    if _is_beyond_numpy(a):
        return _core.take(a, indices, axis)
    if type(indices) is not Array or indices.dtype.kind not in "iu" or not indices.ndim:
        return NotImplemented
    if axis is None:
        return _core._take(_core.reshape(a, -1), indices, 0)
    return _core._take(a, indices, range(a.ndim)[axis])


def _where(condition: Any, x1: Any = None, x2: Any = None, out: Any = None) -> Any:
    return (
        NotImplemented
        if x1 is None or x2 is None
        else _core._map("where", (condition, x1, x2), out)
    )


def _clip(
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    out: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if low is None:
        return _core._map(*(("positive", (a,)) if high is None else ("minimum", (a, high))), out)
    if high is None:
        return _core._map("maximum", (a, low), out)
    return _core._map("clip", (a, low, high), out)


def _round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    fits = out is None or np.shape(out) == np.shape(a)
    return _core._map("round", (a,), out) if fits and not decimals else NotImplemented


def _fabs(x: Array) -> Any:
    return _core._map("abs", (x,)) if type(x) in ARRAYS and x.dtype.kind == "f" else NotImplemented


def _diff(a: Array, n: Any = 1, axis: Any = -1) -> Any:
    plain = type(a) is Array and type(n) is int and n == 1 and type(axis) is int
    if not plain or a.dtype.kind == "b":
        return NotImplemented
    before = (slice(None),) * range(a.ndim)[axis]
    return _core._map("subtract", (a[(*before, slice(1, None))], a[(*before, slice(-1))]))


def _norm(x: Array, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """The lengths of rows. That of a whole array is NumPy's, and so its scalar."""
    plain = type(x) is Array and ord is None and type(axis) is int and x.ndim > 1
    if not plain or not x._is_row_major or x.dtype.kind != "f" or x.dtype.itemsize < 4:
        return NotImplemented
    return _core._map("sqrt", (_core.sum(x * x, axis, keepdims=keepdims),))


def _spread(function: Callable[..., Array]) -> Callable[..., Any]:
    def version(
        a: Array, axis: Any = None, *, ddof: Any = 0, correction: Any = 0, keepdims: bool = False
    ) -> Any:
        result = function(a, axis, ddof=ddof, correction=correction, keepdims=keepdims)
        # NumPy divides by 0 where there are too few elements.
        return result if math.prod(a.shape) > (ddof + correction) * result.size else NotImplemented

    return version


def _of_row_major(function: Callable[..., Any]) -> Callable[..., Any]:
    """For a function whose result is row-major, where NumPy's follows the order of the input."""

    @wraps(function, assigned=(), updated=())
    def version(a: Any, *args: Any, **kwargs: Any) -> Any:
        differs = type(a) is Array and not a._is_row_major and not _is_beyond_numpy(a)
        return NotImplemented if differs else function(a, *args, **kwargs)

    return version


def _running(function: Callable[..., Array]) -> Callable[..., Any]:
    along_axis = _of_row_major(function)

    def version(a: Array, axis: Any = None, *, dtype: Any = None) -> Any:
        return along_axis(_core.reshape(a, -1) if axis is None else a, axis, dtype=dtype)

    return version


def _of_reals(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy starts a product with 1, which changes a complex number with an infinite part."""

    @wraps(function, assigned=(), updated=())
    def version(a: Any, *args: Any, **kwargs: Any) -> Any:
        is_complex = type(a) in ARRAYS and a.dtype.kind == "c"
        return NotImplemented if is_complex else function(a, *args, **kwargs)

    return version


def _ordering(function: Callable[..., Array]) -> Callable[..., Any]:
    def version(
        a: Any, axis: Any = -1, kind: Any = None, *, descending: bool = False, stable: Any = None
    ) -> Any:
        plain = type(a) in (Array, np.ndarray, list, tuple) and kind in (None, "stable")
        return function(a, axis, descending=descending) if plain else NotImplemented

    return version


def _sort(a: Any, axis: Any, descending: bool) -> Array:
    """The result has its axes in memory in the order that those of `a` have, as NumPy's does."""
    result = _core.sort(a, axis, descending=descending)
    if type(a) is not Array or a._is_row_major or a.shape != result.shape:
        return result
    ordered = _core.empty_like(a)
    ordered[...] = result
    return ordered


def _result_type(*arrays_and_dtypes: Any) -> Any:
    given = [x.dtype if type(x) in ARRAYS else x for x in arrays_and_dtypes]
    if not any(map(_is_bfloat16, given)):
        return np.result_type(*given)
    models = (x if type(x) in (bool, int, float, complex) else _core.empty(0, x) for x in given)
    return reduce(
        lambda a, b: _core._map("where", (True, a, b)), models, _core.empty(0, "bool")
    ).dtype


class _BFloat16Info(NamedTuple):
    bits: int = 16
    eps: float = 2.0**-7
    max: float = (2 - 2.0**-7) * 2.0**127
    min: float = -(2 - 2.0**-7) * 2.0**127
    smallest_normal: float = 2.0**-126
    tiny: float = 2.0**-126
    dtype: DType = DType("bfloat16")


def _finfo(dtype: Any) -> Any:
    dtype = dtype.dtype if type(dtype) in ARRAYS else dtype
    return _BFloat16Info() if _is_bfloat16(dtype) else np.finfo(dtype)


def _native(role: Literal["any", "array", "computes"], names: str) -> dict[str, Version]:
    return {name: Version(getattr(_core, name), role) for name in names.split()}


REDUCTIONS = _native("computes", "sum mean min max argmin argmax any all") | {
    "prod": Version(_of_reals(_core.prod), "computes"),
    "var": Version(_spread(_core.var), "computes"),
    "std": Version(_spread(_core.std), "computes"),
    "cumsum": Version(_running(_core.cumulative_sum), "computes"),
    "cumprod": Version(_running(_core.cumulative_prod), "computes"),
}
# A method and the function of its name take the same arguments.
METHODS_TOO = REDUCTIONS | {
    **_native("array", "swapaxes squeeze"),
    "argsort": Version(_ordering(_core.argsort), "any"),
    "astype": Version(_astype, "any"),
    "clip": Version(_clip, "any"),
    "dot": Version(None, "dot"),
    "ravel": Version(_ravel, "array"),
    "round": Version(_round, "any"),
    "take": Version(_take, "array"),
}
FUNCTIONS = METHODS_TOO | {
    **_native("any", "empty zeros ones full eye"),
    **_native("array", "empty_like zeros_like ones_like full_like"),
    **_native("array", "reshape transpose matrix_transpose expand_dims"),
    "cumulative_prod": Version(_of_row_major(_core.cumulative_prod), "computes"),
    "cumulative_sum": Version(_of_row_major(_core.cumulative_sum), "computes"),
    "amax": REDUCTIONS["max"],
    "amin": REDUCTIONS["min"],
    "arange": Version(_arange, "any"),
    "around": Version(_round, "any"),
    "array": Version(_array, "any"),
    "asarray": Version(_asarray, "any"),
    "asanyarray": Version(_core.asarray, "array"),
    "ascontiguousarray": Version(_ascontiguousarray, "array"),
    "broadcast_to": Version(_broadcast_to, "array"),
    "concatenate": Version(_joined(_core.concat), "any"),
    "copy": Version(lambda a: _core.asarray(a, copy=True), "array"),
    "diff": Version(_diff, "computes"),
    "fabs": Version(_fabs, "computes"),
    "finfo": Version(_finfo, "any"),
    "flip": Version(_flip, "array"),
    "hstack": Version(_hstack, "any"),
    "linspace": Version(_linspace, "any"),
    "matmul": Version(None, "matmul"),
    "outer": Version(_outer("multiply"), "any"),
    "result_type": Version(_result_type, "any"),
    "roll": Version(_roll, "array"),
    "sort": Version(_ordering(_sort), "any"),
    "stack": Version(_joined(_core.stack), "any"),
    "vstack": Version(_vstack, "any"),
    "where": Version(_where, "any"),
}
VERSIONS = {getattr(np, name): version for name, version in FUNCTIONS.items()}
VERSIONS[np.linalg.norm] = Version(_norm, "computes")
# From NumPy's ufuncs to the names of the elementwise operators.
ELEMENTWISE: dict[Any, str] = {
    ufunc: name
    for name in _core._ELEMENTWISE
    if isinstance(ufunc := getattr(np, "rint" if name == "round" else name, None), np.ufunc)
}
VERSIONS |= {
    ufunc.outer: Version(_outer(name), "any")
    for ufunc, name in ELEMENTWISE.items()
    if ufunc.nin == 2
}
# With three inputs, these are operators too.
OPERATORS = ELEMENTWISE | {np.clip: "clip", np.where: "where"}
