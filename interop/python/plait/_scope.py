"""One job's operations."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar

from . import _core
from ._engine import push, push_async
from ._future import Future
from ._submit import submit

T = TypeVar("T")


class Scope:
    """One job's operations. Its `with` block ends with `wait`. If the block raises, that cancels
    them instead, and goes on once they have ended.

    With a `limit`, a push waits while that many are pending. Once one has failed, later pushes
    raise that failure.
    """

    def __init__(self, limit: int | None = None) -> None:
        if limit is not None and operator.index(limit) < 1:
            raise ValueError(f"Scope: limit is {limit}, but must be at least 1, or None")
        self._native = _core._Scope(limit or 0)

    def push(self, fn: Callable[..., object], *lists: Any, **options: Any) -> None:
        """As `plait.push`."""
        push(fn, *lists, **options, _scope=self._native)

    def push_async(self, fn: Callable[..., object], *lists: Any, **options: Any) -> None:
        """As `plait.push_async`."""
        push_async(fn, *lists, **options, _scope=self._native)

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """As `plait.submit`."""
        return submit(fn, *args, **kwargs, _scope=self._native)

    def wait(self) -> None:
        """Waits for its operations and what they push to it, and raises the earliest failure."""
        self._native.join()
        self._native.wait()

    def cancel(self) -> None:
        """Its operations that have not started never will, and their futures are cancelled."""
        self._native.cancel()

    def __enter__(self) -> "Scope":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self._give_up()
            return
        try:
            self._native.join()
        except BaseException:  # Ctrl-C.
            self._give_up()
            raise
        self._native.wait()

    def _give_up(self) -> None:
        self._native.cancel()
        self._native.join()
