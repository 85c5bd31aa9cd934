"""Where Dask would call NumPy on Plait's chunks, and so get NumPy's arrays."""

from typing import Any

import numpy as np
from dask.array import dispatch

import plait


def _divide(x1: Any, x2: Any, dtype: Any = None) -> plait.Array:
    return plait.asarray(plait.divide(x1, x2), dtype)


def _count(x: plait.Array, **options: Any) -> plait.Array:
    return plait.asarray(dispatch.numel_lookup.dispatch(np.ndarray)(x, **options))


for _lookup, _function in (
    (dispatch.concatenate_lookup, plait.concat),
    (dispatch.divide_lookup, _divide),
    (dispatch.numel_lookup, _count),
    (dispatch.take_lookup, plait.take),
    (dispatch.tensordot_lookup, plait.tensordot),
):
    _lookup.register(plait.Array, _function)
