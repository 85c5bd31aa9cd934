"""Views, and copies with the elements in another arrangement."""

from typing import Any

import numpy as np

from . import _core
from ._arguments import (
    Axes,
    Shape,
    Values,
    along,
    as_array,
    beside,
    checked_axes,
    checked_axis,
    integers,
    replaced,
    require_axes,
)
from ._core import Array
from ._through_numpy import after_wait, frozen, launch, numpy_dtype

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "broadcast_arrays",
    "broadcast_shapes",
    "diag",
    "diagonal",
    "fill_diagonal",
    "fliplr",
    "flipud",
    "moveaxis",
    "ndim",
    "pad",
    "ravel",
    "repeat",
    "roll",
    "rot90",
    "shape",
    "size",
    "take_along_axis",
    "tile",
]


def shape(x: Values) -> Shape:
    """The length of each axis."""
    return as_array(x).shape


def ndim(x: Values) -> int:
    """The number of axes."""
    return as_array(x).ndim


def size(x: Values, axis: int | None = None) -> int:
    """The number of elements, or the length of one axis."""
    return as_array(x).size if axis is None else shape(x)[axis]


def ravel(x: Values) -> Array:
    """The elements on one axis: a view if strides allow."""
    return _core.reshape(x, -1)


def atleast_1d(x: Values) -> Array:
    """A view with at least one axis."""
    return _core.expand_dims(x, range(1 - ndim(x)))


def atleast_2d(x: Values) -> Array:
    """A view with at least two axes. New ones come first."""
    return _core.expand_dims(x, range(2 - ndim(x)))


def broadcast_shapes(*shapes: Axes) -> Shape:
    """The shape that all of these broadcast to."""
    return np.broadcast_shapes(*shapes)


def broadcast_arrays(*arrays: Values) -> tuple[Array, ...]:
    """Views of the arrays in the shape that they all broadcast to."""
    given = [as_array(x) for x in arrays]
    joint = broadcast_shapes(*(x.shape for x in given))
    return tuple(_core.broadcast_to(x, joint) for x in given)


def moveaxis(x: Values, source: Axes, destination: Axes) -> Array:
    """A view with some axes moved, and the others in their order."""
    x = as_array(x)
    moved, places = (checked_axes("moveaxis", axes, x.ndim) for axes in (source, destination))
    if len(moved) != len(places):
        raise ValueError(f"moveaxis: {len(moved)} axes cannot go to {len(places)} places")
    chosen = dict(zip(places, moved, strict=True))
    others = (axis for axis in range(x.ndim) if axis not in moved)
    return _core.permute_dims(
        x, [chosen[i] if i in chosen else next(others) for i in range(x.ndim)]
    )


def fliplr(x: Values) -> Array:
    """A view with axis 1 reversed."""
    return _core.flip(x, 1)


def flipud(x: Values) -> Array:
    """A view with axis 0 reversed."""
    return _core.flip(x, 0)


def rot90(x: Values, k: int = 1, axes: tuple[int, int] = (0, 1)) -> Array:
    """A view that is turned k quarters, from the first of the axes towards the second."""
    x = as_array(x)
    first, second = checked_axes("rot90", axes, x.ndim)
    for _ in range(k % 4):
        x = _core.flip(x, second).swapaxes(first, second)
    return x


def diagonal(x: Values, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """A read-only copy of a diagonal, on a last axis that takes the place of the two."""
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    corner = x[..., max(-offset, 0) :, max(offset, 0) :]
    steps = _core.arange(min(corner.shape[-2:]), device=x.device)
    return corner[..., steps, steps]._as_read_only()


def diag(x: Values, k: int = 0) -> Array:
    """Diagonal k of a matrix, or the matrix that has a vector there."""
    x = as_array(x)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ValueError(f"diag: expected a vector or a matrix, but the shape is {x.shape}")
    side = x.size + abs(k)
    result = _core.zeros(side * side, x.dtype, device=x.device)
    result[max(k, -k * side) :: side + 1][: x.size] = x
    return result.reshape(side, side)


def fill_diagonal(x: Array, value: Values) -> None:
    """Sets the elements whose indices are all equal."""
    require_axes("fill_diagonal", x, 2)
    x[(_core.arange(min(x.shape)),) * x.ndim] = value


def roll(x: Values, /, shift: Axes, axis: Axes | None = None) -> Array:
    """A copy in which what is shifted past one end comes back at the other."""
    x = as_array(x)
    if axis is None:
        return roll(ravel(x), sum(integers(shift)), 0).reshape(x.shape)
    result = x
    for steps, given in np.broadcast(integers(shift), integers(axis)):
        at = checked_axis("roll", given, x.ndim)
        cut = -int(steps) % max(x.shape[at], 1)
        result = _core.concat(
            [result[along(at, slice(cut, None))], result[along(at, slice(cut))]], at
        )
    return x.copy() if result is x else result


def tile(x: Values, repetitions: Axes, /) -> Array:
    """Copies of x, side by side on each axis."""
    x, counts = as_array(x), integers(repetitions)
    counts = (1,) * (x.ndim - len(counts)) + counts
    x = _core.expand_dims(x, range(len(counts) - x.ndim))
    result = x
    for axis, count in reversed(list(enumerate(counts))):
        if count != 1:
            result = _stretched(result, axis, axis, count)
    return x.copy() if result is x else result


def repeat(x: Values, repeats: Values, /, axis: int | None = None) -> Array:
    """Each element several times. With a count for each, it waits for the counts."""
    x = ravel(x) if axis is None else as_array(x)
    axis = checked_axis("repeat", axis or 0, x.ndim)
    if isinstance(repeats, int):
        return _stretched(x, axis, axis + 1, repeats)
    places = np.arange(x.shape[axis])
    (chosen,) = after_wait(lambda n: places.repeat(n.astype("int64", casting="same_kind")), repeats)
    return x.take(chosen.to(x.device), axis)


def _stretched(x: Array, axis: int, place: int, count: int) -> Array:
    """Repeats x along a new axis, which is then merged with its neighbour."""
    wide = _core.broadcast_to(
        _core.expand_dims(x, place), (*x.shape[:place], count, *x.shape[place:])
    )
    return wide.copy().reshape(replaced(x.shape, axis, x.shape[axis] * count))


def pad(x: Values, pad_width: Any, mode: str = "constant", **options: Any) -> Array:
    """A copy with a border. The modes and options are those of `numpy.pad`."""
    x = as_array(x)
    widths = np.broadcast_to(np.array(pad_width), (x.ndim, 2)).tolist()
    if not all(type(width) is int and width >= 0 for pair in widths for width in pair):
        raise ValueError(f"pad: widths are integers that are not negative, not {pad_width!r}")
    padded = tuple(n + sum(pair) for n, pair in zip(x.shape, widths, strict=True))
    value = options.get("constant_values", 0)
    if mode == "constant" and options.keys() <= {"constant_values"} and np.ndim(value) == 0:
        result = _core.full(padded, value, x.dtype, device=x.device)
        result[tuple(slice(a, n - b) for n, (a, b) in zip(padded, widths, strict=True))] = x
        return result
    padding: Any = np.pad
    options = {name: frozen(option) for name, option in options.items()}
    padding(np.ones((1,) * x.ndim), 0, mode, **options)  # Bad options are refused now.
    result = launch(
        "pad", lambda a: padding(a, widths, mode, **options), [x], [(padded, numpy_dtype(x))]
    )[0]
    return result.astype(x.dtype, copy=False)


def take_along_axis(x: Values, indices: Values, /, axis: int = -1) -> Array:
    """From each line along an axis, the elements that the same line of `indices` names."""
    x = as_array(x)
    indices = beside(x, indices)
    axis = checked_axis("take_along_axis", axis, x.ndim)
    if indices.ndim != x.ndim or indices.dtype.kind not in "iu":
        raise ValueError(
            f"take_along_axis: expected integers on {x.ndim} axes, "
            f"not {indices.dtype} {indices.shape}"
        )
    key = [
        _core.arange(n, device=x.device).reshape((n,) + (1,) * (x.ndim - 1 - i))
        if i != axis
        else indices
        for i, n in enumerate(x.shape)
    ]
    return x[tuple(key)]
