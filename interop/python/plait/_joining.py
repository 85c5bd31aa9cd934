"""Arrays joined, and arrays cut apart."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from . import _core
from ._arguments import Axes, Values, along, as_array, checked_axis, integers
from ._core import Array
from ._shapes import atleast_1d, atleast_2d, ravel

__all__ = [
    "append",
    "array_split",
    "column_stack",
    "concatenate",
    "delete",
    "dstack",
    "hsplit",
    "hstack",
    "split",
    "unstack",
    "vsplit",
    "vstack",
]


concatenate = _core.concat


def hstack(arrays: Sequence[Values]) -> Array:
    """Joins vectors end to end, and anything larger along axis 1."""
    parts = [atleast_1d(x) for x in arrays]
    return _core.concat(parts, int(bool(parts) and parts[0].ndim > 1))


def vstack(arrays: Sequence[Values]) -> Array:
    """Joins along axis 0, with vectors as rows."""
    return _core.concat([atleast_2d(x) for x in arrays])


def dstack(arrays: Sequence[Values]) -> Array:
    """Joins along axis 2, with matrices as layers."""
    return _core.concat([x[..., None] if x.ndim == 2 else x for x in map(atleast_2d, arrays)], 2)


def column_stack(arrays: Sequence[Values]) -> Array:
    """Joins along axis 1, with vectors as columns."""
    return _core.concat([x[:, None] if x.ndim == 1 else x for x in map(atleast_1d, arrays)], 1)


def append(x: Values, values: Values, axis: int | None = None) -> Array:
    """A copy with the values at its end. Without an axis, both are flattened."""
    return _core.concat([x, values], axis)


def delete(x: Values, where: Values | slice, axis: int | None = None) -> Array:
    """A copy without some places along an axis. It waits for `where`, if that is an array."""
    x = ravel(x) if axis is None else as_array(x)
    axis = checked_axis("delete", axis or 0, x.ndim)
    chosen: Any = where.numpy() if isinstance(where, Array) else where
    return x.take(np.delete(np.arange(x.shape[axis]), chosen), axis)


def unstack(x: Values, /, *, axis: int = 0) -> tuple[Array, ...]:
    """A view for each place along an axis."""
    x = as_array(x)
    axis = checked_axis("unstack", axis, x.ndim)
    return tuple(x[along(axis, i)] for i in range(x.shape[axis]))


def array_split(x: Values, indices_or_sections: Axes, axis: int = 0) -> list[Array]:
    """Views of the parts between these indices, or of so many parts of nearly one length."""
    x = as_array(x)
    axis = checked_axis("split", axis, x.ndim)
    cuts = integers(indices_or_sections)
    if np.ndim(indices_or_sections) == 0:
        if cuts[0] <= 0:
            raise ValueError(f"split: the number of parts must be positive, not {cuts[0]}")
        length, longer = divmod(x.shape[axis], cuts[0])
        cuts = tuple(i * length + min(i, longer) for i in range(1, cuts[0]))
    return [x[along(axis, slice(*ends))] for ends in pairwise((0, *cuts, None))]


def split(x: Values, indices_or_sections: Axes, axis: int = 0) -> list[Array]:
    """As `array_split`, but a number of parts must divide the length."""
    parts = array_split(x, indices_or_sections, axis)
    if np.ndim(indices_or_sections) == 0 and parts[0].shape != parts[-1].shape:
        length = sum(part.shape[axis] for part in parts)
        raise ValueError(
            f"split: {length} does not divide into {len(parts)} parts; use array_split"
        )
    return parts


def hsplit(x: Values, indices_or_sections: Axes) -> list[Array]:
    """Undoes `hstack`."""
    x = as_array(x)
    return split(x, indices_or_sections, int(x.ndim > 1))


def vsplit(x: Values, indices_or_sections: Axes) -> list[Array]:
    """Undoes `vstack`."""
    return split(x, indices_or_sections)
