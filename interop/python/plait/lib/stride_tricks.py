"""Views whose elements overlap."""

from .._arguments import Axes, Values, as_array, checked_axis, integers
from .._core import Array

__all__ = ["sliding_window_view"]


def sliding_window_view(x: Values, window_shape: Axes, axis: Axes | None = None) -> Array:
    """A read-only view of every window along the axes. Each adds a last axis."""
    x = as_array(x)
    widths, axes = integers(window_shape), range(x.ndim) if axis is None else integers(axis)
    if len(widths) != len(axes):
        raise ValueError(f"sliding_window_view: {len(widths)} widths do not fit {len(axes)} axes")
    for width, at in zip(
        widths, [checked_axis("sliding_window_view", a, x.ndim) for a in axes], strict=True
    ):
        x = x._windows(width, at)
    return x
