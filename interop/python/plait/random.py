"""NumPy's random numbers, with its streams and defaults, as Plait's arrays."""

from contextvars import ContextVar as _ContextVar
from typing import Any as _Any

import numpy as _numpy

from . import _mirror

# Not a thread's own variable: a method that waits for an argument may run a body meanwhile.
_inside_method = _ContextVar("inside_method", default=False)


def _adopting(numpys: _Any) -> _Any:
    ours = _mirror.function(numpys)

    def method(self: _Any, *args: _Any, **kwargs: _Any) -> _Any:
        if _inside_method.get():  # One of NumPy's methods calls another, and needs NumPy's arrays.
            return numpys(self, *args, **kwargs)
        token = _inside_method.set(True)
        try:
            return ours(self, *args, **kwargs)
        finally:
            _inside_method.reset(token)

    method.__name__, method.__doc__ = numpys.__name__, numpys.__doc__
    return method


def _subclass(base: _Any) -> _Any:
    def reduce(self: _Any) -> tuple[_Any, ...]:
        return type(self), *base.__reduce__(self)[1:]

    members = {n: _adopting(f) for n, f in vars(base).items() if n[0] != "_" and callable(f)}
    members |= {"kinds": (base,), "__reduce__": reduce, "__module__": __name__}
    return _mirror.Alike(base.__name__, (base,), members | {"__doc__": base.__doc__})


Generator = _subclass(_numpy.random.Generator)
RandomState = _subclass(_numpy.random.RandomState)


def default_rng(seed: _Any = None) -> _Any:
    """NumPy's default generator for the seed, which gives Plait's arrays."""
    made = _mirror.function(_numpy.random.default_rng)(seed)
    return made if type(made) is not _numpy.random.Generator else Generator(made.bit_generator)


_mirror.serve(globals(), _numpy.random)
