"""The Array API's namespace, which `x.__array_namespace__()` gives.

It has all of Plait's names. They follow the standard where that differs from NumPy, and a result
without axes is an ordinary array.
"""

import builtins
import importlib
from collections.abc import Callable
from functools import wraps
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from . import _core
from ._core import Array
from ._methods import API_VERSIONS
from ._operators import ARRAYS

plait: Any = importlib.import_module("plait")  # Its names are made at their first use.
__array_api_version__ = API_VERSIONS[-1]
_DTYPES = {np.dtype(code).name: np.dtype(code) for code in "?bhilBHILfdFD"}


def _as_result(x: Array) -> Array:
    return x if x.ndim else x._standard_copy()


def _as_arrays(result: Any, args: tuple[Any, ...]) -> Any:
    if type(result) in ARRAYS:
        return _as_result(result) if result._is_number else result
    if isinstance(result, np.number | np.bool):
        device = next((x.device for x in args if type(x) in ARRAYS), None)
        return _as_result(_core.asarray(result, device=device))
    if isinstance(result, tuple):
        return getattr(result, "_make", tuple)(_as_arrays(part, args) for part in result)
    return result


def _standard(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        return _as_arrays(function(*args, **kwargs), args)

    return call


def _serve(namespace: dict[str, Any], source: ModuleType) -> None:
    def resolve(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(source, name)
        is_function = callable(value) and not isinstance(value, type | _core.DType)
        return namespace.setdefault(name, _standard(value) if is_function else value)

    namespace["__getattr__"] = resolve


def _extension(name: str, *functions: Callable[..., Any]) -> ModuleType:
    module = ModuleType(f"{__name__}.{name}")
    vars(module).update({f.__name__.lstrip("_"): _standard(f) for f in functions})
    _serve(vars(module), getattr(plait, name))
    return module


def finfo(type: Any, /) -> Any:
    """The limits of a floating-point dtype, as Python's numbers."""
    info = plait.finfo(type)
    limits = {n: float(getattr(info, n)) for n in ("eps", "max", "min", "smallest_normal", "tiny")}
    return SimpleNamespace(bits=info.bits, dtype=info.dtype, **limits)


def iinfo(type: Any, /) -> Any:
    """The limits of an integer dtype."""
    return np.iinfo(type.dtype if isinstance(type, Array | np.generic) else type)


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether a dtype is another, of a kind such as "integral", or any of a tuple of those."""
    if isinstance(kind, tuple):
        return builtins.any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return builtins.bool(dtype == kind)
    return np.isdtype(np.dtype("float16" if dtype == "bfloat16" else dtype), kind)


def var(
    x: Any, /, *, axis: Any = None, correction: float = 0, keepdims: bool = False, ddof: float = 0
) -> Array:
    """The variance, or NaN of too few elements."""
    return _as_result(_core.var(x, axis, correction=correction, ddof=ddof, keepdims=keepdims))


def std(
    x: Any, /, *, axis: Any = None, correction: float = 0, keepdims: bool = False, ddof: float = 0
) -> Array:
    """The square root of `var`."""
    return _as_result(_core.std(x, axis, correction=correction, ddof=ddof, keepdims=keepdims))


@_standard
def clip(x: Any, /, min: Any = None, max: Any = None, out: Any = None) -> Any:
    """x, kept within the bounds that are given."""
    return plait.clip(x, min, max, out)


@_standard
def count_nonzero(x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Any:
    """The number of true elements. Before 2.3, NumPy's gives a Python integer."""
    return plait.sum(plait.asarray(x, "bool"), axis, keepdims=keepdims)


def unique_values(x: Any, /) -> Any:
    """The distinct elements. scikit-learn counts on their order, which NumPy's has none of."""
    return plait.unique(x, equal_nan=False)


def _ordering(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: Any, /, axis: int = -1, *, descending: bool = False, stable: bool = True) -> Any:
        # NumPy orders complex numbers, but knows no `descending`.
        return function(x, axis, descending=True) if descending else function(x, axis, stable=True)

    return call


def _with_special_cases(name: str) -> Callable[[Any], Any]:
    """NumPy lacks the standard's special cases for complex numbers, and digits near 0."""
    return lambda x, /: _as_result(_core._apply(name, x))


sort, argsort = _ordering(plait.sort), _ordering(plait.argsort)
expm1, log1p, tanh = map(_with_special_cases, ("expm1", "log1p", "tanh"))


def _eig(x: Any, /) -> Any:
    result = plait.linalg.eig(x)
    return result._make(part.astype(plait.result_type(part, 1j)) for part in result)


def _eigvals(x: Any, /) -> Any:
    values = plait.linalg.eigvals(x)
    return values.astype(plait.result_type(values, 1j))


def _pinv(x: Any, /, *, rtol: Any = None) -> Any:
    return plait.linalg.pinv(x, rtol=rtol)


def _fftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: Any = None) -> Any:
    return _core.asarray(plait.fft.fftfreq(n, d), dtype, device=device)


def _rfftfreq(n: int, /, *, d: float = 1.0, dtype: Any = None, device: Any = None) -> Any:
    return _core.asarray(plait.fft.rfftfreq(n, d), dtype, device=device)


class __array_namespace_info__:  # noqa: N801
    """The standard's inspection namespace. Every device has the same dtypes."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> tuple[str, ...]:
        return ("cpu", *(f"cuda:{i}" for i in range(_core.cuda_device_count())))

    def default_dtypes(self, *, device: str | None = None) -> dict[str, Any]:
        return dict(np.__array_namespace_info__().default_dtypes())

    def dtypes(self, *, device: str | None = None, kind: Any = None) -> dict[str, Any]:
        return {name: each for name, each in _DTYPES.items() if kind is None or isdtype(each, kind)}


linalg = _extension("linalg", _eig, _eigvals, _pinv)
fft = _extension("fft", _fftfreq, _rfftfreq)
globals().update(_DTYPES, float16=np.dtype("float16"))
_serve(globals(), plait)
