"""Plait: a dataflow engine, with arrays that other libraries can share safely."""

import copyreg as _copyreg
import os as _os
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

import numpy as _numpy

from . import _adapters, _core, _engine, _methods, _mirror, _signatures
from ._core import *  # noqa: F403
from ._files import *  # noqa: F403
from ._future import Future as Future
from ._mirror import ndarray as ndarray
from ._pusher import push as push
from ._pusher import push_async as push_async
from ._pusher import ready as ready
from ._pusher import submit as submit
from ._scope import Scope as Scope
from ._submit import Executor as Executor

__version__ = _core._version
__array_api_version__ = _methods.API_VERSIONS[-1]

_signatures.install()
_mirror.install()
_methods.install()

# Native functions pickle by name, as Python's do. Their type is this module's own.
_copyreg.pickle(type(_core.asarray), lambda function: function.__qualname__)


# Stored pickles name these three, so their names and arguments must not change.
def _unpickle_dtype(name: str) -> _core.DType:
    return _core.DType(name)


def _unpickle(values: _Any, dtype: _core.DType, device: str) -> _core.Array:
    return _core.asarray(values, dtype, device=device)


def _unpickle_rng(seed: int, next_block: int, subclass: type[_core.Rng] | None) -> _core.Rng:
    rng = _core.Rng.__new__(subclass or _core.Rng)
    _core.Rng.__init__(rng, seed)
    rng._restore(seed, next_block)
    return rng


def trace(a: _Any = None, *args: _Any, **kwargs: _Any) -> _Any:
    """Of an array, NumPy's sum of a diagonal. Of a path, a trace of a `with` block.

    That records the block's operations, and ends with `wait_all` unless the block raises. It writes
    a graph to a .dot file, a summary to a .txt file and Chrome trace JSON to any other.
    """
    if isinstance(path := kwargs.get("path", a), str | _os.PathLike):
        return _engine.trace(path)
    return _mirror.function(_numpy.trace)(a, *args, **kwargs)


bfloat16 = _core.DType("bfloat16")

if _TYPE_CHECKING:

    def __getattr__(name: str) -> _Any: ...

else:
    # NumPy's names are resolved at their first use, to functions that try the native ones first.
    for _name in vars(_core).keys() & set(dir(_numpy)):
        if _name[0] != "_" and _name != "from_dlpack" and globals()[_name] is vars(_core)[_name]:
            del globals()[_name]
    for _name in set(_core._ELEMENTWISE) - set(dir(_numpy)):
        globals()[_name] = _mirror.elementwise(_name)
    _own = [_name for _name in dir() if _name[0] != "_"]
    _mirror.serve(globals(), _numpy)
    globals()["__all__"] += [_name for _name in _own if not hasattr(_numpy, _name)]

from . import array_api as array_api  # noqa: E402

__array_namespace_info__ = array_api.__array_namespace_info__
_adapters.install()
