"""The methods and attributes that `Array` has from NumPy, and its protocols for other libraries."""

import sys
from collections.abc import Collection, Iterator
from operator import attrgetter
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _core, _mirror
from ._core import Array
from ._operators import ARRAYS, METHODS_TOO, Version, with_scalars

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
# A lazy number passes for these in `isinstance`. NumPy's float64 is Python's float too.
_NUMBER_KINDS = {"float64": np.floating, "complex128": np.complexfloating, "bfloat16": np.floating}


def _attribute(name: str, unread: int = 0) -> property:
    def assign(x: Any, value: Any) -> None:
        setattr(x, name, value)

    title = f"numpy.ndarray.{name}"
    return property(
        _mirror.make(title, attrgetter(name), unread=unread),
        _mirror.make(title, assign, in_place=0) if name in ("flat", "imag", "real") else None,
        doc=getattr(np.ndarray, name).__doc__,
    )


class Flags:
    """NumPy's `flags` of an array."""

    _read = staticmethod(
        _mirror.make("flags", lambda x, key: x.flags[key] if key else repr(x.flags), unread=1)
    )

    def __init__(self, array: Array) -> None:
        vars(self)["_array"] = array

    def __getitem__(self, key: str) -> Any:
        return self._array.base is None if key in ("O", "OWNDATA") else self._read(self._array, key)

    def __setitem__(self, key: str, value: bool) -> None:
        if key not in ("W", "WRITEABLE"):
            raise KeyError(f"flags: only WRITEABLE can be set, not {key}")
        self._array.setflags(write=value)

    def __getattr__(self, name: str) -> Any:
        if not hasattr(np.empty(0).flags, name) or name.startswith("_"):
            raise AttributeError(name)
        return self[name.upper()]

    def __setattr__(self, name: str, value: bool) -> None:
        self[name.upper()] = value

    def __eq__(self, other: object) -> bool:
        return repr(self) == repr(other)

    def __repr__(self) -> str:
        return str(self._read(self._array, None))


class Methods:
    """To a type checker, the base class of `Array`."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
        def __iter__(self) -> Iterator[Any]: ...

    real, imag, strides = _attribute("real", 1), _attribute("imag", 1), _attribute("strides", 1)
    ctypes, data, flat = _attribute("ctypes"), _attribute("data"), _attribute("flat")

    @property
    def itemsize(self: Any) -> int:
        """The bytes of one element."""
        return int(self.dtype.itemsize)

    @property
    def nbytes(self: Any) -> int:
        """The bytes of the elements, packed."""
        return int(self.size * self.dtype.itemsize)

    @property
    def flags(self: Any) -> Flags:
        """What NumPy says of the layout. Only `writeable` can be set."""
        return Flags(self)

    def __reversed__(self: Any) -> Iterator[Any]:
        """Python's own would take an `IndexError` that has failed the array for its end."""
        return (self[i] for i in reversed(range(len(self))))

    def setflags(self: Any, write: bool | None = None) -> None:
        """Allows or refuses writes through this array, and through views that are made from now."""
        if write is not None:
            self._set_writable(bool(write))

    def resize(self: Any, *shape: Any, refcheck: bool = True) -> None:
        """Changes the shape and size in place. With a new size, older views keep the old memory."""
        values = self.numpy()
        values.resize(*shape, refcheck=False)
        if values.size == self.size:
            self.shape = values.shape
        elif self.base is not None or self.read_only:
            raise ValueError("resize: the array does not own its memory; resize a copy")
        else:
            self._become(_core.asarray(values, self.dtype, device=self.device))

    def to_device(self: Any, device: str, *, stream: None = None) -> Any:
        """The array on a device, as from `to`. The engine chooses the stream."""
        if stream is not None:
            raise ValueError(f"to_device: stream must be None, not {stream!r}")
        return self.to(device)

    def to_numpy(self: Any) -> Any:
        """A shared NumPy view. Without this method, Matplotlib reads element by element."""
        return np.asarray(self)

    def __conform__(self: Any, protocol: type) -> Any:
        """Has sqlite3 store a lazy number as it does NumPy's scalar, and not as its bytes."""
        if not self._is_number or getattr(protocol, "__module__", None) != "sqlite3":
            return None
        value = self.numpy()[()]
        return sys.modules["_sqlite3"].adapt(value, protocol, value)

    def __copy__(self: Any, memo: object = None) -> Any:
        return _core._converted(self)

    __deepcopy__ = __copy__

    def __contains__(self: Any, value: object) -> bool:
        if self._is_number:
            raise TypeError("in: a number has no elements")
        return bool(np.any(self == value))

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise ValueError(
                f"__array_namespace__: the versions are {API_VERSIONS}, not {api_version!r}"
            )
        return sys.modules["plait.array_api"]

    def __array_function__(
        self, function: Any, types: Collection[Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        """Has NumPy's functions hand their work to Plait, unless it has only numbers to give."""
        if function is np.atleast_1d:  # SciPy uses it as `asarray`, before a call into C.
            return function(*map(np.asanyarray, args))
        if hasattr(function, "__wrapped__") and {_core._Number, np.ndarray}.issuperset(types):
            keywords = {key: with_scalars(value) for key, value in kwargs.items()}
            return function.__wrapped__(*with_scalars(args), **keywords)
        if hasattr(function, "__wrapped__") and not _core._holds_array((args, *kwargs.values())):
            # The arrays are in a container that only NumPy looks into. It would ask again.
            return function.__wrapped__(*args, **kwargs)
        return _mirror.function(function)(*args, **kwargs)


def _torch_function(
    cls: type, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
) -> Any:
    """Without it, `tensor += x` would bind the name to a new array and leave the tensor alone."""
    torch = sys.modules["torch"]
    copies = []

    def convert(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(convert, value))
        if type(value) not in ARRAYS:
            return value
        # PyTorch has neither read-only tensors nor negative strides.
        if not value.read_only and min(value.strides, default=0) >= 0:
            return torch.from_dlpack(value)
        with torch.inference_mode(False):  # So that the tensor counts its writes.
            tensor = torch.from_dlpack(_core.copy(value))
        copies.append((value, tensor))
        return tensor

    result = function(*convert(args), **{key: convert(v) for key, v in (kwargs or {}).items()})
    for array, tensor in copies:
        if tensor._version:
            array[...] = tensor.detach()
    return result


def _fill(self: Array, value: Any) -> Any:
    if type(value) not in (bool, int, float):
        return NotImplemented
    self[...] = value
    return None


def _sort(self: Array, axis: int = -1) -> None:
    self[...] = _core.sort(self, axis)


def _transpose(self: Array, *axes: Any) -> Array:
    return _core.transpose(self, axes[0] if len(axes) == 1 else axes or None)


def _conjugate(self: Array) -> Any:
    return _core._map("conj", (self,)) if self.dtype.kind == "c" else self


def _reshape(self: Array, *shape: Any, copy: bool | None = None) -> Any:
    return (
        _core.reshape(self, shape[0] if len(shape) == 1 else shape, copy=copy)
        if shape
        else NotImplemented
    )


_VERSIONS = METHODS_TOO | {
    "conj": Version(_conjugate, "array"),
    "conjugate": Version(_conjugate, "array"),
    "copy": Version(_core.copy, "array"),
    "fill": Version(_fill, "array"),
    "flatten": Version(lambda self: _core.reshape(_core.copy(self), -1), "array"),
    "reshape": Version(_reshape, "array"),
    "sort": Version(_sort, "array"),
    "transpose": Version(_transpose, "array"),
}
_OF_NUMBERS = "__ceil__ __floor__ __round__ __trunc__ as_integer_ratio bit_count hex is_integer"


def _class(x: Array) -> type:
    if not x._is_number:
        return Array
    kind: type = _NUMBER_KINDS.get(str(x.dtype)) or x.dtype.type
    return kind


class _UnlessNumber:
    """A method that a lazy number lacks, as NumPy's scalars do."""

    def __init__(self, name: str) -> None:
        self._method = vars(Array)[name]

    def __get__(self, x: Array | None, owner: type | None = None) -> Any:
        if x is not None and x._is_number:
            raise AttributeError(f"a number has no {self._method.__name__}")
        return self._method.__get__(x, owner)


def _unbound(name: str) -> Any:
    """For a call such as `ndarray.copy(x)`."""

    def method(x: Any, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(Array if type(x) in ARRAYS else np.ndarray, name)(x, *args, **kwargs)

    return method


def install() -> None:
    for name, member in vars(Methods).items():
        if callable(member) or isinstance(member, property):
            setattr(Array, name, member)
    missing = (name for name in dir(np.ndarray) if name[0] != "_" and not hasattr(Array, name))
    for name in {*missing, *_VERSIONS, *_OF_NUMBERS.split()}:
        setattr(Array, name, _mirror.method(name, _VERSIONS.get(name)))
    for name in "denominator", "numerator":  # Of a lazy integer.
        setattr(Array, name, property(_mirror.make(name, attrgetter(name), unread=1)))
    for name, member in vars(np.ndarray).items():
        if name[0] != "_" and callable(member):
            setattr(_mirror.ndarray, name, _unbound(name))
    Array.__array_priority__ = 0.0  # type: ignore[attr-defined]
    Array.__torch_function__ = classmethod(_torch_function)  # type: ignore[attr-defined]
    _core._add_to_type(Array, "__class__", property(_class))
    for name in "__iter__", "__len__":
        _core._add_to_type(Array, name, _UnlessNumber(name))
    # Only a number has a hash, and the type's slot still gives that.
    _core._add_to_type(Array, "__hash__", None)
