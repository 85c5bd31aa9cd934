"""Scopes, and the main thread's lane."""

import os
import signal
import threading
from inspect import signature

import plait
import pytest
from gates import held, hold


def fail(why):
    raise ValueError(why)


def test_a_block_waits_for_its_own_operations_alone():
    outside, x, log = plait.Var(), plait.zeros(3), []
    with held(outside), plait.Scope() as scope:
        scope.push(lambda context: context.view(x).fill(2), writes=[x])
        total = scope.submit(lambda values: float(values.sum()), x)
        scope.push_async(lambda done: (log.append(total.result()), done()), [total])
    assert log == [6]


def test_a_block_raises_the_earliest_failure_and_later_pushes_do_too():
    with pytest.raises(ValueError, match="first"), plait.Scope() as scope:
        first = scope.submit(fail, "first")
        first.exception()
        for push in scope.push, scope.submit:
            with pytest.raises(ValueError, match="first"):
                push(print)
    plait.wait_all()


def test_an_exception_cancels_what_has_not_started_and_joins_the_rest():
    var, started, log = plait.Var(), threading.Event(), []

    def run_until_cancelled(context):
        started.set()
        while not context.stop_requested:
            os.sched_yield()
        log.append("stopped")

    with pytest.raises(KeyError), plait.Scope() as scope:
        scope.push(run_until_cancelled, writes=[var], lane="blocking")
        future = scope.submit(log.append, "submitted", reads=[var])
        scope.push(lambda: log.append("pushed"), reads=[var])
        started.wait()
        raise KeyError
    assert (log, future.cancelled()) == (["stopped"], True)


def test_a_cancelled_scope_raises_its_own_kind_of_error():
    with pytest.raises(plait.Cancelled), plait.Scope() as scope:
        scope.cancel()
        scope.push(lambda: None)
    with pytest.raises(TypeError, match="integer"):
        plait.Scope(limit=2.5)


def test_a_body_that_raises_cancelled_ends_as_cancelled():
    def give_up():
        raise plait.Cancelled

    pushed, completed = plait.Var(), plait.Var()
    plait.push(give_up, writes=[pushed])
    plait.push_async(lambda done: done.fail(plait.Cancelled()), writes=[completed])
    future = plait.submit(give_up)
    plait.wait_all()  # It reports no cancellation.
    for target in pushed, completed, future:
        with pytest.raises(plait.Cancelled):
            plait.wait(target)
    assert isinstance(future.exception(), plait.Cancelled)


def test_a_scope_has_the_parameters_of_the_engines_calls():
    with plait.Scope() as scope:
        for name in "push", "push_async", "submit":
            assert signature(getattr(scope, name)) == signature(getattr(plait, name))
        assert scope.submit(dict, _scope=1, self=2).result() == {"_scope": 1, "self": 2}


def test_ctrl_c_at_the_blocks_end_cancels_too():
    var, log = plait.Var(), []

    def interrupt(context):
        plait.submit(os.kill, os.getpid(), signal.SIGINT, lane="main_thread")
        while not context.stop_requested:
            os.sched_yield()

    with pytest.raises(KeyboardInterrupt), plait.Scope() as scope:
        scope.push(interrupt, writes=[var], lane="blocking")
        scope.push(lambda: log.append("ran"), reads=[var])
    assert log == []
    with pytest.raises(KeyboardInterrupt):  # It landed in that body first.
        plait.wait_all()


def test_a_limit_bounds_what_is_pending():
    var, ran = plait.Var(), []
    with plait.Scope(limit=4) as scope:
        for i in range(200):
            scope.submit(ran.append, i, writes=[var])
            assert i + 1 - len(ran) <= 4
    assert ran == list(range(200))
    with pytest.raises(ValueError, match="limit is 0"):
        plait.Scope(0)


def test_a_dropped_scope_lets_its_operations_run():
    var = plait.Var()
    with held(var):
        future = plait.Scope().submit(int, "7", reads=[var])
    assert future.result() == 7


def test_a_compute_body_cannot_make_a_scope():
    with pytest.raises(plait.Error, match="Scope: its end must wait"):
        plait.submit(plait.Scope).result()


def test_the_main_thread_runs_its_lane_in_a_wait_or_when_asked():
    x = plait.arange(4.0) * 2
    where = plait.submit(lambda a: (threading.get_ident(), float(a.sum())), x, lane="main_thread")
    assert where.result() == (threading.get_ident(), 12)

    var, log = plait.Var(), []
    release = hold(var)
    plait.push(lambda: log.append("drawn"), writes=[var], lane="main_thread")
    assert plait.run_main_thread() == 0
    release()
    while "run_main_thread" not in plait.explain(var):
        os.sched_yield()
    assert (plait.run_main_thread(), log) == (1, ["drawn"])
