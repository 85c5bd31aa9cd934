"""Small calls run at once, on buffers that earlier arrays have left. Only time may show either."""

import gc
import itertools
import threading

import numpy as np
import plait
import pytest
from gates import failed_take, held

LINES = [np.s_[:, 0], np.s_[::-1, 1], np.s_[:1, 2], np.s_[0, 0, ...]]


@pytest.mark.parametrize("length", [1, 7, 512, 513, 1024, 1025, 2049])
@pytest.mark.parametrize(
    "dtypes", ["f8 f8", "f4 f8", "f8 i1", "i4 i4", "f2 f2", "c16 f4", "u1 ?"], ids=str
)
def test_evenly_spaced_operands_give_numpys_values(length, dtypes):
    values = np.random.default_rng(length).integers(1, 9, (2, length, 3))

    def results(xp):
        a, b = (xp.array(x, dtype) for x, dtype in zip(values, dtypes.split(), strict=True))
        for left, right in itertools.product(LINES, repeat=2):
            yield a[left] * b[right]
            yield xp.where(a[left] == 3, b[right], 2)
        for right in LINES:
            a[::-1, 1] = b[right]
            a[:, 0] += a[::-1, 2]
            yield a.copy()
        yield xp.broadcast_to(b[0, 0, ...], (length,)) + a[:, 1]

    for found, expected in zip(results(plait), results(np), strict=True):
        np.testing.assert_array_equal(np.asarray(found), expected, strict=True)


def drop_some(size):
    arrays = [plait.ones(size) + i for i in range(12)]
    plait.wait_all()
    arrays.clear()


def test_a_new_array_has_nothing_of_a_dropped_one():
    x = plait.arange(4.0)
    for _ in range(12):
        assert (x.sum() + 1).shape == ()
        cell, row = plait.zeros(()), plait.ones(3)
        cell += 2
        assert (type(cell), cell.item(), row.base, row.nbytes) == (plait.Array, 2, None, 24)
        cell.setflags(write=False)
        cell.setflags(write=True)


@pytest.mark.parametrize("size", [1, 100, 3000])
def test_a_dropped_array_is_not_live(size):
    gc.collect()
    drop_some(size)
    before = plait.memory_stats().live_bytes
    kept = plait.ones(size - 1)
    plait.wait_all()
    assert plait.memory_stats().live_bytes == before + kept.nbytes
    del kept
    thread = threading.Thread(target=drop_some, args=[size])
    thread.start()
    thread.join()
    plait.trim_memory()
    assert plait.memory_stats().live_bytes == before


def test_a_new_array_does_not_wait_for_the_readers_of_a_dropped_one():
    total = plait.zeros(5)
    with held(total):
        for i in range(12):
            total += plait.full(5, i + 1.0)
            assert plait.wait(plait.ones(5) * 2, timeout=60)
    assert total.tolist() == [78] * 5


def test_a_new_array_lacks_the_failure_of_a_dropped_one():
    failed = failed_take(plait.ones(3), 7)
    with pytest.raises(IndexError):
        plait.wait(failed)
    del failed
    assert [plait.empty(1).fill(1) or (plait.ones(1) + 1).item() for _ in range(12)] == [2] * 12


def test_a_new_array_lacks_the_tiles_of_a_dropped_one():
    for _ in range(12):
        tiled = plait.ones((64, 64))
        with plait.tiles(tiled, (8, 8)):
            plait.wait(tiled)
        del tiled
        x = plait.ones((64, 64))
        x[0] = failed_take(plait.ones(3), 7)
        with pytest.raises(IndexError):
            plait.wait(x[-1])


def test_a_body_may_not_use_an_array_that_follows_a_number_that_was_read():
    plait.trim_memory()
    assert float(plait.ones(300).sum()) == 300
    x = plait.ones(1)
    with pytest.raises(plait.Error, match="declare"):
        plait.submit(lambda: x + 1).result()


def test_a_body_owns_what_it_makes_after_its_thread_has_dropped_arrays():
    x = plait.ones(5)
    for lane in "compute", "main_thread":
        drop_some(5)
        assert plait.submit(lambda v: (v + 1) * v, x, lane=lane).result().tolist() == [2] * 5


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex128", "int16"])
def test_a_small_product_gives_numpys_values(dtype):
    values = np.random.default_rng(0).integers(-9, 9, (20, 30)).astype(dtype)
    a = plait.array(values)
    for product in lambda x: x @ x[0], lambda x: x.T @ x, lambda x: x[:, 0] @ x[:, ::2]:
        np.testing.assert_array_equal(product(a).numpy(), product(values), strict=True)


@pytest.mark.parametrize("count", [0, 5, 20_000])
@pytest.mark.parametrize("row", [(), (3,)])
@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
def test_listed_rows_are_set_as_in_numpy(dtype, row, count):
    rng = np.random.default_rng(count)
    chosen, values = rng.integers(-50, 50, count), rng.integers(0, 99, (count, *row))

    def result(xp):
        x, spaced = xp.zeros((50, *row), dtype), xp.zeros((100, *row), dtype)
        x[xp.array(chosen)] = xp.array(values, dtype)  # The last of repeated indices wins.
        spaced[::-2][xp.array(chosen, "int8")] = xp.array(values, dtype)
        x[xp.array([1, 2, 3])] = x[:3]
        with pytest.raises(IndexError):
            x[xp.array([0, 50])] = xp.ones((2, *row), dtype)
        return xp.concatenate([x, spaced])

    np.testing.assert_array_equal(result(plait).numpy(), result(np), strict=True)


def test_an_array_may_list_its_own_rows():
    x = plait.array([1, 2, 0])
    x[x] = plait.array([7, 8, 9])
    assert x.tolist() == [9, 7, 8]
