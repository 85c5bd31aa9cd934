"""Python functions as operations."""

import contextvars
import ctypes
import functools
import gc
import json
import queue
import threading
import traceback
import weakref

import numpy as np
import plait
import pytest
from gates import failed_take, held, hold


def test_writers_run_in_push_order_and_readers_between_them():
    var, log = plait.Var("log"), []
    for i in range(3000):
        lists = {"reads": [var]} if i % 2 else {"writes": [var]}
        plait.push(lambda i=i: log.append(i), **lists)
    assert plait.wait(var)
    assert (log, repr(var)) == (list(range(3000)), "Var('log')")


def test_a_body_sees_views_of_what_it_declared():
    x, y = plait.arange(6).reshape(2, 3), plait.empty((2, 3), plait.int64)

    def body(context):
        assert (context.name, context.view(x).flags.writeable) == ("body", False)
        context.view(y)[...] = context.view(x[:, ::-1]) * 10

    plait.push(body, reads=[x], overwrites=[y])
    assert y.tolist() == [[20, 10, 0], [50, 40, 30]]


def test_a_view_needs_a_declaration_and_a_running_body():
    x, kept = plait.ones(2), []
    plait.push(lambda context: context.view(x))
    with pytest.raises(plait.Error, match="did not declare"):
        plait.wait_all()
    y = plait.full(1000, 7)
    plait.push(lambda context, y=y: kept.extend([context, context.view(y)]), reads=[y])
    del y
    plait.wait_all()
    plait.wait(plait.full(1000, -1))
    with pytest.raises(plait.Error, match="ended when its body returned"):
        kept[0].view(x)
    assert kept[1].sum() == 7000


def test_each_of_many_views_is_writable_only_if_its_array_is_written():
    arrays, seen = [plait.zeros(1) for _ in range(300)], []
    plait.push(
        lambda context: seen.extend(context.view(x).flags.writeable for x in arrays),
        reads=arrays,
        writes=arrays[::3],
    )
    plait.wait_all()
    assert seen == [True, False, False] * 100


@pytest.mark.parametrize("lane", ["compute", "copy", "blocking"])
def test_a_body_runs_in_a_copy_of_its_pushers_context(lane):
    request, var, seen = contextvars.ContextVar("request"), plait.Var(), []

    def body():
        seen.append((request.get(), np.geterr()["over"]))
        request.set("changed")

    with held(var), np.errstate(over="raise"):
        for i in range(2):
            request.set(i)
            plait.push(body, writes=[var], lane=lane)
    plait.wait(var)
    assert (seen, request.get()) == ([(0, "raise"), (1, "raise")], 1)


@pytest.mark.parametrize("lane", ["compute", "copy", "blocking"])
def test_a_thread_keeps_its_locals_from_one_body_to_the_next(lane):
    local, var, threads, starts = threading.local(), plait.Var(), set(), []

    def body():
        threads.add(threading.get_native_id())
        if not hasattr(local, "connection"):
            starts.append(setattr(local, "connection", object()))

    for _ in range(500):
        plait.push(body, writes=[var], lane=lane)
    plait.wait(var)
    assert len(starts) == len(threads) < 500


def test_any_callable_is_a_body():
    log, event = [], threading.Event()

    class Step:
        def __call__(self, context):
            log.append(context.name)

    var = plait.Var()
    for body in Step(), functools.partial(log.append, 1), event.set, log.reverse:
        plait.push(body, writes=[var])
    plait.wait(var)
    assert (log, event.is_set()) == ([1, "Step"], True)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"fn": 3}, TypeError, "plain function"),
        ({"fn": lambda: (yield)}, TypeError, "plain function"),
        ({"fn": lambda a, b: None}, TypeError, "requires more"),
        ({"fn": print, "reads": [np.ones(1)]}, TypeError, "not ndarray"),
        ({"fn": print, "writes": plait.ones(2)}, TypeError, r"writes=\[x\]"),
        ({"fn": print, "lane": "fast"}, ValueError, "not 'fast'"),
    ],
)
def test_a_bad_push_is_refused_at_the_call(arguments, error, message):
    with pytest.raises(error, match=message):
        plait.push(**arguments)


def test_commuting_bodies_pass_one_that_is_held():
    total, gate, log, ran = plait.Var(), plait.Var(), [], threading.Event()
    with held(gate):
        plait.push(lambda: log.append(1), reads=[gate], commutes=[total])
        plait.push(lambda: (log.append(2), ran.set()), commutes=[total], priority=1)
        ran.wait()
    plait.wait(total)
    assert log == [2, 1]


def test_a_timed_wait_gives_up_and_explain_says_why():
    var = plait.Var("v")
    with held(var):
        assert not plait.wait(var, timeout=0.01)
        assert '"hold"' in plait.explain(var)
    assert plait.wait(var, timeout=100)


def test_only_the_blocking_lane_may_wait():
    x, seen = plait.ones(2), []
    plait.push(lambda: seen.append(x.tolist()), lane="blocking")
    plait.push(x.tolist)
    with pytest.raises(plait.Error, match="cannot wait inside"):
        plait.wait_all()
    assert seen == [[1, 1]]


def test_a_wait_lets_other_threads_run():
    var = plait.Var()
    releaser = threading.Timer(0.01, hold(var))
    releaser.start()
    assert plait.wait(var)


def test_a_wait_returns_after_the_closure_is_gone_even_if_it_was_skipped():
    var = plait.Var()
    with held(var):
        bodies = [lambda: 1 / 0, lambda: None]
        alive = weakref.ref(bodies[1])
        while bodies:
            plait.push(bodies.pop(0), writes=[var])
    with pytest.raises(ZeroDivisionError):
        plait.wait(var)
    assert alive() is None


class JamError(OSError):
    def __init__(self, *, tray):
        super().__init__(5, f"tray {tray}")
        self.tray = tray


def test_a_failure_is_the_bodys_own_exception_until_it_is_healed():
    x, error = plait.ones(2), JamError(tray=2)

    def print_page():
        raise error

    plait.push(print_page, writes=[x], name="page 1")
    y = x + 1
    for attempt, wait in enumerate([y.numpy, x.numpy, lambda: plait.wait(x)]):
        with pytest.raises(JamError) as caught:
            wait()
        text = "".join(traceback.format_exception(caught.value))
        assert "in print_page\n    raise error" in text
        assert (caught.value is error, caught.value.tray, caught.value.errno) == (
            attempt == 0,
            2,
            5,
        )
        [note] = caught.value.__notes__
        assert note.startswith(f"in operation 'page 1', pushed at {__file__}:")
    plait.clear_failure(x)
    y[...] = 4
    assert (x + y).tolist() == [5, 5]


def test_a_failed_array_is_freed_although_its_traceback_leads_to_it():
    def fail():
        x = plait.ones(2**17)
        plait.push(lambda: x.size / 0, writes=[x])
        for _ in range(2):
            with pytest.raises(ZeroDivisionError):
                plait.wait(x)

    gc.collect()
    plait.wait_all()
    before = plait.memory_stats().live_bytes
    fail()
    gc.collect()
    plait.wait_all()
    assert plait.memory_stats().live_bytes == before


def test_an_operators_failure_has_its_natural_type_and_names_it():
    with pytest.raises(IndexError, match=r"operation 'take' failed: .*index 3 is out of range"):
        failed_take(plait.arange(3), 3).numpy()
    with pytest.raises(MemoryError, match=r"operation '.*' failed"):
        plait.wait(plait.ones(2**50))
    failed_take(plait.arange(3), 4), failed_take(plait.arange(3), 5)
    with pytest.raises(IndexError, match=r"'take' failed.*and 1 more"):
        plait.wait_all()


def test_an_async_operation_ends_when_another_thread_says_so():
    x, requests = plait.zeros(2), queue.SimpleQueue()
    plait.push_async(lambda context, done: requests.put((context.view(x), done)), writes=[x])
    y = x + 1
    view, done = requests.get()
    assert not plait.wait(y, timeout=0)
    view[:] = 4
    done()
    done.fail(KeyError("too late to count"))
    assert y.tolist() == [5, 5]


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (lambda done: done.fail(KeyError("k")), KeyError),
        (lambda done: done.fail("no exception"), TypeError),
        (lambda done: None, plait.Error),
        (lambda done: 1 / 0, ZeroDivisionError),
        (lambda done: done.typo, AttributeError),
        (lambda done: (done(), 1 / 0), ZeroDivisionError),
    ],
)
def test_an_async_operation_that_goes_wrong_still_ends(body, error):
    var = plait.Var()
    plait.push_async(body, writes=[var], name="send")
    with pytest.raises(error, match="'send'"):
        plait.wait(var)


def test_a_trace_holds_the_blocks_operations(tmp_path):
    with plait.trace(tmp_path / "trace.json"):
        x = plait.ones(3) + 1
        plait.push(lambda: None, reads=[x], name='say "hi"')
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert {"add", 'say "hi"'} <= {event["name"] for event in events}
    with pytest.raises(KeyError), plait.trace(tmp_path / "failed.txt"):
        raise KeyError
    assert (tmp_path / "failed.txt").exists()


def test_a_bad_trace_path_is_refused_before_the_block(tmp_path):
    with pytest.raises(FileNotFoundError), plait.trace(tmp_path / "missing" / "trace.json"):
        pytest.fail("the block ran")


def test_a_completion_that_was_handed_over_outlasts_an_exception():
    var, requests = plait.Var(), queue.SimpleQueue()
    plait.push_async(lambda done: (requests.put(done), 1 / 0), writes=[var])
    done = requests.get()
    assert not plait.wait(var, timeout=0.05)
    done()
    with pytest.raises(ZeroDivisionError):
        plait.wait(var)


def test_failures_that_are_only_counted_hold_no_arrays():
    def fail(x):
        def body():
            try:
                x.size / 0
            except ZeroDivisionError as error:
                raise KeyError from error

        plait.push(body, writes=[x])

    gc.collect()
    plait.wait_all()
    before = plait.memory_stats().live_bytes
    for _ in range(5):
        fail(plait.ones(2**17))
    with pytest.raises(KeyError, match="and 4 more failed") as caught:
        plait.wait_all()
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert plait.memory_stats().live_bytes == before


def test_no_body_runs_on_the_main_thread_where_signals_land():
    var, threads = plait.Var(), set()
    with held(var):
        for _ in range(3000):
            plait.push(lambda: None, reads=[var])
        for _ in range(3000):
            plait.push(lambda: threads.add(threading.get_ident()))
    plait.wait_all()
    assert threads
    assert threading.get_ident() not in threads


def test_a_plug_in_reaches_the_same_engine_through_the_c_interface():
    library, x, array = ctypes.CDLL(plait._core.__file__), plait.ones(1), ctypes.c_void_p()
    capsule = ctypes.py_object(plait.offer(x, sharing="deferred").__dlpack__())
    get_pointer = ctypes.pythonapi["PyCapsule_GetPointer"]
    get_pointer.restype = library.plait_array_var.restype = ctypes.c_void_p
    tensor = ctypes.c_void_p(get_pointer(capsule, b"dltensor"))
    ctypes.pythonapi["PyCapsule_SetName"](capsule, None)
    assert library.plait_from_dlpack_legacy(None, tensor, 0, ctypes.byref(array)) == 0
    var = ctypes.c_void_p(library.plait_array_var(array))
    with held(x):
        assert library.plait_wait_for(var, ctypes.c_double(0)) == 7  # PLAIT_TIMEOUT
    assert library.plait_wait(var) == 0
    library.plait_array_release(array)


def test_a_trace_names_no_line_of_plaits_own(tmp_path):
    with plait.trace(tmp_path / "trace.txt"):
        x = plait.ones((100_000, 2))
        repr(x[x[:, 0] > 0] + 1)
        plait.save(tmp_path / "x.npy", x + 1)
    summary = (tmp_path / "trace.txt").read_text()
    assert "operations" in summary
    assert ".cpp" not in summary


def test_an_unknown_lane_is_refused_in_the_name_of_the_call():
    with pytest.raises(ValueError, match=r"^submit: the lane is .* not 'io'"):
        plait.submit(print, lane="io")
