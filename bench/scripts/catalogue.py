"""The table of scripts, and the noise from which they make their inputs."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Run = Callable[[Any, int], Any]


@dataclass(frozen=True)
class Script:
    run: Run
    sizes: dict[str, int]
    by_element: bool  # Whether it is a pure loop over single elements.


SCRIPTS: dict[str, Script] = {}


def script(small: int, large: int, by_element: bool = False) -> Callable[[Run], Run]:
    def register(run: Run) -> Run:
        SCRIPTS[run.__name__] = Script(run, {"small": small, "large": large}, by_element)
        return run

    return register


@functools.cache
def drawn(shape: tuple[int, ...], seed: int) -> Any:
    return importlib.import_module("numpy").random.default_rng(seed).random(shape)


def noise(np: Any, *shape: int, seed: int = 0) -> Any:
    """A new array of values in [0, 1). They are drawn once, so the clock sees only a copy."""
    return np.array(drawn(shape, seed))
