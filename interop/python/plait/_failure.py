"""A Python exception, as the engine keeps it for as long as a variable has failed.

An exception may lead to the failed array or to a completion, through the frames of its traceback
or through its own arguments and attributes. The garbage collector cannot see through the engine,
so it would keep those for good. Hence the engine keeps a copy that leads to none.
"""

import gc
import os
import traceback
import weakref
from collections.abc import Iterator
from contextlib import suppress
from types import FrameType, FunctionType, MemberDescriptorType, ModuleType, TracebackType
from typing import Any

import numpy as np

from ._core import Cancelled

_MOST_ORIGINALS = 64
_MOST_REFERENCES = 5000  # An exception may lead to a whole data set.

# The exceptions themselves that hold arrays, until they are reported.
_originals: weakref.WeakKeyDictionary["Failure", BaseException] = weakref.WeakKeyDictionary()


class Failure:
    """The first wait gets the exception itself, and later ones get copies."""

    def __init__(self, error: BaseException, name: str, file: bytes, line: int) -> None:
        self.is_cancellation = isinstance(error, Cancelled)
        error = deliverable(error)
        _add_note(error, f"in operation {name!r}, pushed at {os.fsdecode(file)}:{line}")
        _drop_locals(error)
        self._model = shown = error  # An exception that cannot be copied is kept.
        with suppress(Exception):
            self._model = _copy(error, {})
            # To print an array could wait for this very operation. But a class whose text needs
            # its arrays raises here, and is shown as it is.
            str(self._model)
            shown = self._model
        summary = traceback.format_exception_only(shown)[0].strip()
        self.message = summary.encode(errors="backslashreplace").decode()
        self.holds_arrays = _may_hold_array(error)
        self._original = None if self.holds_arrays else error
        if self.holds_arrays and len(_originals) < _MOST_ORIGINALS:
            _originals[self] = error

    def take(self, others: int) -> BaseException:
        """What a wait is to raise. `wait_all` also reports a number of other failures."""
        error = self.release()
        if error is None:
            error = self._model
            with suppress(Exception):
                error = _copy(error, {})
        if others:
            _add_note(error, f"and {others} more failed")
            _originals.clear()
        return error

    def release(self) -> BaseException | None:
        """Lets go of the exception itself, and returns it."""
        original, self._original = self._original, None
        return _originals.pop(self, original)


def deliverable(error: BaseException) -> BaseException:
    """Wraps an exception that would silently end the waiter's loop, as a generator does."""
    if not isinstance(error, StopIteration | StopAsyncIteration):
        return error
    wrapped = RuntimeError(f"the function raised {type(error).__name__}")
    wrapped.__cause__ = error
    return wrapped


def _add_note(error: BaseException, note: str) -> None:
    vars(error)["__notes__"] = [*getattr(error, "__notes__", ()), note]


def _copy(error: BaseException, copies: dict[int, Any]) -> BaseException:
    """A copy with a short text in place of each value that may hold an array.

    Unlike `copy.copy`, this does not expect a class's constructor to take its own `args`.
    """
    copies[id(error)] = f"<{type(error).__name__}>"  # This ends a cycle.

    def detached(value: Any) -> Any:
        if isinstance(value, BaseException):
            return copies[id(value)] if id(value) in copies else _copy(value, copies)
        return f"<{type(value).__name__}>" if _may_hold_array(value) else value

    base: Any = next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins")
    _, given, *state = base.__reduce__(error)
    arguments = [detached(value) for value in given]
    if members := _members(error):
        arguments[1:] = [list(map(detached, members))]
    twin: BaseException = base.__new__(type(error), *arguments)
    base.__init__(twin, *arguments)
    for name, value in (state[0] if state else {}).items():
        object.__setattr__(twin, name, list(value) if name == "__notes__" else detached(value))
    for cls in type(error).__mro__:
        for slot in vars(cls).values():
            if isinstance(slot, MemberDescriptorType):
                with suppress(AttributeError):  # It is empty, or read-only.
                    # A built-in slot reads as None while it is empty.
                    if (value := slot.__get__(error)) is not None or cls.__module__ != "builtins":
                        slot.__set__(twin, detached(value))
    for name in "__cause__", "__context__", "__suppress_context__":
        if not isinstance(link := detached(getattr(error, name)), str):
            object.__setattr__(twin, name, link)
    copies[id(error)] = twin
    return twin.with_traceback(_without_locals(error.__traceback__))


def _may_hold_array(root: object) -> bool:
    """Whether `root` leads to an array. An object that cannot be searched counts as one."""
    seen = {id(root): root}
    pending = [root]
    while pending and len(seen) < _MOST_REFERENCES:
        value = pending.pop()
        if isinstance(value, type | ModuleType) or type(value).__name__ == "DType":
            continue  # These live on with or without the exception.
        if isinstance(value, FrameType):
            if "__name__" in value.f_globals:  # A real frame, not from `_without_locals`.
                return True
            continue
        if isinstance(value, FunctionType):
            parts: list[object] = [value.__closure__, value.__defaults__, value.__kwdefaults__]
        elif type(value) is np.ndarray and not value.dtype.hasobject:
            parts = [value.base]
        elif type(value).__module__ == "plait._core" or _is_opaque(type(value)):
            return True
        else:
            parts = gc.get_referents(value)
        unseen = {
            id(part): part for part in parts if type(part) not in _PLAIN and id(part) not in seen
        }
        seen |= unseen
        pending += unseen.values()
    return bool(pending)


_PLAIN = frozenset({type(None), bool, int, float, str, bytes})


def _is_opaque(kind: type) -> bool:
    """Another library's array, or a capsule, may share an array's memory."""
    return hasattr(kind, "__dlpack__") or kind.__name__ == "PyCapsule"


def _members(error: BaseException) -> tuple[BaseException, ...]:
    """The exceptions in an exception group, which Python 3.10 has only from a package."""
    is_group = any(cls.__name__ == "BaseExceptionGroup" for cls in type(error).__mro__)
    return getattr(error, "exceptions", ()) if is_group else ()


def _drop_locals(root: BaseException) -> None:
    seen = set()
    pending: list[BaseException | None] = [root]
    while pending:
        error = pending.pop()
        if error is not None and id(error) not in seen:
            seen.add(id(error))
            error.with_traceback(_without_locals(error.__traceback__))
            if isinstance(error, AttributeError):
                error.obj = None
            pending += [error.__cause__, error.__context__, *_members(error)]


def _nothing() -> Iterator[None]:
    yield


def _without_locals(original: TracebackType | None) -> TracebackType | None:
    """A traceback that prints the same lines, from frames that hold nothing."""
    result = None
    for frame, line in reversed(list(traceback.walk_tb(original))):
        code = _nothing.__code__.replace(
            co_filename=frame.f_code.co_filename, co_name=frame.f_code.co_name, co_firstlineno=line
        )
        result = TracebackType(result, FunctionType(code, {})().gi_frame, -1, line)
    return result
