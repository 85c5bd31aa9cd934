"""xarray assigns to the wrong cells of an array that has `__array_namespace__`, and has no way to
register one that indexes as NumPy's do."""

from typing import Any

from xarray.core import indexing

import plait


def _new_adapter(cls: type, array: Any = None) -> Any:
    if isinstance(array, plait.Array):
        return indexing.NdArrayLikeIndexingAdapter(array)
    return object.__new__(cls)


indexing.ArrayApiIndexingAdapter.__new__ = _new_adapter
