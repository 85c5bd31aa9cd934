"""Copies of an exception, from a record of it that keeps no array or variable alive."""

import gc
import traceback
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from types import FrameType, FunctionType, ModuleType, TracebackType
from typing import Any

import numpy as np

from ._core import Array, Offer, Var

# Makes a value again. It is told whether to put back the arrays that are still alive.
_Recipe = Callable[[bool], Any]


class Snapshot:
    """Shares with its copies whatever leads to no array, and rebuilds the exceptions, tuples, named
    tuples, lists and dicts that do. Anything else that does, it refers to weakly."""

    def __init__(self, error: BaseException) -> None:
        self._holders = _holders_under(error)
        self._recipes: dict[int, _Recipe] = {}
        self.had_arrays = bool(self._holders)
        self._notes = tuple(vars(error)["__notes__"])  # The first waiter may add to its own.
        self._make = self._exception(error)
        del self._holders, self._recipes

    def copy(self, with_arrays: bool = True) -> BaseException:
        """A new exception, with a short text in place of each value that has gone."""
        twin: BaseException = self._make(with_arrays)
        vars(twin)["__notes__"] = list(self._notes)
        return twin

    def _recipe(self, value: Any) -> _Recipe:
        if id(value) not in self._holders:
            return lambda _: value
        if id(value) not in self._recipes:
            self._recipes[id(value)] = _weakly(value)  # This ends a cycle.
            if isinstance(value, BaseException):
                self._recipes[id(value)] = self._exception(value)
            elif type(value) in (tuple, list):
                self._recipes[id(value)] = self._collection(type(value), value)
            elif isinstance(value, tuple) and hasattr(value, "_make"):
                self._recipes[id(value)] = self._collection(value._make, value)
            elif type(value) is dict:
                self._recipes[id(value)] = self._mapping(value)
        return self._recipes[id(value)]

    def _collection(self, kind: Callable[[Any], object], values: Iterable[object]) -> _Recipe:
        parts = [self._recipe(value) for value in values]
        return lambda alive: kind(part(alive) for part in parts)

    def _mapping(self, values: dict[Any, object]) -> _Recipe:
        parts = [(self._recipe(key), self._recipe(value)) for key, value in values.items()]
        return lambda alive: {key(alive): value(alive) for key, value in parts}

    def _exception(self, error: BaseException) -> _Recipe:
        """Unlike `copy.copy`, this does not expect a class's constructor to take its own `args`."""
        kind = type(error)
        base: Any = next(cls for cls in kind.__mro__ if cls.__module__ == "builtins")
        _, given, *state = base.__reduce__(error)
        arguments = self._collection(tuple, given)
        attributes = self._mapping(state[0] if state else {})
        links = self._mapping({name: getattr(error, name) for name in _LINKS})
        frames = without_locals(error.__traceback__)

        def make(alive: bool) -> BaseException:
            values = arguments(alive)
            twin: BaseException = base.__new__(kind, *values)
            base.__init__(twin, *values)
            for name, value in attributes(alive).items():
                object.__setattr__(twin, name, value)
            for name, link in links(alive).items():
                if not isinstance(link, str):  # It stands for one that has gone.
                    object.__setattr__(twin, name, link)
            return twin.with_traceback(frames)

        return make


_LINKS = "__cause__", "__context__", "__suppress_context__"


def _weakly(value: object) -> _Recipe:
    text = f"<{type(value).__name__}>"
    try:
        reference = weakref.ref(value)
    except TypeError:
        return lambda _: text
    return lambda alive: found if alive and (found := reference()) is not None else text


def _holders_under(root: object) -> set[int]:
    """The ids of the objects, from `root` down, that may keep an array or a variable alive.

    The nearest come first, and an object with more parts than are left to look at is passed over.
    """
    owners: defaultdict[int, list[int]] = defaultdict(list)
    seen = {id(root): root}
    pending = deque([root])
    left = _MOST_PARTS
    found = []
    while pending:
        value = pending.popleft()
        if _may_be_handle(value):
            found.append(id(value))
            continue
        if len(parts := _parts(value)) > left:
            continue
        left -= len(parts)
        for part in parts:
            if type(part) not in _PLAIN:
                owners[id(part)].append(id(value))
                if id(part) not in seen:
                    seen[id(part)] = part
                    pending.append(part)
    holders = set(found)
    while found:
        more = set(owners[found.pop()]) - holders
        holders |= more
        found += more
    return holders


_MOST_PARTS = 5000  # An exception may lead to a whole data set.
_PLAIN = frozenset({type(None), bool, int, float, str, bytes})


def _may_be_handle(value: object) -> bool:
    """Nothing shows what a running frame holds."""
    if isinstance(value, FrameType):
        return "__name__" in value.f_globals
    return isinstance(value, Array | Offer | Var)


def _parts(value: object) -> list[object]:
    """Classes, modules and their globals live on with or without the exception."""
    if isinstance(value, type | ModuleType | FrameType):
        return []
    if isinstance(value, FunctionType):
        return [value.__closure__, value.__defaults__, value.__kwdefaults__]
    if isinstance(value, np.ndarray):
        listed = value.dtype.hasobject and value.size <= _MOST_PARTS
        return [value.base, np.ndarray.tolist(value) if listed else None, *gc.get_referents(value)]
    return gc.get_referents(value)


def _nothing() -> Iterator[None]:
    yield


def without_locals(original: TracebackType | None) -> TracebackType | None:
    """A traceback that prints the same lines, from frames that hold nothing."""
    result = None
    for frame, line in reversed(list(traceback.walk_tb(original))):
        code = _nothing.__code__.replace(
            co_filename=frame.f_code.co_filename, co_name=frame.f_code.co_name, co_firstlineno=line
        )
        result = TracebackType(result, FunctionType(code, {})().gi_frame, -1, line)
    return result
