"""NumPy's random numbers, with its streams and defaults, as Plait's arrays."""

import threading
from typing import Any

import numpy as np

from . import _mirror

_calling = threading.local()


def _adopting(numpys: Any) -> Any:
    ours = _mirror.function(numpys)

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        if vars(_calling):  # One of NumPy's methods calls another, and needs NumPy's arrays.
            return numpys(self, *args, **kwargs)
        _calling.inside = True
        try:
            return ours(self, *args, **kwargs)
        finally:
            del _calling.inside

    method.__name__, method.__doc__ = numpys.__name__, numpys.__doc__
    return method


def _subclass(base: Any) -> Any:
    def reduce(self: Any) -> tuple[Any, ...]:
        return type(self), *base.__reduce__(self)[1:]

    members = {n: _adopting(f) for n, f in vars(base).items() if n[0] != "_" and callable(f)}
    members |= {"kinds": (base,), "__reduce__": reduce, "__module__": __name__}
    return _mirror.Alike(base.__name__, (base,), members | {"__doc__": base.__doc__})


Generator = _subclass(np.random.Generator)
RandomState = _subclass(np.random.RandomState)


def default_rng(seed: Any = None) -> Any:
    """NumPy's default generator for the seed, which gives Plait's arrays."""
    made = _mirror.function(np.random.default_rng)(seed)
    return made if type(made) is not np.random.Generator else Generator(made.bit_generator)


_mirror.serve(globals(), np.random)
