"""Contexts, and the array class."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from numpy.typing import NDArray as NumpyArray

import plait

from ._reshape import decoded


@dataclass(frozen=True)
class Context:
    """Where an array lives. All CPU contexts share the same memory and threads."""

    device_type: str
    device_id: int = 0

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"


def cpu(device_id: int = 0) -> Context:
    """A CPU context."""
    return Context("cpu", device_id)


def gpu(device_id: int = 0) -> Context:
    """A CUDA device's context. Putting an array on one that is not there is an error."""
    return Context("gpu", device_id)


def device_of(ctx: Context | None) -> str:
    return "cpu" if ctx is None or ctx.device_type == "cpu" else f"cuda:{ctx.device_id}"


def _context_of(array: plait.Array) -> Context:
    return _CPU if array.device == "cpu" else gpu(int(array.device.removeprefix("cuda:")))


_CPU = cpu()


def unwrap(value: Any) -> Any:
    return value._array if isinstance(value, NDArray) else value


def _index(key: Any) -> Any:
    """MXNet's index arrays are mostly float32."""
    if isinstance(key, tuple):
        return tuple(map(_index, key))
    if isinstance(key, NDArray | np.ndarray) and np.dtype(key.dtype).kind == "f":
        return unwrap(key).astype("int64")
    return unwrap(key)


def _operator(
    function: Callable[[Any, Any], plait.Array], reflected: bool = False
) -> Callable[[NDArray, Any], NDArray]:
    """MXNet converts a number to the array's dtype, and every result too."""

    def method(self: NDArray, other: Any) -> NDArray:
        if not isinstance(other, NDArray | int | float | np.number | np.bool_):
            return NotImplemented  # type: ignore[no-any-return]
        dtype = self._array.dtype
        if isinstance(other, NDArray):
            other = other._array
        else:
            other = float(other) if "float" in dtype.name else int(other)
        result = function(other, self._array) if reflected else function(self._array, other)
        return NDArray(result.astype(dtype, copy=False), self.context)

    return method


def _equality(function: Callable[[Any, Any], plait.Array]) -> Callable[[NDArray, Any], NDArray]:
    """Python would answer `NotImplemented` by comparing identities, without an error."""
    method = _operator(function)

    def compare(self: NDArray, other: Any) -> NDArray:
        result = method(self, other)
        numeric = isinstance(other, Number | Sequence | np.ndarray)
        if result is NotImplemented and numeric and not isinstance(other, str | bytes):
            raise TypeError(
                f"{function.__name__}: expected an NDArray or a real number, not "
                f"{type(other).__name__}; convert it with nd.array"
            )
        return result

    return compare


def _divide(a: Any, b: Any) -> plait.Array:
    """Integers divide exactly, towards zero."""
    if any("float" in x.dtype.name for x in (a, b) if isinstance(x, plait.Array)):
        return plait.asarray(plait.divide(a, b))
    rounded_down: plait.Array = (plait.remainder(a, b) != 0) & ((a < 0) != (b < 0))
    return plait.asarray(plait.floor_divide(a, b) + rounded_down)


def _in_place(method: Callable[[NDArray, Any], NDArray]) -> Callable[[NDArray, Any], NDArray]:
    def update(self: NDArray, other: Any) -> NDArray:
        result = method(self, other)
        if result is not NotImplemented:
            self._array[...] = result._array
            result = self
        return result

    return update


class NDArray:
    """A `plait.Array` with MXNet's manners. It has at least one axis."""

    __slots__ = ("_array", "context")
    __array_priority__ = 1000.0

    def __init__(self, array: plait.Array, ctx: Context | None = None) -> None:
        self._array = array if array.ndim else plait.asarray(array).reshape(1)
        self.context = ctx or _context_of(array)

    @property
    def ctx(self) -> Context:
        return self.context

    @property
    def shape(self) -> tuple[int, ...]:
        return self._array.shape

    @property
    def ndim(self) -> int:
        return self._array.ndim

    @property
    def size(self) -> int:
        return self._array.size

    @property
    def dtype(self) -> type[np.generic]:
        return np.dtype(str(self._array.dtype)).type

    @property
    def T(self) -> NDArray:  # noqa: N802
        return NDArray(self._array.T.copy(), self.context)

    def asnumpy(self) -> NumpyArray[Any]:
        """Waits, and returns a copy."""
        return self._array.numpy()

    def asscalar(self) -> Any:
        """Waits, and returns the only element."""
        return self.dtype(self._array.item())

    def wait_to_read(self) -> None:
        """Waits for pending work on the array, and raises its failure."""
        plait.wait(self._array)

    def as_in_context(self, context: Context) -> NDArray:
        """The array itself if it is there, and otherwise a copy."""
        if context == self.context:
            return self
        return NDArray(plait.asarray(self._array, device=device_of(context), copy=True), context)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> NDArray:
        """The values in another dtype."""
        return NDArray(self._array.astype(dtype, copy=copy), self.context)

    def copy(self) -> NDArray:
        """A copy."""
        return NDArray(self._array.copy(), self.context)

    def swapaxes(self, dim1: int = 0, dim2: int = 0) -> NDArray:
        """A copy with two axes swapped."""
        return NDArray(self._array.swapaxes(dim1, dim2).copy(), self.context)

    def reshape(
        self, *codes: Any, shape: Sequence[int] | None = None, reverse: bool = False
    ) -> NDArray:
        """The same elements in another shape, with MXNet's codes from 0 to -4."""
        if shape is None:
            shape = codes[0] if len(codes) == 1 and isinstance(codes[0], Sequence) else codes
        return NDArray(self._array.reshape(decoded(shape, self.shape, reverse)), self.context)

    def transpose(self, *order: Any, axes: Sequence[int] | None = None) -> NDArray:
        """A copy with the axes in this order, or else in reverse."""
        return NDArray(self._array.transpose(*order or axes or ()).copy(), self.context)

    def slice_axis(self, axis: int, begin: int, end: int | None) -> NDArray:
        """A copy of a range on one axis."""
        length = self.shape[axis]
        start, stop = (i + length if i < 0 else i for i in (begin, length if end is None else end))
        if not 0 <= start < stop <= length:
            raise ValueError(
                f"slice_axis: {begin} to {end} is no range of an axis of length {length}"
            )
        return NDArray(plait.split(self._array, [start, stop], axis)[1].copy(), self.context)

    def split(self, num_outputs: int, axis: int = 1, squeeze_axis: bool = False) -> Any:
        """A list of copies of equal parts; or, for one part, that part."""
        parts = [
            NDArray((part.squeeze(axis) if squeeze_axis else part).copy(), self.context)
            for part in plait.split(self._array, num_outputs, axis)
        ]
        return parts[0] if num_outputs == 1 else parts

    def exp(self) -> NDArray:
        """e to the power of each element."""
        return NDArray(plait.exp(self._array).astype(self._array.dtype, copy=False), self.context)

    def softmax(self, axis: int = -1, temperature: float | None = None) -> NDArray:
        """The exponentials, as shares of their sum along an axis."""
        shifted = self._array - self._array.max(axis, keepdims=True)
        weights = plait.exp(shifted if temperature is None else shifted / temperature)
        return NDArray(weights / weights.sum(axis, keepdims=True), self.context)

    def to_dlpack_for_read(self) -> object:
        """Waits for pending writes, and returns a legacy DLPack capsule to read through."""
        return plait.offer(self._array, read_only=True).__dlpack__()

    def to_dlpack_for_write(self) -> object:
        """Waits for all pending work, and returns a legacy DLPack capsule to write through."""
        return self._array.__dlpack__(copy=False)

    def __dlpack__(self, **options: Any) -> object:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NumpyArray[Any]:
        return self._array.__array__(dtype, copy)

    def __getitem__(self, key: Any) -> NDArray:
        parts = _index(key if isinstance(key, tuple) else (key,))
        # An element is a view too, as with an ellipsis.
        ending = () if any(part is ... for part in parts) else (...,)
        result = self._array[parts + ending]
        if any(isinstance(part, (list, plait.ndarray)) for part in parts):
            result = plait.ascontiguousarray(result)  # MXNet's copies are row-major.
        return NDArray(result, self.context)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._array[_index(key)] = unwrap(value)

    def __len__(self) -> int:
        return len(self._array)

    def __iter__(self) -> Iterator[NDArray]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        return self.size != 0 and bool(self._array)

    def __str__(self) -> str:
        return self._described(str(self.asnumpy()))

    def __repr__(self) -> str:
        if self._array._has_values():
            return str(self)
        return self._described(repr(self._array))  # It says why there are none.

    def _described(self, values: str) -> str:
        return f"\n{values}\n<NDArray {'x'.join(map(str, self.shape))} @{self.context}>"

    def __neg__(self) -> NDArray:
        return NDArray(-self._array, self.context)

    __copy__ = copy
    __hash__ = object.__hash__
    __add__ = __radd__ = _operator(plait.add)
    __mul__ = __rmul__ = _operator(plait.multiply)
    __sub__, __rsub__ = _operator(plait.subtract), _operator(plait.subtract, reflected=True)
    __truediv__, __rtruediv__ = _operator(_divide), _operator(_divide, reflected=True)
    __mod__, __rmod__ = _operator(plait.remainder), _operator(plait.remainder, reflected=True)
    __pow__, __rpow__ = _operator(plait.pow), _operator(plait.pow, reflected=True)
    __iadd__, __isub__ = _in_place(__add__), _in_place(__sub__)
    __imul__, __itruediv__ = _in_place(__mul__), _in_place(__truediv__)
    __imod__ = _in_place(__mod__)
    __eq__, __ne__ = _equality(plait.equal), _equality(plait.not_equal)  # type: ignore[assignment]
    __lt__, __le__ = _operator(plait.less), _operator(plait.less_equal)
    __gt__, __ge__ = _operator(plait.greater), _operator(plait.greater_equal)
