"""The future of a submitted function."""

import _thread
import concurrent.futures
from collections.abc import Generator
from contextlib import suppress
from typing import Any, TypeVar

from . import _core
from ._core import Array, Var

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
    # A dependant cannot declare an array that does not exist yet. So it borrows that, and the
    # array's later writers are made to wait for the dependant's own result.
    _array: Array | None = None
    _lends = False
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
        try:
            self.exception(timeout)
            return super().result()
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
        return self._exception

    def cancel(self) -> bool:
        """Returns False if the function has started. Otherwise it never will."""
        if not super().cancel():
            return False
        with self._condition:
            if self._state == "CANCELLED":
                self.set_running_or_notify_cancel()
        return True

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio  # It is slow to load.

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
        except _core.Error as lost:  # To a fork or the exit.
            with suppress(concurrent.futures.InvalidStateError):
                self.set_exception(lost)

    def _lend(self, array: Array) -> None:
        """Call in the body that has returned `array`, before the result is set."""
        with self._condition:
            self._lends = _core._is_fresh(array)
            self._array = array
        for borrower in self._borrowers or ():
            _core._hold(array, borrower)

    def _add_borrower(self, borrower: Var) -> None:
        """Call once the operation that writes `borrower` has been pushed."""
        with self._condition:
            array = self._array
            if array is None and not self.done():
                self._borrowers = self._borrowers or []
                self._borrowers.append(borrower)
        if array is not None:
            _core._hold(array, borrower)
