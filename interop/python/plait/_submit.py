"""The body of a submitted function, and an executor for other libraries."""

import concurrent.futures
import copy
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

from . import _core
from ._core import Array
from ._failure import Failure, deliverable
from ._future import Future

T = TypeVar("T")
AnyFuture = concurrent.futures.Future[Any]


class Call:
    """The body of a submitted function. If an input has failed, the native module calls `skip`.
    Otherwise it calls this object, and then `fail` if that raised."""

    __slots__ = (
        "args",
        "fn",
        "future",
        "futures",
        "kwargs",
        "lenders",
        "scope",
        "site",
        "variables",
    )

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
        self.lenders: list[Any] | None = None  # The futures that it reads.
        self.futures: Sequence[AnyFuture] = ()  # The futures among its arguments.
        self.site = "", 0  # The file and line of `submit`, for a warning.
        # Keeps the scope alive, so that its `cancel` still reaches this call.
        self.scope: _core._Scope | None = None

    def __call__(self) -> bool:
        """Returns False if it has been cancelled."""
        if not self._start():
            return False
        if self.lenders:
            _core._borrow(self.lenders)
        if self.futures:
            self._take_results()
        result = self.variables.run(self.fn, *self.args, **self.kwargs)
        if arrays := _core._instances_in(result, (Array,)):
            self.future._lend(arrays)
        self.future.set_result(result)
        return True

    def fail(self, error: BaseException, failure: Failure | None = None) -> None:
        if not self.future.done():  # If it is done, the error came from a callback.
            self.future._failure = failure
            self.future.set_exception(deliverable(error))

    def skip(self, error: BaseException) -> None:
        """An input has failed with `error`."""
        if self._start():
            self.future.set_exception(error)

    def _start(self) -> bool:
        if self.futures and any(future.cancelled() for future in self.futures):
            self.future.cancel()
        return self.future._start()

    def replace_futures(self, by: Callable[[AnyFuture], object]) -> None:
        self.args = tuple([_replace_futures(value, by) for value in self.args])
        if self.kwargs:
            self.kwargs = _replace_futures(self.kwargs, by)

    def _take_results(self) -> None:
        self.replace_futures(_result_of)
        others = [f.result() for f in self.futures if getattr(f, "_gives_others", True)]
        if not others or self.site in _warned:
            return
        if not all(map(_core._may_read, _core._instances_in(others, (Array,)))):
            _warned.add(self.site)
            message = (
                "a future gives an array that its function did not compute in its body, such as a "
                "view of an argument; to use that array, name it in reads, or return a copy"
            )
            # The caller's context has its warning filters, on a free-threaded Python.
            self.variables.run(lambda: warnings.warn_explicit(message, RuntimeWarning, *self.site))


_warned: set[tuple[str, int]] = set()


def _result_of(future: AnyFuture) -> Any:
    if type(future) is not Future and (error := future.exception()) is not None:
        raise error  # The standard `result` overlooks an exception whose `len` is 0.
    return future.result()


def _replace_futures(value: Any, by: Callable[[AnyFuture], object]) -> Any:
    """Copies the lists, tuples and dicts that hold futures, and leaves the others as they are."""
    if isinstance(value, concurrent.futures.Future):
        return by(value)
    if not _core._instances_in(value, (concurrent.futures.Future,)):
        return value
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_replace_futures(item, by) for item in value])
    twin = copy.copy(value)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        twin[key] = _replace_futures(item, by)
    return twin


def name_of(fn: object, given: str | None = None) -> str:
    """An operation's name, which by default is its function's."""
    if given is not None:
        return given
    return str(getattr(fn, "__name__", None) or type(fn).__name__)


class Executor(concurrent.futures.Executor):
    """Runs functions on the blocking lane, where they may sleep and wait. Their arguments are
    passed as they are, and their exceptions go to their futures alone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._pending: set[AnyFuture] = set()
        self._open = True

    @property
    def _max_workers(self) -> int:
        """How many tasks Dask keeps in flight."""
        return _core._threads()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """Starts `fn(*args, **kwargs)`."""
        future: Future[T] = Future(name_of(fn))
        with self._lock:
            if not self._open:
                raise RuntimeError("submit: this executor has been shut down")
            self._pending.add(future)
        future.add_done_callback(self._pending.discard)
        try:
            call = _ContainedCall(future, fn, args, kwargs)
            _core._submit(call, future._var, [], ((),) * 5, 0, "blocking", None)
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


class _ContainedCall(Call):
    """An executor's task. Its exception goes to its future, and fails no operation."""

    __slots__ = ()

    def __call__(self) -> bool:
        try:
            return super().__call__()
        except BaseException as error:
            self.fail(error)
            del self  # The traceback must not lead back to the exception.
            return True
