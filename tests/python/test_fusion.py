"""Fusion, small operators and tiles, as Python meets them."""

import os
import subprocess
import sys

import numpy as np
import plait
import pytest


def run(code, **environment):
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | environment
    return subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)


def test_the_switch_turns_fusion_off_and_names_a_bad_value(tmp_path):
    code = f"""
import plait
x = plait.ones(100_000)
with plait.trace({str(tmp_path / "t.txt")!r}):
    for _ in range(100):  # A pause between two operators may part them.
        plait.wait(x * 2 + 1)
    plait.wait_all()
print(open({str(tmp_path / "t.txt")!r}).read())
"""
    assert "multiply+add" in run(code, PLAIT_FUSE="1").stdout
    unfused = run(code, PLAIT_FUSE="0").stdout
    assert '"multiply"' in unfused and '"add"' in unfused
    assert 'PLAIT_FUSE is "off", but must be 0 or 1' in run(code, PLAIT_FUSE="off").stderr


def test_a_thread_with_a_small_stack_leaves_kernels_to_the_workers():
    code = """
import plait, threading
threading.stack_size(53248)  # The least that Python 3.14 allows.
x = plait.ones((64, 64), dtype="int32")
thread = threading.Thread(target=lambda: print(float((x + 0.5).T.sum(0)[0])))
thread.start()
thread.join()
"""
    assert run(code).stdout == "96.0\n"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("exponent", [2, 3, 4, -1, -2, -3, 0.5, 1.5, -0.5, -1.5])
def test_constant_powers_are_those_of_an_array_of_exponents(dtype, exponent):
    random = np.random.default_rng(1)
    limits = np.finfo(dtype)
    edges = [0, -0.0, np.inf, -np.inf, np.nan, -2, limits.max, limits.tiny, limits.tiny / 8]
    values = np.exp(random.normal(0, 1, 3000) * random.choice([1, limits.maxexp / 8], 3000))
    with np.errstate(over="ignore"):
        x = plait.asarray(np.append(values, edges).astype(dtype))
    found, expected = (x**exponent).numpy(), (x ** plait.full_like(x, exponent)).numpy()
    np.testing.assert_array_max_ulp(found, expected, 1)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32", "uint32", "int64", "uint64"])
def test_quotients_by_a_constant_are_numpys(dtype):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(1).integers(limits.min, limits.max, 200, dtype, endpoint=True)
    values[:3] = limits.min, limits.max, 0
    for divisor in (2, 3, 7, 64, limits.max // 2 + 1, limits.max - 1, limits.max):
        np.testing.assert_array_equal(plait.asarray(values) // divisor, values // divisor)
        np.testing.assert_array_equal(plait.asarray(values) % divisor, values % divisor)


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_many_short_lines_sort_and_reduce_as_in_numpy(dtype):
    for length in (1, 2, 3, 17, 21, 64, 100, 255, 512, 513):
        values = np.random.default_rng(length).integers(-9, 9, (37, length)).astype(dtype)
        x = plait.asarray(values)
        np.testing.assert_array_equal(plait.sort(x), np.sort(values))
        np.testing.assert_array_equal(plait.argsort(x), np.argsort(values, kind="stable"))
        for axis in (0, 1):
            np.testing.assert_array_equal(x.sum(axis), values.sum(axis))
            np.testing.assert_array_equal(x.argmax(axis), values.argmax(axis))


def test_large_zeros_are_zeros_though_the_pool_holds_a_used_block():
    assert float(plait.ones(5_000_000).sum()) == 5_000_000
    plait.wait_all()
    assert not plait.zeros(5_000_000).any()


def test_tiles_give_views_also_once_they_are_closed():
    x = plait.zeros((5, 4))
    with plait.tiles(x, (2, 4)) as t:
        assert (t.grid, len(t), t[-1, 0].shape) == ((3, 1), 3, (1, 4))
        for value, tile in enumerate(t):
            plait.push(lambda c, tile=tile, value=value: c.view(tile).fill(value), writes=[tile])
        with pytest.raises(IndexError, match="no tile"):
            t[3, 0]
        with pytest.raises(plait.Error, match="already tiled"):
            plait.tiles(x, (1, 1))
    t[0, 0] += 7
    assert [int(tile[0, 0]) for tile in reversed(t)] == [2, 1, 7]
    assert plait.tiles(x, (1, 1)).grid == (5, 4)


def test_a_tiling_that_a_fork_cuts_off_still_heals_tile_by_tile():
    code = """
import os, plait
x = plait.zeros(4)
held = []
plait.push_async(lambda context, done: held.append(done), writes=[x])
with plait.tiles(x, 2):
    if os.fork() == 0:
        x[:2] = 1
        print(x[:2].tolist(), "forked" in repr(x[2:]), flush=True)
        os._exit(0)
    os.wait()
held[0]()
"""
    assert run(code).stdout == "[1.0, 1.0] True\n"


def test_a_body_that_views_an_undeclared_tile_fails_only_its_own():
    x = plait.zeros(4)
    with plait.tiles(x, 2) as t:
        other = t[1]
        plait.push(lambda context: context.view(other), writes=[t[0]])
        with pytest.raises(plait.Error, match="every tile"):
            plait.wait(x[:1])
        plait.wait(x[2:])
        plait.clear_failure(x[:1])
    assert x.tolist() == [0] * 4


def test_a_shared_array_stays_coherent_when_tiled():
    values = np.arange(100_000.0)
    x = plait.from_dlpack(values)
    with plait.tiles(x, (30_000,)):
        x[1:] = x[:-1] * 2
        assert values[30_000] == 59_998
