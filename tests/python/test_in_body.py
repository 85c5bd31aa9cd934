"""Array operators inside a pushed function."""

import numpy as np
import plait
import pytest
from gates import held


@pytest.mark.parametrize("lane", ["compute", "copy", "blocking"])
def test_an_operator_on_declared_arrays_runs_before_later_work(lane):
    a, b = plait.ones(50_000), plait.zeros(50_000)

    def body():
        b[:] = a + 1

    with held(a):
        plait.push(body, reads=[a], writes=[b], lane=lane)
        c = b * 10
        a += 100
    assert (set(b.tolist()), set(c.tolist())) == ({2}, {20})


def test_a_body_may_branch_on_values_and_use_masks_lists_and_numpy_operands():
    def step(x, y):
        if float(x.sum()) > 0:
            y[x > 1] = -1
        y[[0, 1]] += np.array([10, 20])
        y += x @ x

    x, y, expected = plait.arange(4), plait.zeros(4, plait.int64), np.zeros(4, int)
    with held(x):
        plait.push(lambda: step(x, y), reads=[x], writes=[y])
        doubled = y * 2
    step(np.arange(4), expected)
    assert doubled.tolist() == (expected * 2).tolist()


def test_shared_memory_can_be_computed_on_in_a_compute_body():
    host = np.ones(3)
    x = plait.from_dlpack(host)
    plait.push(lambda: x.__imul__(5), writes=[x])
    plait.wait(x)
    assert host.tolist() == [5, 5, 5]


def test_an_operators_failure_is_the_bodys():
    x, y = plait.ones(3), plait.zeros(1)
    plait.push(lambda: y.__iadd__(x[[7]]), reads=[x], writes=[y])
    with pytest.raises(IndexError, match="7"):
        plait.wait(y)


def test_writing_what_it_only_reads_joins_the_end_with_a_warning(capfd):
    x = plait.zeros(2)

    def increments():
        x.__iadd__(1)

    for _ in range(2):
        plait.push(increments, reads=[x])
    plait.wait_all()
    assert x.tolist() == [2, 2]
    assert capfd.readouterr().err.count("did not declare that it writes the float64 array") == 1


def test_each_line_has_its_own_warning(capfd):
    a, b, wide = plait.ones(3), plait.zeros(3), plait.ones((5, 3))
    for i in range(3):
        plait.push(lambda: plait.add(a, 1, out=b), reads=[a], name=f"step {i}")
    plait.wait_all()
    plait.push(lambda: plait.add(a, wide.sum(axis=0), out=b), reads=[a], writes=[b])
    plait.wait_all()
    first, second = capfd.readouterr().err.splitlines()
    assert "test_in_body.py:" in first
    assert "computed from an array that was not declared" in second


@pytest.mark.parametrize("lane", ["compute", "blocking"])
def test_repr_shows_its_own_arrays_and_changes_nothing(lane):
    def body(a, b):
        made = a + 1
        shown = repr([a, made, a[[7]]])
        made *= 2
        b[:] = made
        return shown

    a, b = plait.ones(1), plait.zeros(1)
    shown = plait.submit(body, a, b, writes=[b], lane=lane)
    assert (b * 10).tolist() == [40]
    assert shown.result().startswith("[Array([1.], dtype=float64), Array([2.], dtype=float64)")
    assert "out of range" in shown.result()
    with pytest.raises(IndexError):
        plait.wait_all()
