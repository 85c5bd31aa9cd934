"""Results with several parts."""

from typing import NamedTuple

from ._core import Array


class TopK(NamedTuple):
    """From `topk`."""

    values: Array
    indices: Array


class Matching(NamedTuple):
    """From `bipartite_matching`."""

    rows: Array
    cols: Array


class UniqueAllResult(NamedTuple):
    """From `unique_all`."""

    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    """From `unique_counts`."""

    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    """From `unique_inverse`."""

    values: Array
    inverse_indices: Array


class Histogram(NamedTuple):
    """From `histogram`."""

    hist: Array
    bin_edges: Array


class EigResult(NamedTuple):
    """From `linalg.eig` and `linalg.eigh`."""

    eigenvalues: Array
    eigenvectors: Array


class QRResult(NamedTuple):
    """From `linalg.qr`."""

    Q: Array
    R: Array


class SlogdetResult(NamedTuple):
    """From `linalg.slogdet`."""

    sign: Array
    logabsdet: Array


class SVDResult(NamedTuple):
    """From `linalg.svd`."""

    U: Array
    S: Array
    Vh: Array


class LstsqResult(NamedTuple):
    """From `linalg.lstsq`."""

    x: Array
    residuals: Array
    rank: Array
    singular_values: Array
