"""One job's operations."""

import operator

from . import _core
from ._pusher import Pusher


class Scope(Pusher):
    """One job's operations. It has `push`, `push_async` and `submit`.

    Its `with` block ends with `wait`. If the block raises, the operations that have not started are
    cancelled, and the exception goes on once the rest have ended. With a `limit`, a push waits
    while that many operations are pending. Once one has failed, later pushes raise that failure.
    """

    _scope: _core._Scope

    def __init__(self, limit: int | None = None) -> None:
        if limit is not None and operator.index(limit) < 1:
            raise ValueError(f"Scope: limit is {limit}, but must be at least 1, or None")
        self._scope = _core._Scope(limit or 0)

    def wait(self) -> None:
        """Waits for its operations and what they push to it, and raises the earliest failure."""
        self._scope.join()
        self._scope.wait()

    def cancel(self) -> None:
        """Its operations that have not started never will, and their futures are cancelled."""
        self._scope.cancel()

    def __enter__(self) -> "Scope":
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self._cancel_and_join()
            return
        try:
            self._scope.join()
        except BaseException:  # Ctrl-C.
            self._cancel_and_join()
            raise
        self._scope.wait()

    def _cancel_and_join(self) -> None:
        self._scope.cancel()
        self._scope.join()
