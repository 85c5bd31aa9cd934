"""Results with several parts."""

from collections import namedtuple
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


# Pickles that 0.2.0 stored name these classes, so their names and fields must not change.
EigResult = namedtuple("EigResult", "eigenvalues eigenvectors")
Histogram = namedtuple("Histogram", "hist bin_edges")
LstsqResult = namedtuple("LstsqResult", "x residuals rank singular_values")
QRResult = namedtuple("QRResult", "Q R")
SlogdetResult = namedtuple("SlogdetResult", "sign logabsdet")
SVDResult = namedtuple("SVDResult", "U S Vh")
UniqueAllResult = namedtuple("UniqueAllResult", "values indices inverse_indices counts")
UniqueCountsResult = namedtuple("UniqueCountsResult", "values counts")
UniqueInverseResult = namedtuple("UniqueInverseResult", "values inverse_indices")
