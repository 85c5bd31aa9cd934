"""The methods of `Array` that are written in Python."""

import builtins
import sys
from collections.abc import Collection
from types import ModuleType
from typing import Any

import numpy as np

from . import _core, _elementwise, _products, _searching, _sequences, _shapes
from ._arguments import DTypeLike, Values
from ._core import Array, DType

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")

# These NumPy functions would hand their work to a method that `Array` did not have in 0.1.0, and so
# stop giving NumPy arrays.
_GIVE_NUMPY_ARRAYS = frozenset(
    [
        "argsort",
        "around",
        "clip",
        "cumprod",
        "cumsum",
        "imag",
        "moveaxis",
        "nonzero",
        "real",
        "repeat",
        "rollaxis",
        "round",
        "squeeze",
        "std",
        "take",
        "transpose",
        "var",
    ]
)
_NUMPYS_OWN = np.ndarray.__array_function__


def _as_numpy(value: Any) -> Any:
    return value.numpy() if isinstance(value, Array) else value


class Methods:
    """To a type checker, the base class of `Array`."""

    @property
    def itemsize(self: Any) -> int:
        """The bytes of one element."""
        return int(self.dtype.itemsize)

    @property
    def nbytes(self: Any) -> int:
        """The bytes of the elements, packed."""
        return int(self.size * self.dtype.itemsize)

    @property
    def real(self: Any) -> Array:
        """The array itself, or a read-only copy of the real parts of a complex one."""
        x: Array = self
        return _core.real(x)._as_read_only() if x.dtype.kind == "c" else x

    @property
    def imag(self: Any) -> Array:
        """A read-only copy of the imaginary parts."""
        return _core.imag(self)._as_read_only()

    def conj(self: Any) -> Array:
        """As plait.conj."""
        return _core.conj(self)

    conjugate = conj

    def ravel(self: Any) -> Array:
        """As plait.ravel."""
        return _shapes.ravel(self)

    def flatten(self: Any) -> Array:
        """A copy on one axis."""
        return _core.copy(self).reshape(-1)

    def transpose(self: Any, *axes: Any) -> Array:
        """As plait.transpose. The axes may be given one by one."""
        return _core.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def diagonal(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        """As plait.diagonal."""
        return _shapes.diagonal(self, offset, axis1, axis2)

    def trace(self: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
        """The sum of a diagonal."""
        return _shapes.diagonal(self, offset, axis1, axis2).sum(-1)

    def repeat(self: Any, repeats: Values, axis: int | None = None) -> Array:
        """As plait.repeat."""
        return _shapes.repeat(self, repeats, axis)

    def dot(self: Any, other: Values) -> Array:
        """As plait.dot."""
        return _products.dot(self, other)

    def cumsum(self: Any, axis: int | None = None, dtype: DTypeLike = None) -> Array:
        """As plait.cumsum."""
        return _sequences.cumsum(self, axis, dtype)

    def cumprod(self: Any, axis: int | None = None, dtype: DTypeLike = None) -> Array:
        """As plait.cumprod."""
        return _sequences.cumprod(self, axis, dtype)

    def clip(self: Any, min: Any = None, max: Any = None) -> Array:
        """As plait.clip."""
        return _core.clip(self, min, max)

    def round(self: Any, decimals: int = 0) -> Array:
        """As plait.round."""
        return _elementwise.round(self, decimals)

    def __round__(self: Any, decimals: int | None = None) -> Any:
        """Waits, and rounds the only element as a Python number."""
        return builtins.round(self.item(), decimals)

    def nonzero(self: Any) -> tuple[Array, ...]:
        """As plait.nonzero."""
        return _searching.nonzero(self)

    def argsort(self: Any, axis: int = -1) -> Array:
        """As plait.argsort."""
        return _core.argsort(self, axis)

    def sort(self: Any, axis: int = -1) -> None:
        """Sorts in place."""
        self[...] = _core.sort(self, axis)

    def fill(self: Any, value: complex) -> None:
        """Sets every element."""
        self[...] = value

    def tobytes(self: Any) -> bytes:
        """Waits, and returns the elements in row-major order. bfloat16 becomes float32."""
        return bytes(self.numpy().tobytes())

    def to_device(self: Any, device: str, *, stream: None = None) -> Array:
        """As `to`. The engine chooses the stream."""
        if stream is not None:
            raise ValueError(f"to_device: stream must be None, not {stream!r}")
        x: Array = self
        return x.to(device)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(
                f"__array_namespace__: the versions are {API_VERSIONS}, not {api_version!r}"
            )
        return sys.modules["plait"]

    def __array_function__(
        self, function: Any, types: Collection[Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """Has NumPy's functions do what they would without this protocol."""
        if not all(kind is Array or kind.__array_function__ is _NUMPYS_OWN for kind in types):
            return NotImplemented
        if not hasattr(function, "_implementation"):  # It makes an array, `like` this one.
            return _core.asarray(function(*args, **kwargs))
        if function.__name__ in _GIVE_NUMPY_ARRAYS:
            args = (*map(_as_numpy, args[:1]), *args[1:])
            kwargs = {k: _as_numpy(v) if k in ("a", "val", "x") else v for k, v in kwargs.items()}
        return function._implementation(*args, **kwargs)


def _numpy_class(dtype: DType) -> type:
    return DType if dtype.name == "bfloat16" else type(np.dtype(dtype.name))


def _numpy_attribute(dtype: DType, name: str) -> Any:
    if name.startswith("_") or dtype.name == "bfloat16":
        raise AttributeError(f"{dtype!r} has no attribute {name!r}")
    return getattr(np.dtype(dtype.name), name)


def install() -> None:
    # xarray and Dask test for NumPy's dtypes with `isinstance`, and then use their attributes.
    _core._add_to_type(DType, "__class__", property(_numpy_class))
    DType.__getattr__ = _numpy_attribute  # type: ignore[attr-defined]
    for name, method in vars(Methods).items():
        if callable(method) or isinstance(method, property):
            setattr(Array, name, method)
