"""Programs that crash, hang or lose work if exit, fork or signals are mishandled.

`process_cases.py CASE RUNS MODULE` imports MODULE once, and then runs the case in that many child
processes, each of which loads Plait afresh and exits as any Python program does.
"""

import functools
import importlib
import io
import multiprocessing
import os
import queue
import signal
import subprocess
import sys
import threading
import time
import weakref

import numpy as np

CASES = {}


def run_case(name, runs=20, preload="numpy", **environment):
    """Requires each run to exit with 0 and to print `ok`. Returns the standard error."""
    runs *= int(os.environ.get("PLAIT_TEST_REPEAT", "1"))
    command = [
        sys.executable,
        "-W",
        "ignore::DeprecationWarning",
        __file__,
        name,
        str(runs),
        preload,
    ]
    result = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert (result.returncode, result.stdout) == (0, "ok\n" * runs), result.stderr
    return result.stderr


def case(function):
    CASES[function.__name__] = function


def ok():
    print("ok", flush=True)


def add_imports(plait, make, count=50, size=20_000):
    """Leaves operations queued that are the last owners of foreign memory."""
    total = plait.zeros(size)
    for _ in range(count):
        total += plait.from_dlpack(make(size), sharing="deferred")
    return total


@case
def exit_with_work_queued(plait):
    total = add_imports(plait, np.ones)
    for lane in "compute", "copy", "blocking":
        plait.push(lambda context: context.view(total).__iadd__(1), writes=[total], lane=lane)

    def push_more(context):
        assert context.view(total)[0] == 53
        plait.push(ok)

    plait.push(push_more, reads=[total])


@case
def exit_with_exports_and_globals(plait):
    sys.kept = np.from_dlpack(plait.from_dlpack(np.ones(9))), add_imports(plait, np.ones)
    sys.capsule = plait.ones(3).__dlpack__()
    ok()


@case
def exit_with_an_open_completion(plait):
    sys.completions = []
    x = plait.ones(3)
    plait.push_async(lambda done: sys.completions.append(done), writes=[x], name="never")
    x += plait.from_dlpack(np.ones(3), sharing="deferred")
    plait.push(lambda: print("too late"), reads=[x])
    ok()


@case
def exit_while_a_thread_needs_the_main_one(plait):
    def draw_late():
        threading.main_thread().join()
        error = plait.submit(int, lane="main_thread").exception()
        if "main thread, which has ended" in str(error) and queued.result() == 7:
            ok()

    queued = plait.submit(int, "7", lane="main_thread")
    threading.Thread(target=draw_late).start()


@case
def exit_with_an_unreported_failure(plait):
    plait.push(lambda: 1 / 0, name="divide")
    ok()


@case
def exit_while_daemon_threads_use_it(plait):
    def forever(step):
        running.release()
        try:
            while True:
                step()
        except plait.Error:  # A push of a Python body, once the exit has begun.
            pass

    class Three:
        def __index__(self):
            os.sched_yield()  # Lets go of the GIL, or at least lets the interpreter switch.
            return 3

    running = threading.Semaphore(0)
    x = plait.ones(50_000)
    steps = (
        lambda: (x + 1).numpy(),
        lambda: np.from_dlpack(x * 2),
        lambda: plait.wait(add_imports(plait, np.ones, count=3)),
        lambda: plait.asarray(np.ones((300, 300)).T),
        lambda: repr(x),
        lambda: f"{x} {x!s}",
        lambda: np.asarray(x, dtype=np.float32),
        lambda: plait.zeros(Three()),
        lambda: (plait.push(int, reads=[x]), plait.wait_all()),
    )
    for step in steps:
        threading.Thread(target=forever, args=[step], daemon=True).start()
        running.acquire()
    plait.wait(x)
    ok()


@case
def exit_with_completions_on_other_threads(plait):
    from concurrent.futures import ThreadPoolExecutor

    var, pool = plait.Var(), ThreadPoolExecutor()
    plait.push(lambda: time.sleep(0.05), writes=[var], lane="blocking")  # Until the exit has begun.
    plait.push_async(lambda done: pool.submit(done), reads=[var])
    plait.push_async(lambda done: threading.Thread(target=done, daemon=False).start(), reads=[var])
    plait.push(ok, writes=[var])


@case
def exit_of_a_multiprocessing_child(plait):
    def child():
        var = plait.Var()
        plait.push(lambda: time.sleep(0.05), writes=[var], lane="blocking")
        plait.push(ok, reads=[var])

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()


@case
def unreported_failures_in_a_multiprocessing_child(plait):
    def late():
        threading.main_thread().join()
        plait.push(lambda: [][0], name="late")

    def child():
        plait.push(lambda: 1 / 0, name="child")
        plait.push_async(lambda done: unfired.append(done))
        threading.Thread(target=late).start()

    unfired = []
    plait.push(lambda: 1 / 0, writes=[var := plait.Var()], name="parent")
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    try:
        plait.wait(var)
    except ZeroDivisionError:
        ok()


@case
def fork_while_bodies_log_and_use_a_pool(plait):
    import logging
    from concurrent.futures import ThreadPoolExecutor

    var, pool = plait.Var(), ThreadPoolExecutor()
    for _ in range(500):
        plait.push(lambda: (logging.getLogger("body"), pool.submit(int)), writes=[var])
    if (child := os.fork()) == 0:
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    plait.wait(var)
    ok()


@case
def last_owner_while_python_is_busy(plait):
    expected = np.full(20_000, 50.0)
    assert plait.wait(add_imports(plait, np.ones))
    assert repr(add_imports(plait, np.ones)) == repr(plait.asarray(expected))
    assert (np.from_dlpack(add_imports(plait, np.ones)) == expected).all()
    ok()


@case
def last_owner_while_throttled(plait):
    alive = weakref.WeakValueDictionary()
    most = 0

    def make(size):
        nonlocal most
        values = np.ones(size)
        alive[id(values)] = values
        most = max(most, len(alive))
        return values

    assert add_imports(plait, make, count=200, size=2**17)[0] == 200
    assert most < 40, most  # The test sets a limit of 16 of them.
    ok()


@case
def fork_with_work_queued(plait):
    total = add_imports(plait, np.ones)
    plait.push(lambda context: context.view(total).__iadd__(1), writes=[total])
    if (child := os.fork()) == 0:
        plait.push(lambda context: context.view(total).__iadd__(1), writes=[total])
        sys.exit(int((total + 1)[0] != 53))
    assert total[0] == 51
    assert os.waitpid(child, 0)[1] == 0
    ok()


@case
def fork_while_threads_push(plait):
    def count():
        var, done, pushed = plait.Var(), [], 0
        while not stop.is_set():
            for _ in range(10):
                plait.push(lambda: done.append(1), writes=[var])
                pushed += 1
            plait.wait(var, timeout=0.001)
        plait.wait(var)
        counted.append(len(done) == pushed)

    def fork():
        if (child := os.fork()) == 0:
            os._exit(int(plait.ones(3).sum() != 3))
        counted.append(os.waitpid(child, 0)[1] == 0)

    stop, counted = threading.Event(), []
    threads = [threading.Thread(target=target) for target in [count] * 4 + [fork]]
    for thread in threads:
        thread.start()
    fork()
    subprocess.run(["true"], check=True)
    stop.set()
    for thread in threads:
        thread.join()
    assert counted == [True] * 6
    ok()


@case
def fork_from_a_body(plait):
    def body():
        if (child := os.fork()) == 0:
            os._exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7

    for lane in "compute", "blocking":
        plait.push(body, lane=lane)
        plait.wait_all()
    ok()


@case
def multiprocessing_pools(plait):
    arrays = [plait.arange(4) * i for i in range(6)]
    for method in "fork", "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(2) as pool:
            assert [int(x) for x in pool.map(double_sum, arrays)] == [0, 12, 24, 36, 48, 60]
    ok()


def double_sum(x):
    return x.sum() * 2


@case
def ctrl_c_ends_every_wait(plait):
    from gates import held

    x = plait.zeros(3)
    shared = plait.from_dlpack(np.zeros(3))
    waits = (
        lambda: plait.wait(x),
        lambda: plait.wait(x, timeout=100),
        plait.wait_all,
        x.numpy,
        x.__dlpack__,
        lambda: x[x > 0],
        lambda: shared + x,
        lambda: plait.save(io.BytesIO(), x),
        lambda: [x.__iadd__(0) for _ in iter(int, 1)],
    )
    with held(x):
        for wait in waits:
            try:
                threading.Timer(0.02, signal.raise_signal, [signal.SIGINT]).start()
                wait()
                raise AssertionError("the wait returned")
            except KeyboardInterrupt:
                pass
    x += 1
    assert x.tolist() == [1, 1, 1]
    ok()


@case
def ctrl_c_in_a_body_reaches_the_push_that_ran_it(plait):
    try:
        plait.push(lambda: signal.raise_signal(signal.SIGINT))  # The test's schedule is serial.
        plait.wait_all()
    except KeyboardInterrupt as interrupt:
        assert not hasattr(interrupt, "__notes__")
        ok()


@case
def ctrl_c_while_fork_drains(plait):
    forking = queue.SimpleQueue()

    def interrupt_the_drain():
        forking.get()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    # It runs just before Plait's hook, and has no Python code in which to take the signal.
    os.register_at_fork(before=functools.partial(forking.put, None))
    plait.push(interrupt_the_drain)
    try:
        if os.fork() == 0:
            os._exit(0)
        raise AssertionError("the interrupt was lost")
    except KeyboardInterrupt:
        os.wait()
        ok()


@case
def bodies_that_hold_a_megabyte_each(plait):
    alive, most = weakref.WeakSet(), 0

    class Batch:
        def __init__(self):
            self.data = np.ones(2**17)

        def __call__(self):
            for _ in range(10):
                self.data.std()

    var = plait.Var()
    for _ in range(600):
        alive.add(batch := Batch())
        plait.push(batch, writes=[var])
        most = max(most, len(alive))
    assert most < 250, most
    ok()


@case
def options_come_before_any_use(plait):
    import pytest

    for options, words in [
        ({"threads": 0}, "threads is 0"),
        ({"max_pending": -1}, "max_pending is -1"),
        ({"schedule": "random"}, "not 'random'"),
    ]:
        with pytest.raises(ValueError, match=words):
            plait.configure(**options)
    plait.configure(threads=2, max_pending=8)
    var, ran = plait.Var(), []
    for pushed in range(1, 200):
        plait.push(lambda: ran.append(None), writes=[var])
        assert pushed - len(ran) <= 8
    with pytest.raises(plait.Error, match="the engine has started"):
        plait.configure(threads=1)
    ok()


@case
def exit_owning_torch_tensors(plait):
    import torch

    sys.kept = torch.from_dlpack(plait.ones(3)), add_imports(plait, torch.ones)
    ok()


@case
def exit_owning_jax_arrays(plait):
    import jax.numpy as jnp

    sys.kept = jnp.from_dlpack(plait.ones(99, plait.float32)) + 1, add_imports(plait, jnp.ones)
    ok()


@case
def import_before_torch(plait):
    x = plait.ones((300, 300))
    product = x @ x
    import torch

    tensor = torch.from_dlpack(x)
    assert torch.equal(tensor @ tensor, torch.from_dlpack(product))
    ok()


def main(name, runs, preload):
    importlib.import_module(preload)
    for _ in range(int(runs)):
        if (child := os.fork()) == 0:
            signal.alarm(60)
            signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may have ignored it.
            return CASES[name](importlib.import_module("plait"))
        if status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
            sys.exit(f"{name} ended with status {status}")
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
