"""Traces, and the hooks for exit and fork."""

import atexit
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from . import _core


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


def _finish(drain: Callable[[], None]) -> None:
    """Runs queued bodies while the interpreter is whole. Meanwhile Ctrl-C ends the process."""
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
