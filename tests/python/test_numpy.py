"""Sharing with NumPy, the fallback to it, and its protocols."""

import _thread
import collections
import gc
import importlib
import json
import pickle
import threading
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plait
import pytest
from exchange import needs_writable_imports
from gates import failed_take, held, hold


def later(action):
    """For a call that must wait: it is let go once it has had the time to return too soon."""
    timer = threading.Timer(0.02, action)
    timer.start()
    return timer


def is_shared(x):
    """A push that writes it finishes before it returns."""
    gate = plait.Var()
    timer = later(hold(gate))
    finished = plait.submit(int, reads=[gate], writes=[x]).done()
    timer.join()
    return finished


def is_private(x):
    """A push that writes it returns though it cannot run."""
    with held(gate := plait.Var()):
        return not plait.submit(int, reads=[gate], writes=[x]).done()


@pytest.mark.parametrize(
    "module",
    [
        "",
        ".linalg",
        ".fft",
        ".random",
        ".ma",
        ".lib",
        ".testing",
        ".polynomial.legendre",
        ".lib.stride_tricks",
    ],
)
def test_every_public_name_resolves(module):
    theirs, ours = (importlib.import_module(package + module) for package in ("numpy", "plait"))
    assert [n for n in dir(theirs) if n[0] != "_" and not hasattr(ours, n)] == []
    assert not hasattr(ours, "nonsense")


def test_an_array_has_every_public_attribute():
    assert [n for n in dir(np.ndarray) if n[0] != "_" and not hasattr(plait.eye(2), n)] == []
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("plait.nonsense")


PROGRAMS = """
np.asarray(x)[0, 0] = 9 | x
np.asarray(x[::-1, ::-2])[0] = -1 | x
np.frombuffer(x[1])[2] = 5; memoryview(x.T)[1, 0] = 7.0 | x
np.ravel(x)[4] = 9; xp.ravel(x[:, ::2])[0] = 5 | x
xp.einsum("ii->i", x)[:] = 0; np.einsum("ii->i", x)[0] = 3 | x
z = x * 1j; re, im = z.real, z.imag; z += 1; im[0] = 4; z.real = re * 2 | z, re, im
d = x.diagonal(); x *= 2; x.flat[::4] = 1; f = x.flat; x += 1; f[1] = 0 | x, d
b = x.view("uint8"); b[:, 7] ^= 128; i = x.view("i8")[0]; i += x.view("i4")[0, :3] | b, i
m = xp.ma.masked_array(x, x > 6); x += 1; m[0, 0] = 50 | x, m.sum()
w = xp.lib.stride_tricks.as_strided(x, (2, 2), (8, 8)); x += 1; w[0, 1] = 0 | x, w
for v in xp.nditer(x, op_flags=["readwrite"]): v[...] *= 2 | x
xp.add.at(x, ([0, 0], [1, 1]), 1); xp.copyto(x, 0, where=x > 6); np.fill_diagonal(x, 3) | x
xp.nan_to_num(xp.divide(x, x - 1, out=x, where=x > 3), copy=False); x.T.partition(1) | x
h = np.zeros((3, 3)); xp.transpose(h)[0] = x[0]; xp.add(h, x, out=h); xp.ravel(h)[1] = 7 | h
y = x.T * 2; y.T.reshape(-1)[1] = 0; y.reshape(-1)[0] = 5 | y, y.ravel("K"), y.strides
x.shape = (9,); x.flags.writeable = False; x.setflags(write=True); x.resize(9) | x
r = xp.random.default_rng(1); r.shuffle(x) | x, r.normal(size=2), r.choice(x[0], 2, p=[0.5, 0, 0.5])
r = xp.random; r.seed(2); r.shuffle(x); rows = list(x); r.shuffle(rows) | rows, r.rand(2)
r = pickle.loads(pickle.dumps(xp.random.RandomState(3))); r.shuffle(x) | x, r.choice(5, 2, False)
xp.apply_along_axis(lambda v: v.sort(), 0, x[::-1]) | x
pass | xp.r_[x[0], x.max(), 1:3], xp.mgrid[: x.max() : 3], xp.c_[x, x]
w = xp.full(3, 2**62) | xp.average(x[0], weights=w), xp.full(1, np.uint8(200)) * 2
i = xp.array([-128, 1, 2], "i1") | xp.fabs(i), xp.reciprocal(i), xp.rint(i), xp.round(i > 0)
pass | xp.arange(0, 2, 0.5, int), x.var(ddof=9), xp.linalg.pinv(xp.diag([1, 6e-16]))
v = xp.array([np.nan, 1e30, -1e30, -1.5, 300]) | v.astype("u1"), v.astype("i4"), v.astype(int)
pass | x == None, x == "text", x + 2**70, xp.array(["a", "bc"]), xp.arange(2).astype(">i2")
xp.ndarray.fill(x[0], 3) | xp.ndarray.copy(x), xp.array([None, 1], ndmin=2), xp.zeros(2, "M8[s]")
for a, b in xp.nditer([x[0], x[1]], op_flags=["readwrite"]): a += b | x
pass | xp.piecewise(x, [x > 4, x < 2], [1, lambda v: -v]), xp.select([x > 4], [x])
v = xp.tile(xp.array([np.nan, 3e9, -1.5], "f4"), 20_001) | v.astype("i4"), v[::-2].astype("i2")
pass | np.sum(x, where=x > 2), np.concatenate(collections.deque([x, x])), xp.trace(x, 1)
"""


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("program", PROGRAMS.strip().splitlines())
def test_a_program_gives_what_it_does_in_numpy(program):
    def run(xp):
        names = globals() | {"xp": xp, "x": xp.arange(9.0).reshape(3, 3) + 1}
        statements, results = program.split(" | ")
        exec(statements, names)
        return eval(f"[{results}]", names)

    for ours, theirs in zip(run(plait), run(np), strict=True):
        np.testing.assert_array_equal(np.asarray(ours), np.asarray(theirs), strict=True)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("plait.linalg.cholesky(-plait.eye(2))", np.linalg.LinAlgError),
        ("plait.linalg.solve(plait.ones((2, 2)), plait.ones(2))", np.linalg.LinAlgError),
        ("x[plait.arange(9)]", IndexError),
        ("x.__setitem__([0, 7], 1)", IndexError),
        ("plait.take(x, plait.asarray([-4]))", IndexError),
        ("plait.arange(3) ** plait.arange(-1, 2)", ValueError),
        ("plait.ones(1, 'uint8') + 300", OverflowError),
        ("x.setflags(write=False), x.__iadd__(1)", ValueError),
    ],
)
def test_what_numpy_raises_is_raised_at_the_call(call, error):
    x = plait.zeros(3)
    with pytest.raises(error):
        eval(call)
    assert x.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "call",
    [
        "1 / x",
        "plait.log(x)",
        "big.sum()",
        "big @ big",
        "big.astype('f4')",
        "big.cumsum()",
        "x.max() / x.max()",
        "big.__imul__(9)",
    ],
)
def test_what_errstate_asks_to_raise_is_raised_at_the_call(call):
    names = {"plait": plait, "x": plait.zeros(3), "big": plait.full(3, 1e308)}
    with plait.errstate(all="raise"), pytest.raises(FloatingPointError):
        eval(call, names)
    assert isinstance(eval(call, names), plait.Array)


def test_a_view_waits_for_readers_and_makes_operators_and_pushes_finish():
    x, gate = plait.ones(50_000), plait.zeros(1)
    release = hold(gate)
    earlier = x + gate
    timer = later(release)
    view = np.asarray(x)
    view[:] = 2
    doubled = x * 2
    plait.push(lambda: x.__iadd__(1), writes=[x])
    assert (view[-1], is_shared(x)) == (3, True)
    view[:] = 0
    del view
    assert (earlier.min(), doubled.min(), is_private(x)) == (1, 4, True)
    timer.join()


def test_in_a_body_a_view_shows_what_was_declared():
    def body(a, b):
        np.asarray(b)[:] = np.cumsum(np.asarray(a)) + plait.linalg.norm(a, 1)
        return np.asarray(a).flags.writeable

    a, b = plait.ones(2), plait.zeros(2)
    with held(a):
        writable = plait.submit(body, a, b, writes=[b])
        a += 100
    assert (b.tolist(), writable.result()) == ([3, 4], False)
    with pytest.raises(plait.Error):
        plait.submit(lambda: plait.median(a)).result()


def test_a_copy_that_nobody_asked_for_is_read_only():
    x = plait.ones(2, "bfloat16")
    unaligned = np.zeros(17, np.uint8)[1:].view(np.int64)
    for copy in np.asarray(x), plait.from_dlpack(plait.ones(2)[::-1]), plait.from_dlpack(unaligned):
        with pytest.raises(ValueError, match="read-only"):
            copy[0] = 1
    with pytest.raises(ValueError, match="read-only"):
        plait.put(x, 0, 5)
    assert np.array(x).flags.writeable and x.numpy().flags.writeable
    assert plait.moveaxis(x[None], 0, 1).dtype == plait.bfloat16


def test_the_fallback_waits_for_readers_only_of_what_it_writes():
    x, gate = plait.ones(3), plait.zeros(3)
    release = hold(gate)
    earlier = x + gate
    assert plait.median(x) == 1
    timer = later(release)
    plait.put(x, 0, 5)
    assert (earlier.tolist(), x.tolist(), is_private(x)) == ([1, 1, 1], [5, 1, 1], True)
    timer.join()


def test_a_function_of_the_layout_does_not_wait():
    x = plait.ones((2, 2), complex)
    with held(x):
        views = [*plait.split(x, 2), plait.moveaxis(x, 0, 1), x.real, x.diagonal(), x.view("u1")]
        assert (plait.shape(x), x.strides, x.flags.c_contiguous) == ((2, 2), (32, 16), True)
    assert {type(view) for view in views} == {plait.Array} and is_private(x)


def test_results_are_adopted_without_a_copy_and_are_not_shared():
    x = plait.ones(1 << 20)
    plait.wait(x)
    tracemalloc.start()
    result = plait.cbrt(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert x.nbytes <= peak < 1.1 * x.nbytes  # NumPy made the result, and nothing else.
    for each in result, *plait.nonzero(plait.eye(2)), plait.linalg.svd(plait.eye(2)).U:
        assert type(each) is plait.Array and is_private(each)


def test_what_something_else_refers_to_stays_numpys():
    kept = np.ones(3)
    for result in plait.fromfunction(lambda i: kept, (3,)), plait.atleast_2d(kept):
        assert type(result) is np.ndarray
    assert type(plait.ma.getmask(np.ma.masked_less(kept, 2))) is np.ndarray


def test_adopted_memory_is_freed():
    plait.wait_all()
    before = plait.memory_stats().reserved_bytes
    for _ in range(50):
        total = plait.random.rand(100_000).sum()
    del total
    plait.wait_all()
    assert plait.memory_stats().reserved_bytes == before


def test_an_earlier_failure_is_raised_by_whatever_needs_the_values():
    x = failed_take(plait.ones(3), 3)
    for use in np.asarray, memoryview, plait.median, np.median, lambda x: np.array([x]):
        with pytest.raises(IndexError, match="out of range"):
            use(x)


def test_ctrl_c_ends_the_wait_of_asarray():
    x = plait.ones(3)
    with held(x), pytest.raises(KeyboardInterrupt):
        later(_thread.interrupt_main)
        np.asarray(x)


def test_threads_that_share_an_array_see_each_others_writes():
    def work(row):
        for i in range(300):
            x[row] += 1
            x[row, 0] += 1
            plait.add.at(x[row], [1], 1)
            assert plait.median(x[row]) == np.asarray(x[row])[-1] == i + 1

    x = plait.zeros((3, 20_000))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert x[:, :3].tolist() == [[600, 600, 300]] * 3


def test_numpys_functions_hand_arrays_to_plait():
    x = plait.eye(2)
    with held(x):
        results = [np.exp(x), np.ones(2) + x, np.sum(x), np.transpose(x), np.concatenate([x, x])]
    results += [np.linalg.inv(x), np.add.reduce(x), np.zeros(2, like=x), np.cbrt(x)]
    assert all(isinstance(result, plait.Array) for result in results)


def test_types_and_functions_pass_for_numpys():
    class Tagged(plait.ndarray):
        pass

    x, host = plait.ones(2), np.ones(2)
    assert isinstance(host, plait.ndarray) and not isinstance(host, plait.Array | Tagged)
    assert type(x) == plait.ndarray == type(plait.ndarray(2))  # noqa: E721
    assert type(x.view(Tagged) + 1) is Tagged and x.dtype in {np.dtype("f8")}
    assert isinstance(plait.add, plait.ufunc) and plait.add.nin == 2 and np.sum in {plait.sum}
    assert isinstance(np.random.default_rng(), plait.random.Generator)
    assert not isinstance(x, collections.abc.Hashable)
    for function in plait.add, plait.linalg.inv, plait.sum:
        assert pickle.loads(pickle.dumps(function)) is function


def test_a_trace_shows_each_fallback_with_its_line(tmp_path):
    x = plait.eye(300)
    with plait.trace(tmp_path / "trace.json"):
        line = test_a_trace_shows_each_fallback_with_its_line.__code__.co_firstlineno + 4
        plait.linalg.inv(plait.exp(x) + x)
        plait.sqrt(2.0), plait.moveaxis(x, 0, 1)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    [event] = (e for e in events if e["ph"] == "X" and e["name"].startswith("numpy"))
    assert event["name"] == f"numpy.linalg.inv at {__file__}:{line}" and event["dur"] > 0


def test_a_field_of_records_can_be_imported_as_a_copy():
    records = np.array([(1, 2.5), (3, 4.5)], [("pad", "u1"), ("value", "f8")])
    assert plait.from_dlpack(records["value"], copy=True).tolist() == [2.5, 4.5]


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_a_huge_broadcast_prints_six_elements(dtype):
    x = plait.broadcast_to(plait.full(1, 7, dtype), 2**40)
    assert repr(x).count("7") == str(x).count("7") == 6


@pytest.mark.parametrize(
    "export", [pytest.param(np.from_dlpack, marks=needs_writable_imports), np.asarray]
)
def test_round_trips_keep_no_earlier_ones_alive(export):
    x = plait.arange(4)
    for _ in range(3):
        view = export(x)
        x, alive = plait.from_dlpack(view[1:]), weakref.ref(view)
        del view
        gc.collect()
        assert alive() is None
    assert (x.tolist(), is_private(x)) == ([3], True)


def test_a_view_of_another_dtype_keeps_its_order_on_a_tiled_array():
    z = plait.zeros((64, 512), complex)
    with plait.tiles(z, (16, 512)) as tiles:
        with held(tiles[3, 0]):
            z.real[-1] += 1
            last = tiles[3, 0] * 2
        z.imag[0] = 3
    with plait.tiles(z.view(float), (8, 1024)) as tiles:
        tiles[0, 0] += 1
    assert (last.sum(), z.sum()) == (1024, 512 * (1 + 3j + 8 + 8j))


def test_numpys_large_results_come_from_the_pool_and_go_back():
    values = np.random.default_rng(0).random((300, 200))
    x = plait.array(values)
    gc.collect()
    plait.wait_all()
    before = plait.memory_stats()
    calls = (
        lambda xp, x: xp.fft.fft2(x),
        lambda xp, x: xp.bincount((x * 9).astype(int).ravel()),  # It starts from zeros.
        lambda xp, x: xp.fromiter(iter(range(999)), int) + xp.unique(x)[:999],
        lambda xp, x: xp.apply_over_axes(lambda a, _: np.fromiter(a.flat, float)[None], x, 0),
    )
    for call in calls:
        np.testing.assert_array_equal(call(plait, x).numpy(), call(np, values), strict=True)
    with pytest.raises(MemoryError):
        plait.repeat(x, 2**40)
    kept = plait.cbrt(x)
    plait.wait_all()
    assert 0 <= plait.memory_stats().live_bytes - before.live_bytes - kept.nbytes <= 64
    assert plait.memory_stats().reserved_bytes == before.reserved_bytes
    del kept
    own = np.ones(10**5)  # NumPy has its own allocator again.
    plait.wait_all()
    assert own.all() and plait.memory_stats().live_bytes == before.live_bytes
