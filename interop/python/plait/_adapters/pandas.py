"""pandas knows a key, a mask or a number only by NumPy's types, and has no register for others."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any

import numpy as np
import pandas as pd
from pandas._libs import lib
from pandas._libs import missing as libmissing
from pandas.core import algorithms, common, frame, missing
from pandas.core.dtypes import cast
from pandas.core.dtypes import missing as dtypes_missing
from pandas.core.groupby import grouper
from pandas.core.internals import blocks

from .._operators import ARRAYS


def _has_array(items: Iterable[Any]) -> bool:
    return not set(map(type, items)).isdisjoint(ARRAYS)


def _for_pandas(value: Any) -> Any:
    kind = type(value)
    if kind is slice and _has_array(bounds := (value.start, value.stop, value.step)):
        return slice(*map(_for_pandas, bounds))
    if kind is tuple and _has_array(value):
        return tuple(map(_for_pandas, value))
    return value.numpy()[()] if kind in ARRAYS else value


def _keys_for_pandas(keys: Any) -> Any:
    return list(map(_for_pandas, keys)) if type(keys) is list else _for_pandas(keys)


def _with_scalars(objects: Any) -> Any:
    """An array of objects, or a copy that has NumPy's scalars for its lazy numbers."""
    if objects.dtype != object or not _has_array(objects.flat):
        return objects
    items = (_for_pandas(x) if type(x) in ARRAYS and x._is_number else x for x in objects.flat)
    return np.fromiter(items, object, objects.size).reshape(objects.shape)


def _convert(owner: Any, name: str, place: int, how: Callable[[Any], Any] = _for_pandas) -> None:
    function = getattr(owner, name)

    @wraps(function)
    def converting(*args: Any, **kwargs: Any) -> Any:
        if len(args) > place:
            args = (*args[:place], how(args[place]), *args[place + 1 :])
        return function(*args, **kwargs)

    setattr(owner, name, converting)


_infer = lib.maybe_convert_objects


@wraps(_infer)
def _infer_with_scalars(objects: Any, **options: Any) -> Any:
    """Finds the dtype of a column of objects. Only where it finds none are they searched."""
    result = _infer(objects, **options)
    if result.dtype != object or (scalars := _with_scalars(objects)) is objects:
        return result
    return _infer(scalars, **options)


lib.maybe_convert_objects = _infer_with_scalars
_convert(libmissing, "isnaobj", 0, _with_scalars)
_convert(dtypes_missing, "_isna", 0, lambda x: _for_pandas(x) if type(x) in ARRAYS else x)
_convert(common, "apply_if_callable", 0)  # Each key of a series or frame passes through it.
_convert(algorithms, "_ensure_arraylike", 0)
for _module in cast, frame:
    _convert(_module, "infer_dtype_from_scalar", 0)
_convert(missing, "mask_missing", 1)
_convert(pd.DataFrame, "_sanitize_column", 1)
_convert(pd.DataFrame, "set_index", 1, _keys_for_pandas)
# A block keeps what a function has made of its values, and pandas' C code takes that for NumPy's.
for _name in "make_block", "make_block_same_class":
    _convert(blocks.Block, _name, 1)
_convert(grouper, "_convert_grouper", 1)
for _kind in pd.Index, pd.CategoricalIndex, pd.IntervalIndex, pd.MultiIndex, pd.RangeIndex:
    for _name in vars(_kind).keys() & {"__contains__", "__getitem__", "get_loc"}:
        _convert(_kind, _name, 1)
