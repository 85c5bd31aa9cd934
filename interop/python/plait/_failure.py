"""A Python exception, as the engine keeps it for as long as a variable has failed."""

import traceback
from contextlib import suppress
from typing import NamedTuple

from ._snapshot import Snapshot, without_locals


class Origin(NamedTuple):
    """Which operation it is."""

    name: str
    file: str
    line: int


class Failure:
    """The first wait gets the exception itself, and later ones get copies.

    An exception may lead to the failed variable or to a completion, through the frames of its
    traceback or through its own arguments and attributes. The garbage collector cannot see through
    the engine, so it would keep those for good. Hence the exception loses its frames' locals at
    once, and is kept only until a wait raises it. Copies come from a snapshot that owns no array.
    """

    def __init__(self, error: BaseException, origin: Origin) -> None:
        _add_note(error, f"in operation {origin.name!r}, pushed at {origin.file}:{origin.line}")
        _drop_locals(error)
        self._source: BaseException | Snapshot = error
        self._snapshot: Snapshot | None = None
        shown = error
        with suppress(Exception):  # One that cannot be copied is kept.
            snapshot = Snapshot(error)
            bare = snapshot.copy(with_arrays=False)
            self._snapshot = snapshot
            if snapshot.had_arrays:
                # To print an array could wait for this very operation. But a class whose text
                # needs its arrays raises here, and is shown as it is.
                str(bare)
                shown = bare
        summary = traceback.format_exception_only(shown)[0].strip()
        self.message = summary.encode(errors="backslashreplace").decode()

    def take(self, others: int) -> BaseException:
        source = self._source
        self._source = self._snapshot or source
        error = source.copy() if isinstance(source, Snapshot) else source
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
            error.with_traceback(without_locals(error.__traceback__))
            if isinstance(error, AttributeError):
                error.obj = None
            pending += [error.__cause__, error.__context__]
            if any(cls.__name__ == "BaseExceptionGroup" for cls in type(error).__mro__):
                pending += getattr(error, "exceptions", ())
