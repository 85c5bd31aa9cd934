"""Fourier transforms. They are NumPy's, run as operations."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from . import _core
from ._arguments import Axes, DTypeLike, Values, as_array, checked_axes, checked_axis, integers
from ._core import Array
from ._shapes import roll
from ._through_numpy import call, launch, stand_in

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]


Norm = Literal["backward", "ortho", "forward"] | None
Several = Sequence[int] | None


def _transform(function: Any, x: Array, **options: Any) -> Array:
    """A batch of no arrays shows the result's shape and dtype, so axes count from the last."""
    kernel = partial(function, **options)
    (model,) = call(kernel, stand_in(x, (0, *x.shape)))
    return launch(function.__name__, kernel, [x], [(model.shape[1:], model.dtype)])[0]


def _along_one(function: Any, x: Values, n: int | None, axis: int, norm: Norm) -> Array:
    x = as_array(x)
    axis = checked_axis(function.__name__, axis, x.ndim) - x.ndim
    return _transform(function, x, n=None if n is None else integers(n)[0], axis=axis, norm=norm)


def _along_several(function: Any, x: Values, s: Several, axes: Several, norm: Norm) -> Array:
    x = as_array(x)
    if axes is None:
        axes = range(-(x.ndim if s is None else len(s)), 0)
    axes = [checked_axis(function.__name__, axis, x.ndim) - x.ndim for axis in axes]
    return _transform(function, x, s=None if s is None else integers(s), axes=axes, norm=norm)


def fft(x: Values, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The discrete Fourier transform, of the input cut or padded to n points."""
    return _along_one(np.fft.fft, x, n, axis, norm)


def ifft(x: Values, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `fft`."""
    return _along_one(np.fft.ifft, x, n, axis, norm)


def rfft(x: Values, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The transform of real input, without the negative frequencies."""
    return _along_one(np.fft.rfft, x, n, axis, norm)


def irfft(x: Values, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `rfft`, with n points."""
    return _along_one(np.fft.irfft, x, n, axis, norm)


def hfft(x: Values, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The real transform of half of a Hermitian signal."""
    return _along_one(np.fft.hfft, x, n, axis, norm)


def ihfft(x: Values, /, n: int | None = None, axis: int = -1, norm: Norm = "backward") -> Array:
    """The inverse of `hfft`."""
    return _along_one(np.fft.ihfft, x, n, axis, norm)


def fftn(x: Values, /, s: Several = None, axes: Several = None, norm: Norm = "backward") -> Array:
    """`fft` over several axes, by default all."""
    return _along_several(np.fft.fftn, x, s, axes, norm)


def ifftn(x: Values, /, s: Several = None, axes: Several = None, norm: Norm = "backward") -> Array:
    """`ifft` over several axes, by default all."""
    return _along_several(np.fft.ifftn, x, s, axes, norm)


def rfftn(x: Values, /, s: Several = None, axes: Several = None, norm: Norm = "backward") -> Array:
    """`rfft` over several axes, by default all."""
    return _along_several(np.fft.rfftn, x, s, axes, norm)


def irfftn(x: Values, /, s: Several = None, axes: Several = None, norm: Norm = "backward") -> Array:
    """`irfft` over several axes, by default all."""
    return _along_several(np.fft.irfftn, x, s, axes, norm)


def fft2(
    x: Values, /, s: Several = None, axes: Several = (-2, -1), norm: Norm = "backward"
) -> Array:
    """`fftn`, by default over the last two axes."""
    return _along_several(np.fft.fft2, x, s, axes, norm)


def ifft2(
    x: Values, /, s: Several = None, axes: Several = (-2, -1), norm: Norm = "backward"
) -> Array:
    """`ifftn`, by default over the last two axes."""
    return _along_several(np.fft.ifft2, x, s, axes, norm)


def rfft2(
    x: Values, /, s: Several = None, axes: Several = (-2, -1), norm: Norm = "backward"
) -> Array:
    """`rfftn`, by default over the last two axes."""
    return _along_several(np.fft.rfft2, x, s, axes, norm)


def irfft2(
    x: Values, /, s: Several = None, axes: Several = (-2, -1), norm: Norm = "backward"
) -> Array:
    """`irfftn`, by default over the last two axes."""
    return _along_several(np.fft.irfft2, x, s, axes, norm)


def fftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike = None, device: str | None = None
) -> Array:
    """The frequencies of `fft`, for n samples that are d apart."""
    return _core.asarray(np.fft.fftfreq(n, d), dtype, device=device)


def rfftfreq(
    n: int, /, d: float = 1.0, *, dtype: DTypeLike = None, device: str | None = None
) -> Array:
    """The frequencies of `rfft`, for n samples that are d apart."""
    return _core.asarray(np.fft.rfftfreq(n, d), dtype, device=device)


def fftshift(x: Values, /, axes: Axes | None = None) -> Array:
    """Moves the frequency 0 to the middle."""
    return _shifted("fftshift", as_array(x), axes, 1)


def ifftshift(x: Values, /, axes: Axes | None = None) -> Array:
    """The inverse of `fftshift`."""
    return _shifted("ifftshift", as_array(x), axes, -1)


def _shifted(caller: str, x: Array, axes: Axes | None, sign: int) -> Array:
    axes = checked_axes(caller, axes, x.ndim)
    return roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes)
