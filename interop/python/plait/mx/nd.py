"""`mx.nd`. The default dtype is float32."""

import io
import math
from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import DTypeLike

import plait

from .. import _core, _params
from .._streams import File, require_names, write_to
from . import contrib, random
from ._ndarray import Context, NDArray, device_of, unwrap

__all__ = [
    "NDArray",
    "array",
    "concat",
    "contrib",
    "dot",
    "exp",
    "from_dlpack",
    "load",
    "load_frombuffer",
    "ones",
    "random",
    "reshape",
    "save",
    "slice_axis",
    "softmax",
    "split",
    "swapaxes",
    "to_dlpack_for_read",
    "to_dlpack_for_write",
    "transpose",
    "waitall",
    "zeros",
]

swapaxes = NDArray.swapaxes
to_dlpack_for_read = NDArray.to_dlpack_for_read
to_dlpack_for_write = NDArray.to_dlpack_for_write
waitall = plait.wait_all


def array(source_array: Any, ctx: Context | None = None, dtype: DTypeLike | None = None) -> NDArray:
    """A copy of the values. Only an NDArray's dtype is kept by default."""
    if dtype is None and not isinstance(source_array, NDArray):
        dtype = "float32"
    return NDArray(
        plait.asarray(unwrap(source_array), dtype, device=device_of(ctx), copy=True), ctx
    )


def zeros(
    shape: int | Sequence[int], ctx: Context | None = None, dtype: DTypeLike | None = None
) -> NDArray:
    """An array of zeros."""
    return NDArray(
        plait.zeros(shape, "float32" if dtype is None else dtype, device=device_of(ctx)), ctx
    )


def ones(
    shape: int | Sequence[int], ctx: Context | None = None, dtype: DTypeLike | None = None
) -> NDArray:
    """An array of ones."""
    return NDArray(
        plait.ones(shape, "float32" if dtype is None else dtype, device=device_of(ctx)), ctx
    )


def dot(
    lhs: NDArray, rhs: NDArray, transpose_a: bool = False, transpose_b: bool = False
) -> NDArray:
    """Sums over the last axis of lhs and the first of rhs; transposing takes the other end."""
    a, b = unwrap(lhs), unwrap(rhs)
    if transpose_a:
        a = plait.permute_dims(a, (*range(1, a.ndim), 0))
    if transpose_b:
        b = plait.permute_dims(b, (-1, *range(b.ndim - 1)))
    rows, cols = a.shape[:-1], b.shape[1:]
    product = a.reshape(math.prod(rows), a.shape[-1]) @ b.reshape(b.shape[0], math.prod(cols))
    return NDArray(product.reshape(rows + cols), lhs.context)


def from_dlpack(dlpack: object) -> NDArray:
    """An array over the memory of a DLPack capsule, or of an object that has `__dlpack__`."""
    is_legacy_capsule = not hasattr(dlpack, "__dlpack__") and '"dltensor"' in repr(dlpack)
    return NDArray(plait.from_dlpack(dlpack, read_only=False if is_legacy_capsule else None))


def load(fname: File) -> Any:
    """The arrays of a .params file, on the CPU: a dict if it has names, and otherwise a list."""
    contents = plait.load(fname)
    if isinstance(contents, Mapping):
        return {name: _loaded(x) for name, x in contents.items()}
    return [_loaded(x) for x in (contents if isinstance(contents, list) else [contents])]


def _loaded(x: Any) -> NDArray | None:
    return None if x is None else NDArray(plait.asarray(x))


def load_frombuffer(buf: bytes) -> Any:
    """The arrays in the bytes of a .params file: a dict if it has names, and otherwise a list."""
    return load(io.BytesIO(buf))


def save(fname: File, data: NDArray | Sequence[NDArray] | Mapping[str, NDArray]) -> None:
    """Waits, and writes a .params file. A failed save leaves the old file at a path as it was."""
    names = list(data) if isinstance(data, Mapping) else []
    values: Any = list(data.values()) if isinstance(data, Mapping) else data
    require_names(names)
    arrays = list(map(unwrap, values if isinstance(values, list | tuple) else [values]))
    for x in arrays:
        if not isinstance(x, plait.Array):
            raise TypeError(f"save: expected an NDArray, not {type(x).__name__}; use nd.array")
    arrays = [x if x.ndim else x.reshape(1) for x in arrays]
    write_to(fname, lambda stream: _params.write(stream, arrays, names))


def concat(*data: NDArray, dim: int = 1) -> NDArray:
    """Joins arrays along an axis."""
    return NDArray(_core.concat([unwrap(x) for x in data], dim), data[0].context)


def reshape(data: NDArray, shape: Sequence[int], reverse: bool = False) -> NDArray:
    """A copy in another shape, with the special extents of `NDArray.reshape`."""
    return data.copy().reshape(shape, reverse=reverse)


def transpose(data: NDArray, axes: Sequence[int] | None = None) -> NDArray:
    """Calls `NDArray.transpose`."""
    return data.transpose(axes=axes)


def slice_axis(data: NDArray, axis: int, begin: int, end: int | None) -> NDArray:
    """Calls `NDArray.slice_axis`."""
    return data.slice_axis(axis, begin, end)


def split(data: NDArray, num_outputs: int, axis: int = 1, squeeze_axis: bool = False) -> Any:
    """Calls `NDArray.split`."""
    return data.split(num_outputs, axis, squeeze_axis)


def exp(data: NDArray) -> NDArray:
    """Calls `NDArray.exp`."""
    return data.exp()


def softmax(data: NDArray, axis: int = -1, temperature: float | None = None) -> NDArray:
    """Calls `NDArray.softmax`."""
    return data.softmax(axis, temperature)
