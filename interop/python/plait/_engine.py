"""Python functions as operations, traces, and the hooks for exit and fork."""

import atexit
import concurrent.futures.thread  # noqa: F401
import inspect
import logging  # noqa: F401
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import partial
from pathlib import Path
from types import FunctionType
from typing import Any, Literal

from . import _core
from ._core import Array, Completion, Context, Rng, Var

Lane = Literal["compute", "copy", "blocking", "main_thread"]
Targets = Iterable[Var | Array | Rng | Future[Any]]
_LAZY = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def push(
    fn: Callable[[], object] | Callable[[Context], object],
    reads: Targets = (),
    writes: Targets = (),
    *,
    overwrites: Targets = (),
    commutes: Targets = (),
    if_run: Targets = (),
    name: str | None = None,
    device: str = "cpu",
    priority: int = 0,
    lane: Lane = "compute",
    _scope: _core._Scope | None = None,
) -> None:
    """Appends an operation whose body is `fn()`, or `fn(context)` if it requires an argument.

    It runs after earlier operations that write what it reads, or that name what it writes. An
    exception fails what it writes, and waits raise it. If the body never ran, that spares what is
    also named in `if_run`. Only a body on the "blocking" lane may wait or sleep. Among ready
    operations, a higher priority runs first. On a CUDA device, the body queues its work on
    `context.stream`. It sees a copy of the caller's context variables.
    """
    lists = reads, writes, overwrites, commutes, if_run
    _push(fn, False, lists, name, device, priority, lane, _scope)


def push_async(
    fn: Callable[[Completion], object] | Callable[[Context, Completion], object],
    reads: Targets = (),
    writes: Targets = (),
    *,
    overwrites: Targets = (),
    commutes: Targets = (),
    if_run: Targets = (),
    name: str | None = None,
    priority: int = 0,
    lane: Lane = "compute",
    _scope: _core._Scope | None = None,
) -> None:
    """As `push`, for `fn(done)` or `fn(context, done)`.

    The operation ends once the body has ended and some thread has called `done()` or
    `done.fail(error)`. Dropping `done` unused fails it, and so does an exception from the body.
    """
    lists = reads, writes, overwrites, commutes, if_run
    _push(fn, True, lists, name, "cpu", priority, lane, _scope)


@contextmanager
def trace(path: str | os.PathLike[str]) -> Iterator[None]:
    """Records the operations of a `with` block, which ends with `wait_all` unless it raises.

    It writes a graph to a .dot file, a summary to a .txt file and Chrome trace JSON to any other.
    """
    Path(path).open("a").close()  # A bad path is better found now.
    _core._start_trace()
    try:
        yield
        _core.wait_all()
    finally:
        _core._save_trace(path)


class _Task:
    __slots__ = ("fn", "lenders", "takes_context", "variables")

    def __init__(self, fn: Callable[..., object], takes_context: bool) -> None:
        self.fn = fn
        self.takes_context = takes_context
        self.variables = copy_context()
        self.lenders: list[Any] | None = None  # The futures that it reads.

    def __call__(self, context: Context, done: Completion | None) -> None:
        if self.lenders:
            _core._borrow(self.lenders)
        arguments: list[object] = [context] if self.takes_context else []
        if done is not None:
            arguments.append(done)
        self.variables.run(self.fn, *arguments)


def _push(
    fn: Callable[..., object],
    asynchronous: bool,
    lists: tuple[Targets, ...],
    name: str | None,
    device: str,
    priority: int,
    lane: Lane,
    scope: _core._Scope | None,
) -> None:
    require_plain_function("push", fn)
    extra = _required_arguments(fn) - asynchronous
    if extra > 1:
        forms = "fn(done) or fn(context, done)" if asynchronous else "fn() or fn(context)"
        raise TypeError(f"push: a body is called as {forms}, but {fn!r} requires more")
    if name is None:
        name = str(getattr(fn, "__name__", type(fn).__name__))
    _core._push(_Task(fn, extra == 1), asynchronous, lists, name, device, priority, lane, scope)


def require_plain_function(caller: str, fn: object) -> None:
    """Refuses one that would only make a generator or a coroutine, and so never run."""
    inner = fn
    while isinstance(inner, partial):
        inner = inner.func
    code = getattr(inner, "__code__", None)
    if not callable(fn) or (code is not None and code.co_flags & _LAZY):
        hint = "; run a coroutine on its own loop, and end a push_async from there" if code else ""
        raise TypeError(f"{caller}: expected a plain function, not {fn!r}{hint}")


def _required_arguments(fn: Callable[..., object]) -> int:
    if isinstance(fn, FunctionType) and not hasattr(fn, "__wrapped__"):
        return fn.__code__.co_argcount - len(fn.__defaults__ or ())  # Many times faster.
    try:
        parameters = inspect.signature(fn).parameters.values()
    except ValueError:  # Some built-in functions do not say.
        return 0
    return sum(p.kind <= p.POSITIONAL_OR_KEYWORD and p.default is p.empty for p in parameters)


def _finish(drain: Callable[[], None]) -> None:
    """Bodies need the interpreter, so they run now. If one is stuck, Ctrl-C ends the process."""
    if signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        drain()
        return
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    interrupted = isinstance(getattr(sys, "last_value", None), KeyboardInterrupt)
    if interrupted and drain is _core._drain and (count := _core._pending()):
        message = f"plait: finishing {count} queued operations; press Ctrl-C again to stop at once"
        print(message, file=sys.stderr, flush=True)
    drain()
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _before_joining_threads() -> None:
    _finish(_core._drain)
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        threading.Thread(target=_end_child, daemon=False).start()


def _end_child() -> None:
    """A forked child of multiprocessing joins its threads, and then skips all exit handlers."""
    spared = threading.current_thread(), threading.main_thread()
    while others := [
        thread
        for thread in threading.enumerate()
        if not thread.daemon and thread not in spared and thread.is_alive()
    ]:
        others[0].join()
    _core._drain()
    _core._print_failures()
    if count := _core._pending():
        message = f"plait: the child ends with {count} operations pending; end it with wait_all"
        print(message, file=sys.stderr, flush=True)


# Hooks run in reverse order. So with logging and concurrent.futures imported above, bodies can
# still use both while these drain.
with suppress(RuntimeError):  # The exit has begun.
    threading._register_atexit(_before_joining_threads)  # type: ignore[attr-defined]
atexit.register(_finish, _core._before_exit)
os.register_at_fork(
    before=_core._before_fork,
    after_in_parent=partial(_core._after_fork, False),
    after_in_child=partial(_core._after_fork, True),
)
