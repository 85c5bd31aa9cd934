"""Writes tests/releases/VERSION: a file in every format that this build saves.

The tests evaluate `arrays` with NumPy to know what every release's files hold. So add cases, but
never change or remove one.
"""

import hashlib
import pickle
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import plait
import plait.mx as mx

MXNET_HOLDS = "bool", "int8", "uint8", "int32", "int64", "float16", "bfloat16", "float32", "float64"
# Protocol 1 names the same functions as 0, and 3 differs from 2 and 4 only as they do.
PROTOCOLS = 0, 2, 4, 5


def extremes() -> dict[str, list[Any]]:
    """Six values of each dtype."""

    def reals(least: float, most: float) -> list[float]:
        return [-0.0, 1.5, least, most, -np.inf, np.nan]

    values: dict[str, list[Any]] = {"bool": [True, False, False, True, True, False]}
    for bits in 8, 16, 32, 64:
        values[f"int{bits}"] = [0, 1, 2, -1, -(2 ** (bits - 1)), 2 ** (bits - 1) - 1]
        values[f"uint{bits}"] = [0, 1, 2, 3, 2 ** (bits - 1), 2**bits - 1]
    values["bfloat16"] = reals(2.0**-133, 255 * 2.0**120)
    for name in "float16", "float32", "float64", "complex64", "complex128":
        info = np.finfo(name)
        values[name] = reals(float(info.smallest_subnormal), float(info.max))
        if "complex" in name:
            values[name] = [complex(x, i) for i, x in enumerate(values[name])]
    return values


def arrays(xp: ModuleType) -> dict[str, Any]:
    """The stored arrays, made by Plait or by NumPy, which holds bfloat16's values as float32."""
    cases = {
        name: xp.asarray(values, "float32" if (xp, name) == (np, "bfloat16") else name).reshape(
            2, 3
        )
        for name, values in extremes().items()
    }
    grid = xp.arange(12, dtype="int32").reshape(3, 4)
    locked = np.arange(3, dtype="int32")
    locked.flags.writeable = False
    return cases | {
        "no_axes": xp.asarray(7, "int32"),
        "element": grid[1, 2, ...],
        "empty": xp.zeros((2, 0, 3), "int32"),
        "most_axes": xp.ones((1,) * 31 + (2,), "int32"),
        "transposed": grid.T,
        "sliced": grid[1:, 1::2],
        "reversed": grid[::-1, ::-2],
        "broadcast": xp.broadcast_to(grid[0], (2, 4)),
        "read_only": xp.from_dlpack(locked),
    }


def draws(rng: plait.Rng) -> dict[str, Any]:
    """The next numbers of each distribution."""
    return {
        "uniform": rng.uniform(5).tolist(),
        "integers": rng.integers(5, low=-(2**62), high=2**62).tolist(),
        "normal": rng.normal(5).tolist(),
    }


def generators() -> list[tuple[plait.Rng, dict[str, Any]]]:
    """A new generator and a used one, each with what it draws next."""

    def after(seed: int, count: int) -> plait.Rng:
        rng = plait.Rng(seed)
        for _ in range(count):
            rng.uniform(7)
        return rng

    return [(after(*state), draws(after(*state))) for state in ((3, 0), (2**64 - 1, 100))]


def objects(protocol: int) -> dict[str, Any]:
    """All that can be pickled without a device."""
    stored = {
        "arrays": arrays(plait),
        "dtypes": {name: plait.DType(name) for name in extremes()},
        "error": plait.Error("a message"),
        "contexts": [mx.cpu(), mx.cpu(1), mx.gpu(2)],
        "generators": generators(),
    }
    if protocol >= 2:  # The earlier ones refuse a class with slots.
        stored["mx"] = [
            mx.nd.array([[1.5, 2], [3, 4]]),
            mx.nd.array([1, 2, 3], mx.cpu(1), "int8")[::-2],
        ]
    return stored


def save_files(folder: Path) -> None:
    on_device = plait.arange(3.0, device="cuda:0"), mx.nd.ones(2, mx.gpu(0))
    folder.mkdir(parents=True)
    (folder / "cuda.pickle").write_bytes(pickle.dumps(on_device, 4))
    for protocol in PROTOCOLS:
        (folder / f"protocol{protocol}.pickle").write_bytes(
            pickle.dumps(objects(protocol), protocol)
        )
    cases = arrays(plait)
    numpy_holds = {name: x for name, x in cases.items() if name != "bfloat16"}
    for name, x in numpy_holds.items():
        plait.save(folder / f"{name}.npy", x)
    plait.save(folder / "arrays.npz", numpy_holds)
    mx.nd.save(folder / "arrays.params", {name: cases[name] for name in MXNET_HOLDS})
    del cases["complex128"]
    plait.save(folder / "arrays.safetensors", cases)


def main() -> None:
    folder = Path(__file__).parent / plait.__version__
    if (folder / "SHA256SUMS").exists():
        sys.exit(
            f"freeze: {plait.__version__} is frozen already; raise the version and build again"
        )
    save_files(folder / "saved")
    sums = [
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder)}\n"
        for path in sorted(folder.glob("*/*"))
    ]
    (folder / "SHA256SUMS").write_text("".join(sums))


if __name__ == "__main__":
    main()
