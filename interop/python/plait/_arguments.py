"""What the functions that are written in Python take, and the checks that they share."""

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy.typing

from . import _core
from ._core import Array, DType

Values: TypeAlias = Array | numpy.typing.ArrayLike
DTypeLike: TypeAlias = DType | numpy.typing.DTypeLike | None
Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = int | Sequence[int]


def as_array(x: Values) -> Array:
    return x if type(x) is Array else _core.asarray(x)


def beside(x: Array, values: Values) -> Array:
    """`values` as an array, which is made on the device of `x` unless it is one already."""
    return values if type(values) is Array else _core.asarray(values, device=x.device)


def integers(values: Axes) -> Shape:
    """One integer or several, as a tuple."""
    several = isinstance(values, Sequence) or getattr(values, "ndim", 0) != 0
    listed: Any = values if several else [values]
    return tuple(map(operator.index, listed))


def checked_axis(caller: str, axis: int, ndim: int) -> int:
    if not -ndim <= operator.index(axis) < ndim:
        raise IndexError(f"{caller}: axis {axis} is out of range for {ndim} axes")
    return int(axis) % ndim


def checked_axes(caller: str, axes: Axes | None, ndim: int) -> Shape:
    """None means all of them."""
    if axes is None:
        return tuple(range(ndim))
    chosen = tuple(checked_axis(caller, axis, ndim) for axis in integers(axes))
    if len(set(chosen)) != len(chosen):
        raise ValueError(f"{caller}: axes {axes} name one twice")
    return chosen


def require_axes(caller: str, x: Array, least: int) -> None:
    if x.ndim < least:
        raise ValueError(f"{caller}: expected at least {least} axes, but the shape is {x.shape}")


def along(axis: int, key: Any) -> tuple[Any, ...]:
    """The index that applies `key` to an axis, which is not negative."""
    return (slice(None),) * axis + (key,)


def replaced(shape: Shape, axis: int, *extents: int) -> Shape:
    return shape[:axis] + extents + shape[axis + 1 :]


def floating(x: Array) -> Array:
    """Booleans and integers become float64."""
    return x if x.dtype.kind in "fc" else x.astype("float64")
