"""Operators on the elements in their order along an axis."""

from functools import partial
from typing import Any, Literal

import numpy as np

from . import _core
from ._arguments import (
    DTypeLike,
    Values,
    along,
    as_array,
    beside,
    checked_axes,
    checked_axis,
    replaced,
)
from ._core import Array
from ._shapes import atleast_1d, moveaxis, ravel
from ._through_numpy import frozen, launch, launch_one, numpy_dtype

__all__ = ["convolve", "cumprod", "cumsum", "diff", "gradient", "interp", "trapezoid"]


def cumsum(x: Values, axis: int | None = None, dtype: DTypeLike = None) -> Array:
    """As `cumulative_sum`, but without an axis the array is flattened."""
    return _core.cumulative_sum(ravel(x) if axis is None else x, axis, dtype=dtype)


def cumprod(x: Values, axis: int | None = None, dtype: DTypeLike = None) -> Array:
    """As `cumulative_prod`, but without an axis the array is flattened."""
    return _core.cumulative_prod(ravel(x) if axis is None else x, axis, dtype=dtype)


def diff(
    x: Values,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: Values | None = None,
    append: Values | None = None,
) -> Array:
    """The differences of neighbours, n times over. Booleans give whether they differ."""
    x = as_array(x)
    axis = checked_axis("diff", axis, x.ndim)
    if n < 0:
        raise ValueError(f"diff: n must not be negative, but is {n}")
    if prepend is not None or append is not None:
        parts = [beside(x, part) for part in (prepend, x, append) if part is not None]
        edge = replaced(x.shape, axis, 1)
        x = _core.concat([p if p.ndim else _core.broadcast_to(p, edge) for p in parts], axis)
    difference = _core.not_equal if x.dtype == "bool" else _core.subtract
    for _ in range(min(n, x.shape[axis])):
        x = difference(x[along(axis, slice(1, None))], x[along(axis, slice(-1))])
    return x


def gradient(x: Values, *spacing: Values, axis: Any = None, edge_order: Literal[1, 2] = 1) -> Any:
    """Central differences along each axis, as `numpy.gradient` has them."""
    x = as_array(x)
    axes = checked_axes("gradient", axis, x.ndim)
    if any(x.shape[i] <= edge_order for i in axes):
        raise ValueError(f"gradient: each axis needs over {edge_order} elements, not {x.shape}")
    steps = [np.array(step)[()] for step in spacing]
    outputs = [(x.shape, numpy_dtype(x) if x.dtype.kind in "fc" else "float64")] * len(axes)
    parts = launch(
        "gradient", lambda a: np.gradient(a, *steps, axis=axes, edge_order=edge_order), [x], outputs
    )
    return parts[0] if len(parts) == 1 else tuple(parts)


def trapezoid(y: Values, x: Values | None = None, dx: float = 1.0, axis: int = -1) -> Array:
    """The integral by the trapezoidal rule, over points that are at x or else dx apart."""
    y = moveaxis(y, axis, -1)
    widths: Values = dx
    if x is not None:
        x = beside(y, x)
        widths = diff(x if x.ndim == 1 else moveaxis(x, axis, -1))
    return ((y[..., 1:] + y[..., :-1]) * widths / 2).sum(-1)


def interp(
    x: Values, xp: Values, fp: Values, left: float | None = None, right: float | None = None
) -> Array:
    """Linear interpolation between the points (xp, fp), where xp rises."""
    x, xp, fp = as_array(x), as_array(xp), as_array(fp)
    if xp.shape != fp.shape or xp.size == 0:
        raise ValueError(
            f"interp: xp has shape {xp.shape} and fp {fp.shape}, but they must be points"
        )
    return launch_one(
        "interp", partial(np.interp, left=frozen(left), right=frozen(right)), [x, xp, fp], x.shape
    )


def convolve(a: Values, v: Values, mode: Literal["full", "same", "valid"] = "full") -> Array:
    """The convolution of two vectors."""
    a, v = atleast_1d(a), atleast_1d(v)
    short, long = sorted((a.size, v.size))
    lengths = {"full": long + short - 1, "same": long, "valid": long - short + 1}
    if short == 0 or mode not in lengths:
        raise ValueError(
            f"convolve: expected elements and a mode of {list(lengths)}, not {short} and {mode!r}"
        )
    return launch_one("convolve", partial(np.convolve, mode=mode), [a, v], (lengths[mode],))
