"""MXNet's spellings and defaults for a part of its NDArray interface.

import plait.mx as mx
from plait.mx import nd
"""

import sys as _sys

from . import nd, random
from ._ndarray import Context, cpu, gpu

ndarray = _sys.modules[f"{__name__}.ndarray"] = nd

__all__ = ["Context", "cpu", "gpu", "nd", "ndarray", "random"]
