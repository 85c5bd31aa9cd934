"""Products of vectors, matrices and tensors."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from . import _core
from ._arguments import Axes, Values, as_array, checked_axes
from ._core import Array
from ._dtypes import result_type
from ._shapes import moveaxis, ravel
from ._through_numpy import call, launch, stand_in

__all__ = ["cross", "dot", "einsum", "inner", "kron", "outer", "tensordot", "vdot", "vecdot"]


def tensordot(x1: Values, x2: Values, /, axes: int | tuple[Axes, Axes] = 2) -> Array:
    """Sums products over pairs of axes: by default, the last two of x1 and the first two of x2."""
    a, b = as_array(x1), as_array(x2)
    pair = axes if isinstance(axes, Sequence) else (range(-axes, 0), range(axes))
    left, right = (
        checked_axes("tensordot", pair[0], a.ndim),
        checked_axes("tensordot", pair[1], b.ndim),
    )
    summed = [a.shape[axis] for axis in left]
    if summed != [b.shape[axis] for axis in right]:
        raise ValueError(
            f"tensordot: axes {left} of {a.shape} do not fit axes {right} of {b.shape}"
        )
    a, b = moveaxis(a, left, range(-len(left), 0)), moveaxis(b, right, range(len(right)))
    rows, cols, terms = a.shape[: a.ndim - len(left)], b.shape[len(right) :], math.prod(summed)
    product = a.reshape(math.prod(rows), terms) @ b.reshape(terms, math.prod(cols))
    return product.reshape(rows + cols)


def dot(a: Values, b: Values) -> Array:
    """Sums products over the last axis of a, and the last but one of b unless that is a vector."""
    a, b = as_array(a), as_array(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return a @ b if b.ndim <= 2 else tensordot(a, b, (-1, -2))


def inner(a: Values, b: Values) -> Array:
    """Sums products over the last axis of each."""
    a, b = as_array(a), as_array(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


def vecdot(x1: Values, x2: Values, /, *, axis: int = -1) -> Array:
    """The dot products of the vectors along an axis. Those of x1 are conjugated."""
    a, b = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors have {a.shape[-1]} and {b.shape[-1]} elements")
    dtype = result_type(a, b)
    if dtype.kind == "f" and dtype.itemsize == 2:  # The terms alone may overflow.
        return (a.astype("float32") * b).sum(-1).astype(dtype)
    return ((_core.conj(a) if a.dtype.kind == "c" else a) * b).sum(-1, dtype=dtype)


def vdot(a: Values, b: Values) -> Array:
    """`vecdot` of the flattened arrays."""
    return vecdot(ravel(a), ravel(b))


def outer(a: Values, b: Values, /) -> Array:
    """The product of each element of a with each of b, as a matrix."""
    return ravel(a)[:, None] * ravel(b)


def kron(a: Values, b: Values) -> Array:
    """The Kronecker product: a block like b for each element of a."""
    a, b = as_array(a), as_array(b)
    rank = max(a.ndim, b.ndim)
    left, right = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    blocks = a.reshape([n for m in left for n in (m, 1)]) * b.reshape(
        [n for m in right for n in (1, m)]
    )
    return blocks.reshape([m * n for m, n in zip(left, right, strict=True)])


def cross(x1: Values, x2: Values, /, *, axis: int = -1) -> Array:
    """The cross products of the vectors of 3 elements along an axis."""
    a, b = moveaxis(x1, axis, -1), moveaxis(x2, axis, -1)
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise ValueError(f"cross: the vectors have {a.shape[-1]} and {b.shape[-1]} elements, not 3")
    parts = [a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))]
    return _core.stack(parts, axis)


def einsum(subscripts: str, *operands: Values, optimize: Any = False) -> Array:
    """A sum of products in Einstein's notation, as `numpy.einsum` has it."""
    arrays = [as_array(x) for x in operands]
    # Small stand-ins, whose extents are equal where the real ones are, show the result's shape.
    extents = sorted({0, 1}.union(*(x.shape for x in arrays)))
    models = (stand_in(x, tuple(map(extents.index, x.shape))) for x in arrays)
    kernel = partial(np.einsum, subscripts, optimize=optimize)
    try:
        (model,) = call(kernel, *models)
    except ValueError as error:
        shapes = ", ".join(str(x.shape) for x in arrays)
        raise ValueError(f"einsum: {subscripts!r} does not fit shapes {shapes}") from error
    output = tuple(extents[i] for i in model.shape), model.dtype
    return launch("einsum", kernel, arrays, [output])[0]
