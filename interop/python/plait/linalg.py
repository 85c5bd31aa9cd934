"""Linear algebra, on the matrices of the last two axes.

Decompositions are NumPy's, run as operations. A singular matrix raises `LinAlgError` at the wait.
"""

import math
from functools import partial
from typing import Literal

import numpy as np

from . import _core, _products, _shapes
from ._arguments import Axes, DTypeLike, Values, as_array, checked_axes, floating, require_axes
from ._core import Array
from ._dtypes import finfo, result_type
from ._results import EigResult, LstsqResult, QRResult, SlogdetResult, SVDResult
from ._through_numpy import Kernel, after_wait, call, launch, stand_in

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "matrix_transpose",
    "norm",
    "outer",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "svd",
    "svdvals",
    "tensordot",
    "trace",
    "vecdot",
    "vector_norm",
]


LinAlgError = np.linalg.LinAlgError
cross = _products.cross
matmul = _core.matmul
matrix_transpose = _core.matrix_transpose
tensordot = _products.tensordot
vecdot = _products.vecdot
MatrixOrder = float | Literal["fro", "nuc"]


def _on_matrices(name: str, kernel: Kernel, *inputs: Values) -> list[Array]:
    """A batch of no matrices shows the shapes and dtypes of the results, and costs nothing."""
    arrays = [as_array(x) for x in inputs]
    for x in arrays:
        require_axes(name, x, 2)
    batch = np.broadcast_shapes(*(x.shape[:-2] for x in arrays))
    try:
        models = call(kernel, *(stand_in(x, (0, *x.shape[-2:])) for x in arrays))
    except ValueError as error:
        shapes = " and ".join(str(x.shape) for x in arrays)
        raise type(error)(f"{name}: cannot take shape {shapes}: {error}") from None
    return launch(name, kernel, arrays, [(batch + m.shape[1:], m.dtype) for m in models])


def cholesky(x: Values, /, *, upper: bool = False) -> Array:
    """The triangular factor of a positive definite matrix."""
    return _on_matrices("cholesky", partial(np.linalg.cholesky, upper=upper), x)[0]


def det(x: Values, /) -> Array:
    """The determinant."""
    return _on_matrices("det", np.linalg.det, x)[0]


def slogdet(x: Values, /) -> SlogdetResult:
    """The determinant's sign, and the logarithm of its magnitude."""
    return SlogdetResult(*_on_matrices("slogdet", np.linalg.slogdet, x))


def eig(x: Values, /) -> EigResult:
    """The eigenvalues and eigenvectors, which are complex whatever their values."""
    return EigResult(*_on_matrices("eig", _complex(np.linalg.eig), x))


def eigvals(x: Values, /) -> Array:
    """The eigenvalues, which are complex whatever their values."""
    return _on_matrices("eigvals", _complex(np.linalg.eigvals), x)[0]


def _complex(kernel: Kernel) -> Kernel:
    return lambda a: [part.astype(np.result_type(part, "complex64")) for part in call(kernel, a)]


def eigh(x: Values, /) -> EigResult:
    """The eigenvalues, rising, and the eigenvectors of a Hermitian matrix."""
    return EigResult(*_on_matrices("eigh", np.linalg.eigh, x))


def eigvalsh(x: Values, /) -> Array:
    """The eigenvalues of a Hermitian matrix, rising."""
    return _on_matrices("eigvalsh", np.linalg.eigvalsh, x)[0]


def inv(x: Values, /) -> Array:
    """The inverse."""
    return _on_matrices("inv", np.linalg.inv, x)[0]


def solve(x1: Values, x2: Values, /) -> Array:
    """The x for which `x1 @ x` is x2, which is one vector or else matrices."""
    x2 = as_array(x2)
    if x2.ndim == 1:
        return solve(x1, x2[:, None])[..., 0]
    return _on_matrices("solve", np.linalg.solve, x1, x2)[0]


def lstsq(a: Values, b: Values, rcond: float | None = None) -> LstsqResult:
    """Waits, and gives the least-squares solution of `a @ x = b`, as NumPy does."""
    return LstsqResult(*after_wait(partial(np.linalg.lstsq, rcond=rcond), a, b))


def qr(x: Values, /, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """An orthonormal and an upper triangular factor."""
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: the mode is 'reduced' or 'complete', not {mode!r}")
    return QRResult(*_on_matrices("qr", partial(np.linalg.qr, mode=mode), x))


def svd(x: Values, /, full_matrices: bool = True) -> SVDResult:
    """The singular value decomposition."""
    return SVDResult(*_on_matrices("svd", partial(np.linalg.svd, full_matrices=full_matrices), x))


def svdvals(x: Values, /) -> Array:
    """The singular values, falling."""
    return _on_matrices("svdvals", np.linalg.svdvals, x)[0]


def matrix_rank(x: Values, /, *, rtol: Values | None = None) -> Array:
    """The number of singular values above `rtol` times the greatest."""
    x = as_array(x)
    return _significant(x, svdvals(x), rtol).sum(-1)


def pinv(x: Values, /, *, rtol: Values | None = None) -> Array:
    """The pseudo-inverse, from the singular values that `matrix_rank` counts."""
    x = as_array(x)
    u, s, vh = svd(x, full_matrices=False)
    inverted = _core.where(_significant(x, s, rtol), 1 / s, 0)
    return ((u * inverted[..., None, :]) @ vh).conj().mT


def _significant(x: Array, values: Array, rtol: Values | None) -> Array:
    ratio = max(x.shape[-2:]) * finfo(values).eps if rtol is None else rtol
    return values > values[..., :1] * as_array(ratio)[..., None]


def matrix_power(x: Values, n: int, /) -> Array:
    """The product of n factors x, or of its inverse if n is negative."""
    x = as_array(x)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise LinAlgError(f"matrix_power: expected square matrices, but the shape is {x.shape}")
    if n < 0:
        return matrix_power(inv(x), -n)
    if n == 0:
        return _core.broadcast_to(_core.eye(x.shape[-1], dtype=x.dtype), x.shape).copy()
    result = x.copy()
    for bit in f"{n:b}"[1:]:
        result = result @ result @ x if bit == "1" else result @ result
    return result


def diagonal(x: Values, /, *, offset: int = 0) -> Array:
    """A read-only copy of a diagonal of each matrix."""
    return _shapes.diagonal(x, offset, -2, -1)


def trace(x: Values, /, *, offset: int = 0, dtype: DTypeLike = None) -> Array:
    """The sum of a diagonal of each matrix."""
    return diagonal(x, offset=offset).sum(-1, dtype=dtype)


def outer(x1: Values, x2: Values, /) -> Array:
    """The outer product of two vectors."""
    x1, x2 = as_array(x1), as_array(x2)
    if (x1.ndim, x2.ndim) != (1, 1):
        raise ValueError(f"outer: expected vectors, but the shapes are {x1.shape} and {x2.shape}")
    return _products.outer(x1, x2)


def vector_norm(
    x: Values, /, *, axis: Axes | None = None, keepdims: bool = False, ord: float = 2
) -> Array:
    """`sum(abs(x) ** ord) ** (1 / ord)`, or its limit. For 0, the number that are not 0."""
    x = floating(as_array(x))
    sizes = abs(x.astype(result_type(x, "float32"), copy=False))
    if (ord == math.inf and x.size == 0) or ord == 1:
        result = sizes.sum(axis, keepdims=keepdims)
    elif math.isinf(ord):
        result = (sizes.max if ord > 0 else sizes.min)(axis, keepdims=keepdims)
    elif ord == 0:
        result = (sizes != 0).sum(axis, keepdims=keepdims)
    else:
        total = (sizes**ord).sum(axis, keepdims=keepdims)
        result = _core.sqrt(total) if ord == 2 else total ** (1 / ord)
    return result.astype(finfo(x).dtype, copy=False)


def matrix_norm(x: Values, /, *, keepdims: bool = False, ord: MatrixOrder = "fro") -> Array:
    """A norm of each matrix: "fro", "nuc", or 1, 2 or infinity of either sign."""
    x = as_array(x)
    require_axes("matrix_norm", x, 2)
    if ord == "fro":
        result = vector_norm(x, axis=(-2, -1))
    elif ord == "nuc":
        result = svdvals(x).sum(-1)
    elif isinstance(ord, str) or abs(ord) not in (1, 2, math.inf):
        raise ValueError(f"matrix_norm: there is no order {ord!r}")
    else:
        sizes = (
            svdvals(x) if abs(ord) == 2 else vector_norm(x, axis=-2 if abs(ord) == 1 else -1, ord=1)
        )
        result = vector_norm(sizes, axis=-1, ord=math.copysign(math.inf, ord))
    return result[..., None, None] if keepdims else result


def norm(
    x: Values, ord: MatrixOrder | None = None, axis: Axes | None = None, keepdims: bool = False
) -> Array:
    """`vector_norm` over one axis, or `matrix_norm` over two. By default, the first over all."""
    x = as_array(x)
    axes = checked_axes("norm", axis, x.ndim)
    if ord is None:
        return vector_norm(x, axis=axes, keepdims=keepdims)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2:
        raise ValueError(f"norm: there is no order {ord!r} over {len(axes)} axes")
    result = matrix_norm(_shapes.moveaxis(x, axes, (-2, -1)), ord=ord)
    return _core.expand_dims(result, axes) if keepdims else result
