"""Python functions as operations: `push`, `push_async` and `submit`."""

import concurrent.futures
import inspect
import sys
from collections.abc import Callable, Iterable
from contextvars import copy_context
from functools import partial
from types import FunctionType
from typing import Any, Literal, TypeVar

from . import _core
from ._core import Array, Completion, Context, Rng, Var
from ._future import Future
from ._submit import Call, name_of

T = TypeVar("T")
Target = TypeVar("Target", Array, Var)
Lane = Literal["compute", "copy", "blocking", "main_thread"]
Targets = Iterable[Var | Array | Rng | concurrent.futures.Future[Any]]
_DECLARED = Array, Rng, concurrent.futures.Future
_LAZY = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class Pusher:
    """The calls with which the engine, or a `Scope`, takes operations."""

    _scope: _core._Scope | None = None

    def push(
        self,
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
    ) -> None:
        """Appends an operation whose body is `fn()`, or `fn(context)` if it requires an argument.

        It runs after earlier operations that write what it reads, or that name what it writes. An
        exception fails what it writes, and waits raise it. What is also named in `if_run` stays
        healthy if the body never ran. Only a body on the "blocking" lane may wait or sleep. Among
        ready operations, a higher priority runs first. On a CUDA device, the body queues its work
        on `context.stream`. The body sees a copy of the caller's context variables.
        """
        lists = reads, writes, overwrites, commutes, if_run
        body = _body_for(fn, asynchronous=False)
        _core._push(body, False, lists, name_of(fn, name), device, priority, lane, self._scope)

    def push_async(
        self,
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
    ) -> None:
        """Appends an operation whose body is `fn(done)` or `fn(context, done)`.

        The operation ends once the body has ended and some thread has called `done()` or
        `done.fail(error)`. Dropping `done` unused fails it, and so does an exception from the body.
        The other arguments are those of `push`.
        """
        lists = reads, writes, overwrites, commutes, if_run
        body = _body_for(fn, asynchronous=True)
        _core._push(body, True, lists, name_of(fn, name), "cpu", priority, lane, self._scope)

    def submit(
        self,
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
        """Appends an operation that calls `fn(*args, **kwargs)`. Returns the future of its result.

        A future among the arguments is a dependency, and arrives as its result. An array among them
        counts as read, and an `Rng` as written. That also holds inside lists, tuples and dicts. If
        an input has failed, so does the result, and if such a future is cancelled, so is this one.
        The keywords that are named here are those of `push`.
        """
        _require_plain_function("submit", fn)
        future: Future[T] = Future(name_of(fn, name))
        call = Call(future, fn, args, kwargs)
        call.scope = self._scope
        inputs = _core._instances_in((args, kwargs) if kwargs else args, _DECLARED)
        if inputs and (futures := [x for x in inputs if isinstance(x, concurrent.futures.Future)]):
            call.futures = futures
            caller = sys._getframe(1)
            call.site = caller.f_code.co_filename, caller.f_lineno
            inputs = list(map(_target_for, inputs))
            # The caller may go on to change a list, as in `futures.append(submit(sum, futures))`.
            call.replace_futures(lambda same: same)
        lists = reads, writes, overwrites, commutes, if_run
        _core._submit(call, future._var, inputs, lists, priority, lane, self._scope)
        return future


_default = Pusher()  # It has no scope.
push = _default.push
push_async = _default.push_async
submit = _default.submit


def ready(x: Target) -> Future[Target]:
    """A future that gives `x` once all that has been pushed so far has written it."""
    future = submit(lambda: x, reads=[x], name="ready")
    future._lent = (x,) if isinstance(x, Array) else ()
    return future


class _Body:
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


def _body_for(fn: Callable[..., object], asynchronous: bool) -> _Body:
    _require_plain_function("push", fn)
    extra = _required_arguments(fn) - asynchronous
    if extra > 1:
        forms = "fn(done) or fn(context, done)" if asynchronous else "fn() or fn(context)"
        raise TypeError(f"push: a body is called as {forms}, but {fn!r} requires more")
    return _Body(fn, takes_context=extra == 1)


def _require_plain_function(caller: str, fn: object) -> None:
    """Refuses a function that would only make a generator or a coroutine, and so never run."""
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


def _target_for(argument: Any) -> Any:
    """What an operation declares for an argument. Another executor's future needs a variable."""
    if isinstance(argument, (Future, Array, Rng)):
        return argument

    def end_with_it(done: Completion) -> None:
        argument.add_done_callback(lambda _: done())

    var = Var()
    push_async(end_with_it, writes=[var], name="another executor's future")
    return var
