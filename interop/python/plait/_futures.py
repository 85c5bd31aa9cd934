"""Functions with results: `submit`, its futures, and an executor for other libraries."""

import _thread
import concurrent.futures
import sys
import threading
import time
from collections.abc import Callable, Generator
from contextlib import suppress
from contextvars import copy_context
from itertools import chain
from typing import Any, TypeVar

from . import _core
from ._core import Array, Completion, Var
from ._engine import Lane, Targets, push_async, require_plain_function
from ._failure import Origin

T = TypeVar("T")
Target = TypeVar("Target", Array, Var)

# A wait looks this often for another thread's `cancel`, which ends no operation.
_CANCEL_POLL = 0.05
_DONE = frozenset(("FINISHED", "CANCELLED", "CANCELLED_AND_NOTIFIED"))


class _Lock(_thread.RLock):
    """Stands for a future's condition, which costs more to make than a whole operation. Nobody
    sleeps on it, since a wait for a result is the engine's."""

    __slots__ = ()

    def notify_all(self) -> None:
        pass


class Future(concurrent.futures.Future[T]):
    """The result of `submit`. It can be awaited, and named like a variable."""

    _result: Any = None
    _exception: BaseException | None = None

    def __init__(self, name: str = "") -> None:
        self._var = Var(name)
        self._condition = _Lock()  # type: ignore[assignment]
        self._state = "PENDING"
        self._waiters = []
        self._done_callbacks: list[object] = []

    def result(self, timeout: float | None = None) -> T:
        """Waits, and returns what the function did, or raises what it raised."""
        if self._state != "FINISHED" or self._exception is not None:
            self.exception(timeout)
        try:
            return super().result() if self._exception is not None else self._result  # type: ignore[no-any-return]
        finally:
            del self  # The traceback must not lead back to the exception.

    def exception(self, timeout: float | None = None) -> BaseException | None:
        """Waits, and returns what the function raised, or None. That then counts as reported."""
        if self._state not in _DONE:
            self._wait(timeout)
        if self._state != "FINISHED":
            raise concurrent.futures.CancelledError
        if self._exception is not None:
            _core._take_failure(self._var)
        return self._exception

    def __await__(self) -> Generator[Any, None, T]:
        import asyncio

        return asyncio.wrap_future(self).__await__()

    def _wait(self, timeout: float | None) -> None:
        deadline = None if timeout is None else time.monotonic() + timeout
        while self._state not in _DONE:
            left = _CANCEL_POLL if deadline is None else deadline - time.monotonic()
            if _core._has_ended(self._var, min(left, _CANCEL_POLL)):
                if self._state not in _DONE:
                    _core.wait(self._var)  # It was lost to a fork or the exit.
                return
            if left <= 0 and self._state not in _DONE:
                raise concurrent.futures.TimeoutError


class _Call:
    """The body of a submitted function. The native module calls `skip`, or else the body itself and
    then perhaps `fail`."""

    __slots__ = ("args", "fn", "future", "kwargs", "place", "variables")

    def __init__(
        self,
        future: Future[Any],
        fn: Callable[..., object],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> None:
        self.future = future
        self.fn = fn
        self.args = args
        self.kwargs = kwargs
        self.variables = copy_context()
        caller = sys._getframe(2)
        self.place = caller.f_code, caller.f_lineno

    @property
    def origin(self) -> Origin:
        return Origin(self.future._var.name, self.place[0].co_filename, self.place[1])

    def __call__(self) -> bool:
        """Returns False if it has been cancelled."""
        future = self.future
        if not future.set_running_or_notify_cancel():
            return False
        future.set_result(self.variables.run(self.fn, *self.args, **self.kwargs))
        return True

    def fail(self, error: BaseException) -> None:
        self.future.set_exception(error)

    def skip(self, error: BaseException | None) -> None:
        """An input has failed with `error`, or else was cancelled."""
        if error is None:
            self.future.cancel()
        if self.future.set_running_or_notify_cancel():
            self.future.set_exception(error)


def submit(
    fn: Callable[..., T],
    /,
    *args: Any,
    reads: Targets = (),
    writes: Targets = (),
    overwrites: Targets = (),
    commutes: Targets = (),
    if_run: Targets = (),
    name: str | None = None,
    priority: int = 0,
    lane: Lane = "compute",
    **kwargs: Any,
) -> Future[T]:
    """As `push`, for `fn(*args, **kwargs)`. Returns the future of its result.

    A future among the arguments is a dependency, and arrives as its result. An array among them
    counts as read. If an input has failed or was cancelled, so does the result.
    """
    require_plain_function("submit", fn)
    if name is None:
        name = getattr(fn, "__name__", None) or type(fn).__name__
    future: Future[T] = Future(name)
    inputs: list[Var | Array] = []
    for argument in chain(args, kwargs.values()) if kwargs else args:
        if isinstance(argument, _INPUTS):
            inputs.append(argument if isinstance(argument, Array) else _variable_of(argument))
    if inputs and Var in map(type, inputs):
        fn, args, kwargs = _with_results, (fn, args, kwargs), {}
    lists = reads, writes, overwrites, commutes, if_run
    _core._submit(_Call(future, fn, args, kwargs), future._var, inputs, lists, priority, lane)
    return future


def ready(x: Target) -> Future[Target]:
    """A future that gives `x` once all that has been pushed so far has written it."""
    return submit(lambda: x, reads=[x], name="ready")


class Executor(concurrent.futures.Executor):
    """Runs functions on the blocking lane, where they may sleep and wait. Their arguments are
    passed as they are, and their exceptions go to their futures alone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending: set[concurrent.futures.Future[Any]] = set()
        self._open = True

    @property
    def _max_workers(self) -> int:
        """How many tasks Dask keeps in flight."""
        return _core._threads()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """Starts `fn(*args, **kwargs)`."""
        future: Future[T] = Future(getattr(fn, "__name__", None) or type(fn).__name__)
        with self._lock:
            if not self._open:
                raise RuntimeError("submit: this executor has been shut down")
            self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        try:
            call = _ContainedCall(future, fn, args, kwargs)
            _core._submit(call, future._var, [], ((),) * 5, 0, "blocking")
        except BaseException:
            future.cancel()
            raise
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Refuses further functions."""
        with self._lock:
            self._open = False
        pending = self._pending.copy()
        for future in pending if cancel_futures else ():
            future.cancel()
        for future in pending if wait else ():
            with suppress(concurrent.futures.CancelledError):
                future.exception()


class _ContainedCall(_Call):
    __slots__ = ()

    def __call__(self) -> bool:
        try:
            return super().__call__()
        except BaseException as error:
            self.fail(error)
            del self  # The traceback must not lead back to the exception.
            return True


_INPUTS = Array, concurrent.futures.Future


def _variable_of(future: concurrent.futures.Future[Any]) -> Var:
    if isinstance(future, Future):
        return future._var

    def end_with_it(done: Completion) -> None:
        future.add_done_callback(lambda _: done())

    var = Var()
    push_async(end_with_it, writes=[var], name="another executor's future")
    return var


def _with_results(fn: Callable[..., T], args: tuple[Any, ...], kwargs: dict[str, Any]) -> T:
    def value(argument: Any) -> Any:
        return argument.result() if isinstance(argument, concurrent.futures.Future) else argument

    return fn(*map(value, args), **{key: value(argument) for key, argument in kwargs.items()})
