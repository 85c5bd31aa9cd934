"""Runs the Python programs of each past release, and opens the files that it saved."""

import importlib
import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import plait
import plait.mx as mx
import pytest

RELEASES = Path(__file__).parents[1] / "releases"
EXPECTED = runpy.run_path(str(RELEASES / "freeze.py"))["arrays"](np)


def each(pattern):
    paths = sorted(RELEASES.glob(f"[0-9]*/{pattern}"))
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


@each("docs/*.py")
def test_a_program_of_the_docs_runs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path), run_name="__main__")


@each("examples/track.py")
def test_the_tracker_follows_a_generated_scene(path):
    output = subprocess.check_output([sys.executable, path], text=True)
    assert output == "frames=300 detections=1260 matches=1232 tracks=28 longest=60\n"


@each("saved/*.npy")
def test_an_npy_file_loads(path):
    check(plait.load(path), path.stem)


@each("saved/protocol*.pickle")
def test_pickled_arrays_open_and_can_be_written(path):
    arrays = pickle.loads(path.read_bytes())["arrays"]
    assert arrays.keys() == {"bfloat16", *(file.stem for file in path.parent.glob("*.npy"))}
    for name, array in arrays.items():
        check(array, name)
        array[...] = array.copy()


@each("saved/protocol*.pickle")
def test_pickled_dtypes_errors_and_contexts_open(path):
    stored = pickle.loads(path.read_bytes())
    for name, dtype in stored["dtypes"].items():
        assert (type(dtype), dtype.name) == (plait.DType, name)
    assert (type(stored["error"]), stored["error"].args) == (plait.Error, ("a message",))
    assert stored["contexts"] == [mx.cpu(), mx.cpu(1), mx.gpu(2)]


@each("saved/protocol*.pickle")
def test_pickled_functions_and_classes_are_todays(path):
    for (module, name), value in pickle.loads(path.read_bytes())["names"].items():
        assert value is getattr(importlib.import_module(module), name), name


@each("saved/protocol[2-9].pickle")
def test_pickled_mx_arrays_open(path):
    matrix, view = pickle.loads(path.read_bytes())["mx"]
    assert describe(matrix) == (mx.nd.NDArray, mx.cpu(), np.float32, [[1.5, 2], [3, 4]])
    assert describe(view) == (mx.nd.NDArray, mx.cpu(1), np.int8, [3, 1])


@each("saved/cuda.pickle")
def test_arrays_pickled_on_a_device_open_there(path):
    if plait.cuda_device_count() == 0 and not os.environ.get("PLAIT_REQUIRE_PEERS"):
        pytest.skip("there is no CUDA device, nor the stand-in")
    x, y = pickle.loads(path.read_bytes())
    assert (x.device, x.dtype.name, x.tolist()) == ("cuda:0", "float64", [0, 1, 2])
    assert describe(y) == (mx.nd.NDArray, mx.gpu(0), np.float32, [1, 1])
