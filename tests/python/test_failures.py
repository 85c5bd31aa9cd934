"""What a failure keeps alive, and how it shows."""

import gc
import queue
from collections import namedtuple
from contextlib import suppress
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import plait
import pytest
from plait.mx import nd

Batch = namedtuple("Batch", "x number")


class BatchError(Exception):
    def __init__(self, batch):
        super().__init__("bad batch")
        self.batch = batch


@dataclass(frozen=True)
class FrozenError(ValueError):
    batch: object

    def __str__(self):
        return "bad batch"


def caused_by(cause):
    error = ValueError("bad batch")
    error.__cause__ = cause
    return error


def in_a_cycle(x):
    error = ValueError("bad batch", parts := [x])
    parts += error, parts
    return error


def already_raised(x):
    try:
        return x.size / 0
    except ZeroDivisionError as error:
        return error


ERRORS = {
    "argument": lambda x, view: ValueError("bad batch", x),
    "attribute": lambda x, view: BatchError(x),
    "frozen": lambda x, view: FrozenError(batch=x),
    "nested": lambda x, view: ValueError("bad batch", {"parts": [(x[1:],)]}),
    "named tuple": lambda x, view: BatchError(Batch(x, 3)),
    "object array": lambda x, view: BatchError(np.array([SimpleNamespace(x=x)])),
    "object": lambda x, view: BatchError(SimpleNamespace(x=x)),
    "closure": lambda x, view: BatchError(lambda: x),
    "numpy view": lambda x, view: ValueError("bad batch", view[:5]),
    "export": lambda x, view: BatchError(plait.offer(x)),
    "cause": lambda x, view: caused_by(KeyError(x)),
    "cycle": lambda x, view: in_a_cycle(x),
    "traceback": lambda x, view: ValueError("bad batch", already_raised(x)),
}


def live_bytes():
    plait.wait_all()
    gc.collect()
    plait.wait_all()
    return plait.memory_stats().live_bytes


def failed(make=ERRORS["argument"]):
    x = plait.ones(2**12)

    def body(context):
        raise make(x, context.view(x))

    plait.push(body, writes=[x])
    return x


@pytest.mark.parametrize("make", ERRORS.values(), ids=ERRORS)
@pytest.mark.parametrize("waits", [1, 2])
def test_an_exception_that_holds_the_failed_array_does_not_keep_it(make, waits):
    before = live_bytes()
    for _ in range(5):
        x = failed(make)
        for _ in range(waits):
            with pytest.raises((ValueError, BatchError), match="bad batch"):
                plait.wait(x)
    del x
    assert live_bytes() == before


def test_a_wait_is_enough_to_free_it():
    before = live_bytes()
    for _ in range(5):
        with suppress(ValueError):
            plait.wait(failed())
    gc.collect()
    assert plait.memory_stats().live_bytes <= before + 2**15  # A worker may still hold the last.


def test_copies_have_the_arrays_that_the_program_still_holds():
    x, notes = plait.ones(2), [1, np.ones(1)]

    def body():
        raise ValueError(x, {"first": x[0]}, notes)

    plait.push(body, writes=[x])
    seen = []
    for _ in range(2):
        try:
            plait.wait(x)
        except ValueError as error:
            assert error.args[0] is x and error.args[2] is notes
            seen.append(type(error.args[1]["first"]))
        gc.collect()
    assert seen == [plait.Array, str]


def raised_by(x):
    with pytest.raises(ValueError) as caught:
        plait.wait(x)
    return caught.value


def test_copies_keep_what_holds_no_array_and_rebuild_named_tuples():
    class Tensor:
        def __dlpack__(self):
            raise BufferError

    x = failed(lambda x, _: ValueError(Batch(x, 3), np.array(["a", None]), Tensor()))
    raised_by(x)
    gc.collect()
    batch, names, tensor = raised_by(x).args
    assert batch.x is x
    assert (batch.number, names.tolist(), type(tensor)) == (3, ["a", None], Tensor)


def test_the_first_wait_is_whole_after_wait_all_raised_another_failure():
    failed(lambda *_: KeyError())
    x = failed(lambda *_: ValueError(plait.ones(2)))
    with pytest.raises(KeyError):
        plait.wait_all()
    gc.collect()
    assert raised_by(x).args[0].tolist() == [1, 1]


def test_a_waiters_note_is_its_own():
    x = failed()
    for _ in range(3):
        notes = raised_by(x).__notes__
        assert "mine" not in notes
        notes.append("mine")


def test_only_a_part_of_a_large_graph_is_searched(monkeypatch):
    rows = [[[[i] for i in range(40)] for _ in range(40)] for _ in range(40)]
    searched, referents = [], gc.get_referents
    monkeypatch.setattr(gc, "get_referents", lambda x: searched.append(1) or referents(x))
    x = failed(lambda *_: FrozenError(rows))
    assert raised_by(x).batch is raised_by(x).batch is rows
    assert 0 < len(searched) < 6000


def test_a_completion_can_fail_with_the_array_that_awaits_it():
    x, requests = plait.ones(2), queue.SimpleQueue()
    plait.push_async(lambda done: requests.put(done), writes=[x])
    requests.get().fail(error := ValueError("bad batch", x))
    with pytest.raises(ValueError) as caught:
        plait.wait(x)
    assert caught.value is error


def test_repr_says_why_an_array_has_failed():
    x, error = plait.ones(2), KeyError("k")

    def body():
        raise error

    plait.push(body, writes=[x], name="load")
    assert (
        repr(x + 1) == "Array(<operation 'load' failed: KeyError: 'k'>, shape=(2,), dtype=float64)"
    )
    with pytest.raises(KeyError) as caught:
        str(x)
    assert caught.value is error
    assert "index 3 is out of range" in repr(plait.arange(3)[[3]])
    assert "index 3 is out of range" in repr(nd.ones(3)[[3]])
    with pytest.raises(IndexError, match="and 1 more"):
        plait.wait_all()


def test_repr_does_not_count_as_reporting():
    assert "bad batch" in repr(failed())
    with pytest.raises(ValueError, match="bad batch"):
        plait.wait_all()


def test_an_exception_may_describe_its_array():
    class ShapeError(BatchError):
        def __str__(self):
            return f"bad shape {self.batch.shape}"

    assert "ShapeError: bad shape (4096,)" in repr(failed(lambda x, view: ShapeError(x)))
    with pytest.raises(ShapeError):
        plait.wait_all()


def test_repr_says_that_a_body_cannot_wait_for_an_undeclared_array():
    x, seen = plait.ones(2), []
    plait.push(lambda: seen.append(repr(x)))
    plait.wait_all()
    assert "not available" in seen[0] and "cannot wait" in seen[0]
