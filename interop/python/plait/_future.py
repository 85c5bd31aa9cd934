"""The future of a submitted function."""

import _thread
import concurrent.futures
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from . import _core
from ._core import Array, Var
from ._failure import Failure

T = TypeVar("T")


class _Lock(_thread.RLock):  # type: ignore[misc]
    """Stands for a future's condition, which costs more to make than a whole operation. Nobody
    sleeps on it, since a wait for a result is the engine's."""

    __slots__ = ()

    def notify_all(self) -> None:
        pass


class Future(concurrent.futures.Future[T]):
    """The result of `submit`. It can be awaited, and named like a variable."""

    _result: Any = None
    _exception: BaseException | None = None
    _failure: Failure | None = None
    # An operation that reads this future cannot declare arrays that do not exist yet. So it borrows
    # the arrays that the function has made, and their later writers wait for the borrower's result.
    _lent: tuple[Array, ...] = ()
    _gives_others = False  # Whether the result also has arrays that the function did not make.
    _borrowers: list[Var] | None = None

    def __init__(self, name: str = "") -> None:
        self._var = Var(name)
        self._condition = _Lock()  # type: ignore[assignment]
        self._state = "PENDING"
        self._waiters = []
        self._done_callbacks: list[object] = []

    def result(self, timeout: float | None = None) -> T:
        """Waits, and returns what the function did, or raises what it raised."""
        if self._state == "FINISHED" and self._exception is None:
            return self._result  # type: ignore[no-any-return]
        if self.exception(timeout) is None:
            return self._result  # type: ignore[no-any-return]
        try:
            raise self._exception  # type: ignore[misc]
        finally:
            del self  # The traceback must not lead back to the exception.

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Waits, and returns what the function raised, or None. That then counts as reported."""
        if self._state in ("PENDING", "RUNNING"):
            self._wait(timeout)
        if self._state != "FINISHED":
            raise concurrent.futures.CancelledError
        if self._exception is not None:
            _core._take_failure(self._var)
        if self._failure is not None:
            self._failure.release()
        return self._exception

    def cancel(self) -> bool:
        """Returns False if the function has started. Otherwise it never will."""
        if not super().cancel():
            return False
        with self._condition:
            if self._state == "CANCELLED":
                self.set_running_or_notify_cancel()
        return True

    def add_done_callback(self, fn: Callable[["Future[T]"], object]) -> None:
        """Has `fn(future)` called once it is done. That may call operators on any array."""
        super().add_done_callback(partial(_core._run_callback, fn))

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio  # Here, since it is slow to load.

        return asyncio.wrap_future(self).__await__()

    def _start(self) -> bool:
        with self._condition:
            if self._state != "PENDING":
                return False
            self._state = "RUNNING"
            return True

    def _wait(self, timeout: float | None) -> None:
        ended = _core._has_ended(self._var, timeout, self.done)
        if self._state not in ("PENDING", "RUNNING"):
            return
        if not ended:
            raise concurrent.futures.TimeoutError
        try:
            _core.wait(self._var)
        except _core.Error as lost:  # A fork or the exit has dropped the operation.
            with suppress(concurrent.futures.InvalidStateError):
                self.set_exception(lost)

    def _lend(self, arrays: list[Array]) -> None:
        """Call in the body, with the arrays of its result, before that is set."""
        made = tuple(x for x in arrays if _core._is_fresh(x))
        self._gives_others = len(made) != len(arrays)
        if not made:
            return
        with self._condition:
            self._lent = made
        for borrower in self._borrowers or ():
            _core._hold(made, borrower)

    def _add_borrower(self, borrower: Var) -> None:
        """Call once the operation that writes `borrower` has been pushed."""
        with self._condition:
            arrays = self._lent
            if not arrays and self._state in ("PENDING", "RUNNING"):
                self._borrowers = self._borrowers or []
                self._borrowers.append(borrower)
        if arrays:
            _core._hold(arrays, borrower)
