"""Summaries of data."""

import math
from functools import partial
from typing import Any

import numpy as np

from . import _core
from ._arguments import Axes, DTypeLike, Shape, Values, as_array, beside, checked_axes, floating
from ._core import Array, DType
from ._dtypes import finfo, result_type
from ._results import Histogram
from ._sequences import cumsum
from ._shapes import atleast_2d, diagonal
from ._through_numpy import after_wait, call, frozen, launch, launch_one, stand_in

__all__ = [
    "amax",
    "amin",
    "average",
    "bincount",
    "corrcoef",
    "cov",
    "histogram",
    "median",
    "nanargmax",
    "nanargmin",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
    "percentile",
    "ptp",
    "quantile",
]


amax = _core.max
amin = _core.min


def ptp(x: Values, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """The greatest less the least."""
    return _core.max(x, axis, keepdims=keepdims) - _core.min(x, axis, keepdims=keepdims)


def average(
    x: Values, axis: int | None = None, weights: Values | None = None, *, keepdims: bool = False
) -> Array:
    """The weighted mean. The weights have the shape of x, or are a vector along the axis."""
    x = floating(as_array(x))
    if weights is None:
        return x.mean(axis, keepdims=keepdims)
    weights = beside(x, weights)
    if weights.shape != x.shape:
        if axis is None or weights.shape != (x.shape[axis],):
            raise ValueError(
                f"average: weights {weights.shape} do not fit {x.shape} on axis {axis}"
            )
        weights = weights.reshape((weights.size,) + (1,) * (x.ndim - 1 - axis % x.ndim))
    total = _core.broadcast_to(weights, x.shape).sum(axis, keepdims=keepdims)
    return (x * weights).sum(axis, keepdims=keepdims) / total


def cov(
    x: Values,
    y: Values | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
) -> Array:
    """The covariance matrix of variables that are rows, or else columns. y adds more of them."""
    given = [as_array(part) for part in (x, y) if part is not None]
    data = _core.concat([atleast_2d(part if rowvar else part.T) for part in given])
    if data.ndim != 2:
        raise ValueError(f"cov: expected vectors or matrices, but the shape is {data.shape}")
    centred = data - data.mean(1, keepdims=True, dtype=result_type(data, "float64"))
    freedom = data.shape[1] - (int(not bias) if ddof is None else ddof)
    return (centred @ centred.conj().T / max(freedom, 0)).squeeze()


def corrcoef(x: Values, y: Values | None = None, rowvar: bool = True) -> Array:
    """The correlation coefficients, with the arguments of `cov`."""
    covariance = atleast_2d(cov(x, y, rowvar))
    spread = _core.sqrt(diagonal(covariance).real)
    result = (covariance / spread[:, None] / spread).squeeze()
    return result if result.dtype.kind == "c" else _core.clip(result, -1, 1)


def median(x: Values, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """The middle element, or the mean of the middle two."""
    return _summary(np.median, x, axis, keepdims)


def quantile(
    x: Values,
    q: Values,
    axis: Axes | None = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    """The values below which these fractions of the elements lie."""
    return _summary(np.quantile, x, axis, keepdims, np.shape(q), q=frozen(q), method=method)


def percentile(
    x: Values,
    q: Values,
    axis: Axes | None = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Array:
    """As `quantile`, in percent."""
    return _summary(np.percentile, x, axis, keepdims, np.shape(q), q=frozen(q), method=method)


def _summary(
    function: Any, x: Values, axis: Axes | None, keepdims: bool, first: Shape = (), **options: Any
) -> Array:
    x = as_array(x)
    axes = checked_axes(function.__name__, axis, x.ndim)
    kept = tuple(1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes)
    kernel = partial(
        function,
        axis=None if axis is None else axes[0] if np.ndim(axis) == 0 else axes,
        keepdims=keepdims,
        **options,
    )
    return launch_one(function.__name__, kernel, [x], first + kept)


def histogram(
    x: Values,
    bins: Values | str = 10,
    range: tuple[float, float] | None = None,
    density: bool = False,
    weights: Values | None = None,
) -> Histogram:
    """The counts in each bin, and the edges. It waits for `bins`; if that names a rule, for x."""
    inputs = [as_array(part) for part in (x, weights) if part is not None]
    if inputs[0].shape != inputs[-1].shape:
        raise ValueError(f"histogram: x has shape {inputs[0].shape}, but weights {inputs[1].shape}")
    edges, limits = frozen(bins), frozen(range)

    def kernel(values: Any, counts: Any = None) -> Any:
        return np.histogram(values, edges, limits, density, counts)

    if isinstance(bins, str):
        return Histogram(*after_wait(kernel, *inputs))
    models = call(kernel, *(stand_in(part, (0,)) for part in inputs))
    return Histogram(*launch("histogram", kernel, inputs, [(m.shape, m.dtype) for m in models]))


def bincount(x: Values, weights: Values | None = None, minlength: int = 0) -> Array:
    """Waits, and gives how often each integer from 0 occurs, or the sum of its weights."""
    inputs = [part for part in (x, weights) if part is not None]
    return after_wait(partial(np.bincount, minlength=minlength), *inputs)[0]


# These pass over NaN.


def nansum(
    x: Values, axis: Axes | None = None, dtype: DTypeLike = None, *, keepdims: bool = False
) -> Array:
    """The sum of the numbers."""
    return _for_nan(x, False).sum(axis, dtype=dtype, keepdims=keepdims)


def nanprod(
    x: Values, axis: Axes | None = None, dtype: DTypeLike = None, *, keepdims: bool = False
) -> Array:
    """The product of the numbers."""
    return _for_nan(x, True).prod(axis, dtype=dtype, keepdims=keepdims)


def nanmean(
    x: Values, axis: Axes | None = None, dtype: DTypeLike = None, *, keepdims: bool = False
) -> Array:
    """The mean of the numbers."""
    x = floating(_core.asarray(x, dtype))
    mean = nansum(x, axis, _wide(x), keepdims=keepdims) / _count(x, axis, keepdims)
    return mean.astype(x.dtype, copy=False)


def nanvar(
    x: Values,
    axis: Axes | None = None,
    dtype: DTypeLike = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """The variance of the numbers."""
    x = floating(_core.asarray(x, dtype))
    distance = abs(x - nanmean(x, axis, _wide(x), keepdims=True))
    total = _core.where(_core.isnan(x), 0, distance * distance).sum(axis, keepdims=keepdims)
    freedom = _count(x, axis, keepdims) - ddof
    return _core.where(freedom > 0, total / freedom, math.nan).astype(finfo(x).dtype, copy=False)


def nanstd(
    x: Values,
    axis: Axes | None = None,
    dtype: DTypeLike = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """The square root of `nanvar`."""
    return _core.sqrt(nanvar(x, axis, dtype, ddof=ddof, keepdims=keepdims))


def nanmin(x: Values, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """The least of the numbers, or NaN if there is none."""
    return _extreme(_core.min, math.inf, as_array(x), axis, keepdims)


def nanmax(x: Values, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """The greatest of the numbers, or NaN if there is none."""
    return _extreme(_core.max, -math.inf, as_array(x), axis, keepdims)


def nanmedian(x: Values, axis: Axes | None = None, *, keepdims: bool = False) -> Array:
    """The median of the numbers."""
    return _summary(np.nanmedian, x, axis, keepdims)


def nanargmin(x: Values, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the least number. A line of NaN alone fails the result."""
    return _summary(np.nanargmin, x, axis, keepdims)


def nanargmax(x: Values, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """The index of the greatest number. A line of NaN alone fails the result."""
    return _summary(np.nanargmax, x, axis, keepdims)


def nancumsum(x: Values, axis: int | None = None, dtype: DTypeLike = None) -> Array:
    """The running sums of the numbers."""
    return cumsum(_for_nan(x, False), axis, dtype)


def _for_nan(x: Values, value: float) -> Array:
    x = as_array(x)
    return _core.where(_core.isnan(x), value, x) if x.dtype.kind in "fc" else x


def _wide(x: Array) -> DType:
    return result_type(x, "float32")


def _count(x: Array, axis: Axes | None, keepdims: bool) -> Array:
    return (~_core.isnan(x)).sum(axis, keepdims=keepdims)


def _extreme(choose: Any, worst: float, x: Array, axis: Axes | None, keepdims: bool) -> Array:
    best: Array = choose(_for_nan(x, worst), axis, keepdims=keepdims)
    if x.dtype.kind != "f":
        return best
    return _core.where(_core.isnan(x).all(axis, keepdims=keepdims), math.nan, best)
