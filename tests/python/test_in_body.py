"""Array operators inside a pushed function."""

import numpy as np
import plait
import pytest
from gates import failed_take, held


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
    plait.push(lambda: y.__iadd__(failed_take(x, 7)), reads=[x], writes=[y])
    with pytest.raises(IndexError, match="7"):
        plait.wait(y)


USES = {
    "operator": lambda x: x * 2,
    "reduction": lambda x: x.sum(),
    "assignment": lambda x: x.__setitem__(0, 5),
    "update": lambda x: x.__iadd__(1),
    "element": lambda x: float(x[0]),
    "index": lambda x: plait.ones(3)[x.astype("int64")],
    "copy": lambda x: x.numpy(),
    "numpy": lambda x: np.asarray(x),
    "numpy's kernel": lambda x: plait.linalg.inv(x[:1, None]),
    "export": np.from_dlpack,
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_to_use_an_undeclared_array_is_an_error(use):
    x = plait.ones(3)
    with pytest.raises(plait.Error, match=r"declare|access list"):
        plait.submit(lambda: use(x)).result()
    assert x.tolist() == [1, 1, 1]


@pytest.mark.parametrize("lane", ["compute", "blocking"])
def test_writing_what_it_only_reads_is_an_error(lane):
    x = plait.zeros(2)
    plait.push(lambda: x.__iadd__(1), reads=[x], lane=lane)
    with pytest.raises(plait.Error, match="did not declare that it writes the float64 array"):
        plait.wait_all()
    assert x.tolist() == [0, 0]


def test_a_generator_is_declared_or_made_in_the_body():
    rng, alone = plait.Rng(3), plait.Rng(3)
    with pytest.raises(plait.Error, match="did not declare this generator"):
        plait.submit(lambda: rng.uniform(2)).result()
    draws = [plait.submit(lambda r: r.uniform(2), rng) for _ in range(50)]
    draws += [plait.submit(lambda: rng.uniform(2), writes=[rng]) for _ in range(50)]
    last = rng.uniform(2)
    for drawn in [*(future.result() for future in draws), last]:
        assert drawn.tolist() == alone.uniform(2).tolist()
    own = plait.submit(lambda: plait.Rng(3).uniform(2))
    assert own.result().tolist() == draws[0].result().tolist()


def test_callbacks_and_an_executors_tasks_may_use_any_array(capfd):
    total, gate, rng = plait.zeros(2), plait.Var(), plait.Rng(1)
    with held(gate):
        part = plait.submit(plait.ones, 2, reads=[gate])
        part.add_done_callback(lambda future: total.__iadd__(future.result()))
    plait.wait_all()
    with plait.Executor() as pool:
        task = pool.submit(lambda: float((total + rng.uniform(2) * 0 + plait.ones(2)).sum()))
    assert (task.result(), capfd.readouterr().err) == (4, "")


@pytest.mark.parametrize("lane", ["compute", "blocking"])
def test_repr_shows_its_own_arrays_and_changes_nothing(lane):
    def body(a, b):
        made = a + 1
        shown = repr([a, made, failed_take(a, 7)])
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


def test_an_executors_task_shares_and_writes_its_arrays_as_any_thread_does():
    x = plait.ones(100_000)

    def task():
        made = plait.zeros(100_000)
        total = made + x
        view = np.asarray(made)
        view[:] = 5
        seen = plait.submit(lambda a: float(a.max()), made)
        view[:] = 7
        made.fill(9)
        return float(total.max()), seen.result(), float(view[0])

    with plait.Executor() as pool:
        assert pool.submit(task).result() == (1, 5, 9)


def test_a_number_that_was_read_before_the_push_needs_no_declaration():
    x, gate = plait.arange(3.0), plait.Var()
    read, unread = x.sum(), x.max()
    assert read == 3
    with held(gate):
        early = plait.submit(lambda: plait.ones(1) * unread, reads=[gate])
        assert float(unread) == 2
    with pytest.raises(plait.Error, match="did not declare"):
        early.result()
    late = plait.submit(lambda a: (float(unread), (a * unread).tolist(), np.cbrt(unread * 4)), x)
    assert late.result() == (2, [0, 2, 4], 2)


def test_numpys_functions_run_in_the_body_on_what_it_declared():
    def body(a, b):
        b[:] = plait.linalg.solve(plait.eye(2) * 2, plait.unwrap(a))
        plait.put(b, 0, plait.median(a))
        with pytest.raises(ValueError, match="read-only"):
            plait.put(a, 0, 5)

    a, b = plait.asarray([2.0, 1.0]), plait.zeros(2)
    with held(a):
        done = plait.submit(body, a, b, writes=[b])
        a += 100
    done.result()
    assert (a.tolist(), b.tolist()) == ([102, 101], [1.5, 0.5])


# A body on the main thread's lane runs only when that thread waits, which fixes the order below.


@pytest.mark.parametrize(
    "change",
    [
        lambda x: setattr(x, "shape", (2, 3)),
        lambda x: x.setflags(write=False),
        lambda x: x.resize(8),
    ],
)
def test_an_earlier_body_sees_an_array_as_it_was_before_a_change_in_place(change):
    def describe(x):
        return x.shape, x.flags.writeable

    x = plait.zeros(6)
    before = plait.submit(describe, x, lane="main_thread")
    change(x)
    plait.wait_all()
    assert before.result() == ((6,), True) != describe(x)


def test_a_new_shape_applies_to_the_array_as_an_earlier_body_leaves_it():
    x = plait.ones(6)
    plait.push(lambda: x.resize(8), writes=[x], lane="main_thread")
    x.shape = (2, -1)
    assert x.tolist() == [[1, 1, 1, 1], [1, 1, 0, 0]]


@pytest.mark.parametrize("lane", ["compute", "blocking"])
def test_a_body_changes_in_place_the_arrays_that_it_declared_or_made(lane):
    def body(declared):
        made = plait.zeros(6)
        made.resize(8)
        made.shape, declared.shape = (2, 4), (2, 3)
        made.setflags(write=False)
        return made.shape, made.flags.writeable

    x = plait.zeros(6)
    assert plait.submit(body, x, lane=lane).result() == ((2, 4), False)
    assert x.shape == (2, 3)


def test_a_generator_gives_plaits_arrays_in_a_body_that_runs_while_another_draw_waits():
    kinds, means = [], plait.zeros(3)

    def body():
        kinds.append(type(plait.random.default_rng(1).random(3)))

    plait.push(body, writes=[means], lane="main_thread")
    plait.random.default_rng(2).normal(means)
    assert kinds == [plait.Array]
