"""More ways to make an array."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from . import _core
from ._arguments import Axes, DTypeLike, Values, as_array, integers, require_axes
from ._core import Array

__all__ = [
    "array",
    "ascontiguousarray",
    "fromfunction",
    "identity",
    "indices",
    "logspace",
    "meshgrid",
    "mgrid",
    "tril",
    "triu",
]


def array(
    obj: Any,
    dtype: DTypeLike = None,
    *,
    copy: bool | None = True,
    ndmin: int = 0,
    device: str | None = None,
) -> Array:
    """As `asarray`, but a copy by default, and with at least `ndmin` axes."""
    x = _core.asarray(obj, dtype, device=device, copy=copy)
    return x.reshape((1,) * (ndmin - x.ndim) + x.shape)


def ascontiguousarray(x: Values, dtype: DTypeLike = None) -> Array:
    """A row-major copy."""
    return array(x, dtype, ndmin=1)


def identity(n: int, dtype: DTypeLike = None) -> Array:
    """The identity matrix."""
    return _core.eye(n, dtype=dtype)


def logspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DTypeLike = None,
) -> Array:
    """`base` to the powers that `linspace` gives."""
    return _core.asarray(base ** _core.linspace(start, stop, num, endpoint=endpoint), dtype)


def meshgrid(*arrays: Values, indexing: Literal["xy", "ij"] = "xy") -> tuple[Array, ...]:
    """The coordinates of a grid on each axis. "xy" swaps the first two axes."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid: indexing is 'xy' or 'ij', not {indexing!r}")
    lines = [as_array(x).reshape(-1) for x in arrays]
    shape = [line.size for line in lines]
    grids = [
        _core.broadcast_to(line.reshape((line.size,) + (1,) * (len(lines) - 1 - axis)), shape)
        for axis, line in enumerate(lines)
    ]
    swaps = indexing == "xy" and len(grids) > 1
    return tuple((grid.swapaxes(0, 1) if swaps else grid).copy() for grid in grids)


def indices(dimensions: Axes, dtype: DTypeLike = "int64") -> Array:
    """Element `[k, i, j, ...]` is the index on axis k: i, j and so on."""
    ranges = (_core.arange(n, dtype=dtype) for n in integers(dimensions))
    return _core.stack(meshgrid(*ranges, indexing="ij"))


class _Grid:
    """Slices in brackets give the coordinates of a grid, as `numpy.mgrid` does."""

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Array:
        return _core.asarray(np.mgrid[key])


mgrid = _Grid()


def fromfunction(function: Callable[..., Any], shape: Axes, *, dtype: DTypeLike = "float64") -> Any:
    """Calls the function once, with an array of indices for each axis."""
    return function(*indices(shape, dtype))


def tril(x: Values, /, k: int = 0) -> Array:
    """A copy with zeros above diagonal k of each matrix."""
    return _triangle("tril", x, _core.less_equal, k)


def triu(x: Values, /, k: int = 0) -> Array:
    """A copy with zeros below diagonal k of each matrix."""
    return _triangle("triu", x, _core.greater_equal, k)


def _triangle(caller: str, x: Values, keeps: Callable[[Array, Array], Array], k: int) -> Array:
    x = as_array(x)
    require_axes(caller, x, 2)
    rows, cols = x.shape[-2:]
    k = max(-rows, min(k, cols))
    diagonal = _core.arange(k, rows + k, device=x.device)[:, None]
    return _core.where(keeps(_core.arange(cols, device=x.device), diagonal), x, False)
