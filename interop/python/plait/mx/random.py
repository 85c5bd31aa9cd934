"""`mx.random` and `mx.nd.random`. The values are not MXNet's."""

from collections.abc import Sequence

from numpy.typing import DTypeLike

import plait

from ._ndarray import Context, NDArray, device_of

__all__ = ["seed", "uniform"]

_rng: plait.Rng | None = None  # Made on first use, so that importing starts no engine.


def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Restarts the one stream that all contexts share."""
    global _rng
    _rng = plait.Rng(int(seed_state) % 2**64)


def uniform(
    low: float = 0,
    high: float = 1,
    shape: int | Sequence[int] = 1,
    dtype: DTypeLike | Context | None = None,
    ctx: Context | None = None,
) -> NDArray:
    """Values in [low, high), by default float32. The context may stand in place of the dtype."""
    global _rng
    _rng = _rng or plait.Rng(0)
    if isinstance(dtype, Context):
        dtype, ctx = None, dtype
    return NDArray(_rng.uniform(shape, low=low, high=high, dtype=dtype, device=device_of(ctx)), ctx)
