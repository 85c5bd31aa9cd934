"""MXNet's spellings and defaults for a part of its NDArray interface.

import plait.mx as mx
from plait.mx import nd
"""

from . import nd, random
from ._ndarray import Context, cpu, gpu

ndarray = nd

__all__ = ["Context", "cpu", "gpu", "nd", "ndarray", "random"]
