"""Questions about dtypes, and about what the namespace offers."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from . import _core
from ._arguments import DTypeLike
from ._core import Array, DType

__all__ = ["can_cast", "finfo", "iinfo", "isdtype", "result_type"]

_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}
_STANDARD_DTYPES = (
    "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float32 float64 complex64 complex128"
)
Kind = DType | str | tuple[DType | str, ...]


@dataclass(frozen=True)
class FloatInfo:
    """The limits of a floating-point dtype, or of the parts of a complex one."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's name for `smallest_normal`."""
        return self.smallest_normal


@dataclass(frozen=True)
class IntInfo:
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: DType


def _dtype_of(x: Any) -> DType:
    return DType(x.dtype if isinstance(x, Array | np.ndarray | np.generic) else x)


def finfo(type: Array | DTypeLike, /) -> FloatInfo:
    """The limits of a floating-point dtype."""
    dtype = _dtype_of(type)
    if dtype == "bfloat16":
        most = (2 - 2.0**-7) * 2.0**127
        return FloatInfo(16, 2.0**-7, most, -most, 2.0**-126, dtype)
    info = np.finfo(dtype.name)
    limits = info.eps, info.max, info.min, info.smallest_normal
    eps, most, least, normal = map(float, limits)
    return FloatInfo(info.bits, eps, most, least, normal, DType(info.dtype))


def iinfo(type: Array | DTypeLike, /) -> IntInfo:
    """The limits of an integer dtype."""
    dtype = _dtype_of(type)
    if dtype.kind not in "iu":
        raise ValueError(f"iinfo: expected an integer dtype, not {dtype}")
    info = np.iinfo(dtype.name)
    return IntInfo(info.bits, info.max, info.min, dtype)


def result_type(*arrays_and_dtypes: Array | DTypeLike | complex) -> DType:
    """The dtype that these arrays, dtypes and Python numbers promote to."""
    given: tuple[Any, ...] = arrays_and_dtypes
    numbers = [x for x in given if type(x) in (bool, int, float, complex)]
    typed = [_dtype_of(x) for x in given if type(x) not in (bool, int, float, complex)]
    dtype = reduce(_core._promote, typed, DType("bool"))
    for number in numbers:
        dtype = _core.where(True, _core.empty(0, dtype), type(number)()).dtype
    return dtype


def can_cast(from_: Array | DTypeLike, to: DTypeLike, /) -> bool:
    """Whether promotion leads from one dtype to the other."""
    return _core._promote(_dtype_of(from_), to) == to


def isdtype(dtype: DTypeLike, kind: Kind) -> bool:
    """Whether a dtype is another, of a kind such as "integral", or any of a tuple of those."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return _dtype_of(dtype) == _dtype_of(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: the kinds are {', '.join(map(repr, _KINDS))}, not {kind!r}")
    return _dtype_of(dtype).kind in _KINDS[kind]


class NamespaceInfo:
    """The standard's inspection namespace. Every device has the same dtypes."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> str:
        return "cpu"

    def devices(self) -> tuple[str, ...]:
        return ("cpu", *(f"cuda:{i}" for i in range(_core.cuda_device_count())))

    def default_dtypes(self, *, device: str | None = None) -> dict[str, DType]:
        return {
            "real floating": DType("float64"),
            "complex floating": DType("complex128"),
            "integral": DType("int64"),
            "indexing": DType("int64"),
        }

    def dtypes(self, *, device: str | None = None, kind: Kind | None = None) -> dict[str, DType]:
        names = _STANDARD_DTYPES.split()
        return {name: DType(name) for name in names if kind is None or isdtype(name, kind)}
