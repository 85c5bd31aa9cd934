"""Where elements are, and which there are."""

from typing import Any, Literal

import numpy as np

from . import _core
from ._arguments import Axes, Values, as_array, integers, require_axes
from ._core import Array
from ._dtypes import result_type
from ._results import UniqueAllResult, UniqueCountsResult, UniqueInverseResult
from ._through_numpy import Kernel, after_wait, launch, launch_one

__all__ = [
    "argwhere",
    "count_nonzero",
    "digitize",
    "flatnonzero",
    "isin",
    "lexsort",
    "nonzero",
    "searchsorted",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
    "unravel_index",
]


def count_nonzero(x: Values, /, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """The number of true elements."""
    return _core.astype(x, "bool", copy=False).sum(axis, keepdims=keepdims)


def nonzero(x: Values, /) -> tuple[Array, ...]:
    """Waits, and gives the indices of the true elements on each axis."""
    x = as_array(x)
    require_axes("nonzero", x, 1)
    return tuple(after_wait(np.nonzero, x))


def flatnonzero(x: Values) -> Array:
    """Waits, and gives the row-major places of the true elements."""
    return after_wait(np.flatnonzero, x)[0]


def argwhere(x: Values) -> Array:
    """Waits, and gives a row of indices for each true element."""
    return after_wait(np.argwhere, x)[0]


def unravel_index(indices: Values, shape: Axes) -> tuple[Array, ...]:
    """Row-major places, as indices on each axis."""
    indices, extents = as_array(indices), integers(shape)
    outputs = [(indices.shape, "int64")] * len(extents)
    return tuple(
        launch("unravel_index", lambda i: np.unravel_index(i, extents), [indices], outputs)
    )


def searchsorted(
    x1: Values, x2: Values, /, side: Literal["left", "right"] = "left", sorter: Values | None = None
) -> Array:
    """The places in the sorted vector x1 where the elements of x2 would go."""
    x1 = as_array(x1)
    x2 = _weakly(x2, x1)
    if x1.ndim != 1 or side not in ("left", "right"):
        raise ValueError(
            f"searchsorted: expected a vector and 'left' or 'right', not {x1.shape} and {side!r}"
        )
    order = [] if sorter is None else [as_array(sorter)]

    def kernel(a: Any, v: Any, *by: Any) -> Any:
        return np.searchsorted(a, v, side, *by)

    return launch("searchsorted", kernel, [x1, x2, *order], [(x2.shape, "int64")])[0]


def digitize(x: Values, bins: Values, right: bool = False) -> Array:
    """The bin of each element, between edges that rise or fall."""
    x = as_array(x)
    return launch_one(
        "digitize", lambda a, b: np.digitize(a, b, right), [x, as_array(bins)], x.shape
    )


def isin(x1: Values, x2: Values, /, *, invert: bool = False) -> Array:
    """Whether each element of x1 is among those of x2."""
    x1 = _weakly(x1, x2) if isinstance(x2, Array) else as_array(x1)
    x2 = _weakly(x2, x1)
    return launch_one("isin", lambda a, b: np.isin(a, b, invert=invert), [x1, x2], x1.shape)


def _weakly(x: Values, other: Array) -> Array:
    """A Python real is rounded as it is beside `other` in an operator."""
    return _core.asarray(x, result_type(other, 0.0)) if type(x) is float else as_array(x)


def lexsort(keys: Values) -> Array:
    """The indices that sort by the last key, then by the one before it, and so on."""
    listed: Any = keys
    arrays = [as_array(key) for key in listed]
    if len({key.shape for key in arrays}) != 1:
        raise ValueError(
            f"lexsort: expected keys of one shape, not {[key.shape for key in arrays]}"
        )
    return launch_one("lexsort", lambda *each: np.lexsort(each), arrays, arrays[0].shape)


def unique(
    x: Values,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """Waits, and gives the distinct elements in order, as `numpy.unique` does."""
    wanted: Any = return_index, return_inverse, return_counts
    along: Any = {"axis": axis}
    values, *others = _distinct(x, lambda a: np.unique(a, *wanted, **along))
    return (values, *others) if others else values


def unique_all(x: Values, /) -> UniqueAllResult:
    """Waits, and gives the distinct elements, their first places, each element's, and counts."""
    return UniqueAllResult(*_distinct(x, np.unique_all))


def unique_counts(x: Values, /) -> UniqueCountsResult:
    """Waits, and gives the distinct elements and how often each occurs."""
    return UniqueCountsResult(*_distinct(x, np.unique_counts))


def unique_inverse(x: Values, /) -> UniqueInverseResult:
    """Waits, and gives the distinct elements and the place of each element among them."""
    return UniqueInverseResult(*_distinct(x, np.unique_inverse))


def unique_values(x: Values, /) -> Array:
    """Waits, and gives the distinct elements in order. Each NaN is distinct."""
    return _distinct(x, lambda a: np.unique(a, equal_nan=False))[0]


def _distinct(x: Values, kernel: Kernel) -> list[Array]:
    x = as_array(x)
    values, *others = after_wait(kernel, x)
    return [values.astype(x.dtype, copy=False), *others]
