"""A five-point stencil with boundary statements: as array code, and as loops for Numba."""

import importlib
from collections.abc import Callable
from typing import Any

SIDE, STEPS = 4096, 20


def with_slices(u: Any, v: Any) -> Any:
    for _ in range(STEPS):
        v[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
        v[:, 0] = v[:, 1]
        v[:, -1] = v[:, -2]
        v[0, :] = 1.0
        v[-1, :] = v[-2, :]
        u, v = v, u
    return u


def compiled_by_numba() -> Callable[[Any, Any], Any]:
    numba: Any = importlib.import_module("numba")
    prange = numba.prange

    def step(u: Any, v: Any) -> None:
        for i in prange(1, SIDE - 1):
            for j in range(1, SIDE - 1):
                v[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
            v[i, 0] = v[i, 1]
            v[i, -1] = v[i, -2]

    compiled = numba.njit(step, parallel=True)

    def with_loops(u: Any, v: Any) -> Any:
        for _ in range(STEPS):
            compiled(u, v)
            v[0, :] = 1.0
            v[-1, :] = v[-2, :]
            u, v = v, u
        return u

    return with_loops
