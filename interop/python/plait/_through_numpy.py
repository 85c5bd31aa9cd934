"""Operators whose kernels are NumPy's functions."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arguments import Shape, Values, as_array
from ._core import Array, Context
from ._engine import push_operator

Kernel = Callable[..., Any]


def numpy_dtype(x: Array) -> np.dtype[Any]:
    """That in which a kernel gets the elements."""
    return np.dtype("float32" if x.dtype == "bfloat16" else x.dtype.name)


def stand_in(x: Array, shape: Shape) -> NDArray[Any]:
    """A small array on which a kernel checks its arguments, and shows what it will return."""
    return np.ones(shape, numpy_dtype(x))


def frozen(option: Any) -> Any:
    """An option as it is now, for a kernel that runs later. It waits for an array."""
    return option if option is None or np.isscalar(option) else np.array(option)


def call(kernel: Kernel, *values: Any) -> tuple[Any, ...]:
    """The parts of its result. Like any operator, it is silent about overflow."""
    with np.errstate(all="ignore"):
        result = kernel(*values)
    return tuple(result) if isinstance(result, tuple | list) else (result,)


def launch(
    name: str, kernel: Kernel, inputs: Sequence[Array], outputs: Sequence[tuple[Shape, Any]]
) -> list[Array]:
    """Pushes `kernel(*inputs)`, whose results have these shapes and dtypes."""
    inputs = [_core._steady(name, x) for x in inputs]
    if _core._runs_in_body(name, inputs):
        parts = zip(call(kernel, *map(Array.numpy, inputs)), outputs, strict=True)
        return [_core.asarray(part, dtype) for part, (_, dtype) in parts]
    results = tuple(_core.empty(shape, dtype) for shape, dtype in outputs)

    def body(context: Context) -> None:
        for result, part in zip(results, call(kernel, *map(context.view, inputs)), strict=True):
            context.view(result)[...] = part

    push_operator(name, body, inputs, results)
    return list(results)


def launch_one(name: str, kernel: Kernel, inputs: Sequence[Array], shape: Shape) -> Array:
    """For a kernel with one result, which also takes inputs that have one element each."""
    (model,) = call(kernel, *(stand_in(x, (1,) * x.ndim) for x in inputs))
    return launch(name, kernel, inputs, [(shape, model.dtype)])[0]


def after_wait(kernel: Kernel, *inputs: Values) -> list[Array]:
    """For results whose shapes depend on the data. They are on the device of the first input."""
    arrays = [as_array(x) for x in inputs]
    parts = call(kernel, *map(Array.numpy, arrays))
    return [_core.asarray(part, device=arrays[0].device) for part in parts]
