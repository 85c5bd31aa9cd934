"""MXNet's spellings and defaults for a part of its NDArray interface.

import plait.mx as mx
from plait.mx import nd
"""

import sys as _sys

from . import contrib, nd, random
from ._ndarray import Context, cpu, gpu

ndarray = _sys.modules[f"{__name__}.ndarray"] = nd
# `mx.contrib.nd` is `nd.contrib`, which is also this package's `contrib`.
for _name in "nd", "ndarray":
    setattr(contrib, _name, contrib)
    _sys.modules[f"{__name__}.contrib.{_name}"] = contrib

__all__ = ["Context", "contrib", "cpu", "gpu", "nd", "ndarray", "random"]
