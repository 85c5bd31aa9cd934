"""Opens the files that each release saved."""

import os
import pickle
import runpy
from pathlib import Path

import numpy as np
import plait
import plait.mx as mx
import pytest

RELEASES = Path(__file__).parents[1] / "releases"
FREEZE = runpy.run_path(str(RELEASES / "freeze.py"))
EXPECTED = FREEZE["arrays"](np)


def each(pattern, since=""):
    paths = sorted(p for p in RELEASES.glob(f"[0-9]*/{pattern}") if p.parents[1].name >= since)
    assert paths, f"no release has {pattern}"
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(RELEASES)))


def check(array, name):
    expected = EXPECTED[name]
    dtype = "bfloat16" if name == "bfloat16" else expected.dtype.name
    assert (type(array), array.device) == (plait.Array, "cpu"), name
    assert (array.dtype.name, array.shape) == (dtype, expected.shape), name
    # As bytes, so that NaN and the sign of zero count.
    assert array.numpy().tobytes() == expected.tobytes(), name


def describe(x):
    return type(x), x.context, x.dtype, x.asnumpy().tolist()


class SkipsMissingNames(pickle.Unpickler):
    def find_class(self, module, name):
        try:
            return super().find_class(module, name)
        except (ImportError, AttributeError):
            return None  # Data that needs this name still fails, since None cannot be called.


def unpickle(path):
    # The files of 0.1.0 also list every function. Those are code, which may move.
    reader = SkipsMissingNames if path.parents[1].name == "0.1.0" else pickle.Unpickler
    with path.open("rb") as file:
        return reader(file).load()


@each("saved/*.npy")
def test_an_npy_file_loads(path):
    check(plait.load(path), path.stem)


@each("saved/arrays.*")
def test_an_archive_loads_whole(path):
    arrays = plait.load(path)
    names = {"bfloat16", *(file.stem for file in path.parent.glob("*.npy"))}
    held = {".npz": names - {"bfloat16"}, ".safetensors": names - {"complex128"}}
    assert set(arrays) == held.get(path.suffix, set(FREEZE["MXNET_HOLDS"]))
    for name in arrays:
        check(arrays[name], name)


@each("saved/protocol*.pickle")
def test_pickled_arrays_open_and_can_be_written(path):
    arrays = unpickle(path)["arrays"]
    assert arrays.keys() == {"bfloat16", *(file.stem for file in path.parent.glob("*.npy"))}
    for name, array in arrays.items():
        check(array, name)
        array[...] = array.copy()


@each("saved/protocol*.pickle")
def test_pickled_dtypes_errors_and_contexts_open(path):
    stored = unpickle(path)
    for name, dtype in stored["dtypes"].items():
        assert (type(dtype), dtype.name) == (plait.DType, name)
    assert (type(stored["error"]), stored["error"].args) == (plait.Error, ("a message",))
    assert stored["contexts"] == [mx.cpu(), mx.cpu(1), mx.gpu(2)]


@each("saved/protocol*.pickle", since="0.2.0")
def test_a_pickled_generator_continues_its_stream(path):
    new, used = unpickle(path)["generators"]
    for rng, expected in new, used:
        assert type(rng) is plait.Rng
        # The last bits of a normal number depend on the machine's logarithm.
        assert FREEZE["draws"](rng) == expected | {"normal": pytest.approx(expected["normal"])}


@each("saved/results.pickle")
def test_pickled_results_with_several_parts_open(path):
    """In 0.2.0 each had a class of Plait's, which its pickle names."""
    results, (reals, integers) = unpickle(path)
    matrix, numbers = np.diag([4.0, 1]), np.array([3, 1, 3])
    factors = "eig", "eigh", "qr", "slogdet", "svd"
    counts = "histogram", "unique_all", "unique_counts", "unique_inverse"
    expected = {
        **{name: getattr(np.linalg, name)(matrix) for name in factors},
        **{name: getattr(np, name)(numbers) for name in counts},
        "lstsq": np.linalg.lstsq(matrix, matrix),
        "topk": plait.topk(numbers, 2),
        "bipartite_matching": plait.bipartite_matching(matrix, 0.5),
    }
    assert results.keys() == expected.keys()
    for name, result in results.items():
        for part, wanted in zip(result, expected[name], strict=True):
            np.testing.assert_allclose(np.asarray(part), np.asarray(wanted), atol=1e-12)
        if hasattr(expected[name], "_fields"):
            assert result._fields == expected[name]._fields
    assert (reals.eps, reals.tiny, integers.min, integers.max) == (2.0**-23, 2.0**-126, -128, 127)


@each("saved/protocol[2-9].pickle")
def test_pickled_mx_arrays_open(path):
    matrix, view = unpickle(path)["mx"]
    assert describe(matrix) == (mx.nd.NDArray, mx.cpu(), np.float32, [[1.5, 2], [3, 4]])
    assert describe(view) == (mx.nd.NDArray, mx.cpu(1), np.int8, [3, 1])


@each("saved/cuda.pickle")
def test_arrays_pickled_on_a_device_open_there(path):
    if plait.cuda_device_count() == 0 and not os.environ.get("PLAIT_REQUIRE_PEERS"):
        pytest.skip("there is no CUDA device, nor the stand-in")
    x, y = unpickle(path)
    assert (x.device, x.dtype.name, x.tolist()) == ("cuda:0", "float64", [0, 1, 2])
    assert describe(y) == (mx.nd.NDArray, mx.gpu(0), np.float32, [1, 1])
