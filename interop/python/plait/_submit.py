"""Functions with results: `submit`, and an executor for other libraries."""

import concurrent.futures
import copy
import sys
import threading
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import copy_context
from typing import Any, TypeVar

from . import _core
from ._core import Array, Completion, Rng, Var
from ._engine import Lane, Targets, push_async, require_plain_function
from ._failure import Failure, deliverable
from ._future import Future

T = TypeVar("T")
Target = TypeVar("Target", Array, Var)
AnyFuture = concurrent.futures.Future[Any]
_DECLARED = Array, Rng, concurrent.futures.Future


class _Call:
    """The body of a submitted function. The native module calls `skip`, or else the body itself and
    then perhaps `fail`."""

    __slots__ = (
        "args",
        "fn",
        "future",
        "kwargs",
        "lenders",
        "needs",
        "place",
        "scope",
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
        self.needs: Sequence[AnyFuture] = ()  # Those among its arguments.
        self.place = "", 0
        self.scope: _core._Scope | None = None  # If that went, its cancellation would skip this.

    def __call__(self) -> bool:
        """Returns False if it has been cancelled."""
        if not self._start():
            return False
        if self.lenders:
            _core._borrow(self.lenders)
        if self.needs:
            self._take_results()
        result = self.variables.run(self.fn, *self.args, **self.kwargs)
        if arrays := _core._instances_in(result, (Array,)):
            self.future._lend(arrays)
        self.future.set_result(result)
        return True

    def fail(self, error: BaseException, failure: Failure | None = None) -> None:
        if not self.future.done():  # Else it came from a callback.
            self.future._failure = failure
            self.future.set_exception(deliverable(error))

    def skip(self, error: BaseException) -> None:
        """An input has failed with `error`."""
        if self._start():
            self.future.set_exception(error)

    def _start(self) -> bool:
        if self.needs and any(need.cancelled() for need in self.needs):
            self.future.cancel()
        return self.future._start()

    def replace_futures(self, by: Callable[[AnyFuture], object]) -> None:
        self.args = tuple([_replace_futures(value, by) for value in self.args])
        if self.kwargs:
            self.kwargs = _replace_futures(self.kwargs, by)

    def _take_results(self) -> None:
        self.replace_futures(_result_of)
        others = [need.result() for need in self.needs if getattr(need, "_gives_others", True)]
        if not others or self.place in _warned:
            return
        if not all(map(_core._may_read, _core._instances_in(others, (Array,)))):
            _warned.add(self.place)
            message = (
                "a future gives an array that its function did not compute in its body, such as a "
                "view of an argument; to use that array, name it in reads, or return a copy"
            )
            # The caller's context has its warning filters, on a free-threaded Python.
            self.variables.run(lambda: warnings.warn_explicit(message, RuntimeWarning, *self.place))


_warned: set[tuple[str, int]] = set()


def _result_of(future: AnyFuture) -> Any:
    if type(future) is not Future and (error := future.exception()) is not None:
        raise error  # Their `result` overlooks one whose `len` is 0.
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
    _scope: _core._Scope | None = None,
    **kwargs: Any,
) -> Future[T]:
    """As `push`, for `fn(*args, **kwargs)`. Returns the future of its result.

    A future among the arguments is a dependency, and arrives as its result. An array among them
    counts as read, and an `Rng` as written. That also holds inside lists, tuples and dicts. If an
    input has failed, so does the result, and if such a future is cancelled, so is this one.
    """
    require_plain_function("submit", fn)
    if name is None:
        name = getattr(fn, "__name__", None) or type(fn).__name__
    future: Future[T] = Future(name)
    call = _Call(future, fn, args, kwargs)
    call.scope = _scope
    inputs = _core._instances_in((args, kwargs) if kwargs else args, _DECLARED)
    if inputs and (needs := [x for x in inputs if isinstance(x, concurrent.futures.Future)]):
        call.needs = needs
        caller = sys._getframe(1 if _scope is None else 2)
        call.place = caller.f_code.co_filename, caller.f_lineno
        inputs = list(map(_target_for, inputs))
        # The caller may go on to change a list, as in `futures.append(submit(sum, futures))`.
        call.replace_futures(lambda need: need)
    lists = reads, writes, overwrites, commutes, if_run
    _core._submit(call, future._var, inputs, lists, priority, lane, _scope)
    return future


def ready(x: Target) -> Future[Target]:
    """A future that gives `x` once all that has been pushed so far has written it."""
    future = submit(lambda: x, reads=[x], name="ready")
    future._lent = (x,) if isinstance(x, Array) else ()
    return future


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
        future: Future[T] = Future(getattr(fn, "__name__", None) or type(fn).__name__)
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


class _ContainedCall(_Call):
    __slots__ = ()

    def __call__(self) -> bool:
        try:
            return super().__call__()
        except BaseException as error:
            self.fail(error)
            del self  # The traceback must not lead back to the exception.
            return True


def _target_for(argument: Any) -> Any:
    """What a body names for it. Another executor's future needs a variable."""
    if isinstance(argument, (Future, Array, Rng)):
        return argument

    def end_with_it(done: Completion) -> None:
        argument.add_done_callback(lambda _: done())

    var = Var()
    push_async(end_with_it, writes=[var], name="another executor's future")
    return var
