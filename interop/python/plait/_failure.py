"""A Python exception, as the engine keeps it for as long as a variable has failed."""

import traceback
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, TracebackType
from typing import Any, NamedTuple


class Origin(NamedTuple):
    """Which operation it is."""

    name: str
    file: str
    line: int


class Failure:
    """The first wait gets the exception itself, and later ones get copies.

    A traceback leads to its frames, and they to the failed variable and to any completion. The
    garbage collector cannot see through the engine, so it would keep those for good. Hence the
    kept exception has frames without locals, and is never one that has been raised since.
    """

    def __init__(self, error: BaseException, origin: Origin) -> None:
        _add_note(error, f"in operation {origin.name!r}, pushed at {origin.file}:{origin.line}")
        summary = traceback.format_exception_only(error)[0].strip()
        self.message = summary.encode(errors="backslashreplace").decode()
        _drop_locals(error)
        self._error = error

    def take(self, others: int) -> BaseException:
        error = self._error
        with suppress(Exception):  # One that cannot be copied is kept.
            self._error = _copy(error)
        if others:
            _add_note(error, f"and {others} more failed")
        return error


def _add_note(error: BaseException, note: str) -> None:
    vars(error)["__notes__"] = [*getattr(error, "__notes__", ()), note]


def _drop_locals(root: BaseException) -> None:
    seen = set()
    pending: list[object] = [root]
    while pending:
        error = pending.pop()
        if isinstance(error, BaseException) and id(error) not in seen:
            seen.add(id(error))
            error.with_traceback(_without_locals(error.__traceback__))
            if isinstance(error, AttributeError):
                error.obj = None
            pending += [error.__cause__, error.__context__]
            if any(cls.__name__ == "BaseExceptionGroup" for cls in type(error).__mro__):
                pending += getattr(error, "exceptions", ())


def _copy(error: BaseException) -> BaseException:
    """Unlike `copy.copy`, this does not expect a class's constructor to take its own `args`."""
    base: Any = next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins")
    _, arguments, *state = base.__reduce__(error)
    twin: BaseException = base.__new__(type(error), *arguments)
    base.__init__(twin, *arguments)
    for attributes in state:
        twin.__setstate__(attributes)
    vars(twin)["__notes__"] = list(vars(error)["__notes__"])
    for link in "__cause__", "__context__", "__suppress_context__", "__traceback__":
        object.__setattr__(twin, link, getattr(error, link))
    return twin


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
