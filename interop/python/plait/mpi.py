"""Arrays across MPI ranks. It needs mpi4py 4 or later, and uses the MPI library of that."""

import atexit
import functools
import operator
import sys
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from mpi4py import MPI

from . import _core, _engine
from ._core import Array

__all__ = ["Communicator"]

_T = TypeVar("_T")
_REDUCTIONS = ("sum", "prod", "min", "max")


def _unsigned_handle(value: Any) -> int:
    """MPICH's handles and some constants are negative, and mpi4py gives either sign."""
    return int(getattr(value, "handle", value)) % (2 * sys.maxsize + 2)


if not hasattr(MPI.COMM_NULL, "handle"):
    raise ImportError("plait.mpi needs mpi4py 4 or later")
_core._load_mpi(MPI.__file__, lambda name: _unsigned_handle(getattr(MPI, name)))


@atexit.register
def _finish() -> None:
    """mpi4py ends MPI when the interpreter has gone, too late for calls that await bodies."""
    if not hasattr(sys, "last_value"):  # After an exception, mpi4py may be about to abort.
        _engine._finish(_core._finish_mpi)


def _finalize_last(finalize: Callable[[], None]) -> Callable[[], None]:
    """MPICH turns its locks off as soon as MPI_Finalize starts, so Plait's calls must end first."""

    @functools.wraps(finalize)
    def finish_and_finalize() -> None:
        _core._finish_mpi()
        finalize()

    return finish_and_finalize


MPI.Finalize = _finalize_last(MPI.Finalize)


def _target(name: str, x: object) -> Array:
    if not isinstance(x, Array):
        raise TypeError(f"{name} is written later, so it must be a plait.Array, not {type(x)}")
    return x


class Communicator:
    """A group of ranks. Each call is an operation: it returns at once, and starts when its arrays
    are ready. A rank's nth collective matches every other's nth, and its nth send to a rank matches
    that one's nth receive from it. Calls that differ, or whose input has failed, fail on all their
    ranks.
    """

    def __init__(self, comm: MPI.Comm) -> None:
        """Duplicates `comm`, such as `MPI.COMM_WORLD`, so all its ranks must do this together."""
        if not isinstance(comm, MPI.Comm):
            raise TypeError(f"Communicator: expected an mpi4py communicator, not {type(comm)}")
        self._native = _core._Communicator(_unsigned_handle(comm))

    @property
    def rank(self) -> int:
        """This process's number, from 0 to `size - 1`."""
        return self._native.rank

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self._native.size

    def __repr__(self) -> str:
        return f"Communicator(rank={self.rank}, size={self.size})"

    def send(self, x: Any, to: int) -> None:
        """Sends a copy of `x`. It has no output, so `wait_all` raises its failure."""
        to = operator.index(to)
        self._native.send(self._forfeit_on_error(lambda: _core.asarray(x), to=to), to)

    def receive(self, out: Array, source: int) -> None:
        """Overwrites `out` with what rank `source` sends."""
        source = operator.index(source)
        self._native.receive(
            self._forfeit_on_error(lambda: _target("receive: out", out), source=source), source
        )

    def broadcast(self, x: Array, root: int) -> None:
        """Reads `x` on rank `root`, and overwrites it on all the others."""
        self._native.broadcast(
            *self._forfeit_on_error(lambda: (_target("broadcast: x", x), operator.index(root)))
        )

    def allreduce(
        self,
        x: Any,
        *,
        reduction: Literal["sum", "prod", "min", "max"] = "sum",
        out: Array | None = None,
    ) -> Array:
        """Combines every rank's `x`, element by element. `out` may be `x`."""

        def arguments() -> tuple[Array, Array | None, int]:
            if reduction not in _REDUCTIONS:
                raise ValueError(
                    f"allreduce: the reduction must be one of {_REDUCTIONS}, not {reduction!r}"
                )
            target = None if out is None else _target("allreduce: out", out)
            return _core.asarray(x), target, _REDUCTIONS.index(reduction)

        result = self._native.allreduce(*self._forfeit_on_error(arguments))
        return result if out is None else out

    def allgather(self, x: Any, *, out: Array | None = None) -> Array:
        """Every rank's `x`, stacked along a new first axis."""
        result = self._native.allgather(
            *self._forfeit_on_error(
                lambda: (_core.asarray(x), None if out is None else _target("allgather: out", out))
            )
        )
        return result if out is None else out

    def _forfeit_on_error(
        self, arguments: Callable[[], _T], to: int | None = None, source: int | None = None
    ) -> _T:
        """Returns `arguments()`. If that raises, the call still counts as made, or the other ranks
        would match the next call to theirs."""
        try:
            return arguments()
        except Exception as error:
            self._native.forfeit(to, source, f"{type(error).__name__}: {error}")
            raise
