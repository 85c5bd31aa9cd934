"""Whether a write arrives depends on what is a view, and so on the order of memory."""

import itertools
import random

import numpy as np
import plait
import pytest
from plait.mx import nd


def order_of(x):
    return sorted((i for i, n in enumerate(x.shape) if n > 1), key=lambda i: x.strides[i])


@pytest.mark.parametrize(
    "make",
    [
        lambda xp, a: a[[0, 1]],
        lambda xp, a: a[:, [0, 1]],
        lambda xp, a: a[0][:, [0, 1]],
        lambda xp, a: a[0][[0, 1]],
        lambda xp, a: a[..., xp.arange(a.shape[-1]) < 2],
        lambda xp, a: a[[0, 1], :, [1, 0]],
        lambda xp, a: a[0, :, [1, 0]],
        lambda xp, a: a[0, 0][xp.array([[0, 1], [1, 0]]).T],
        lambda xp, a: a[a > 3],
        lambda xp, a: xp.take(a, xp.arange(2), 1),
        lambda xp, a: xp.concatenate([a, a], 1),
        lambda xp, a: xp.stack([a, a], 1),
        lambda xp, a: xp.sort(a),
        lambda xp, a: xp.argsort(a),
        lambda xp, a: a.cumsum(1),
    ],
)
def test_a_result_has_numpys_order_in_memory(make):
    for axes in itertools.permutations(range(3)):
        ours, numpys = (
            make(xp, xp.arange(24).reshape(2, 3, 4).transpose(axes)) for xp in (plait, np)
        )
        assert order_of(ours) == order_of(numpys), axes
        for each in ours, numpys:
            each.reshape(-1)[0] = 99
        assert ours.tolist() == numpys.tolist()


def laid_out_at_random(xp, shape, seed):
    """With its axes in any order and direction, with gaps, and perhaps broadcast along one."""
    draw = random.Random(seed)
    order = draw.sample(range(len(shape)), len(shape))
    steps = [draw.choice([1, 1, 2, -1]) for _ in shape]
    repeated = draw.randrange(4 * len(shape))
    stored = [1 if axis == repeated else shape[axis] * abs(steps[axis]) for axis in order]
    x = xp.arange(float(np.prod(stored))).reshape(stored).transpose(np.argsort(order).tolist())
    return xp.broadcast_to(x[tuple(slice(None, None, step) for step in steps)], shape)


EXPRESSIONS = """-a; a + b; a + b[0]; a * b[..., :1]; xp.where(a > 5, a, b); xp.diff(a, axis=axis)
a.sum(axis); a.max(axis=axis, keepdims=True); a.var(axis); a.argmax(axis); a.cumsum(axis)
xp.cumulative_sum(a, axis=axis, include_initial=True); xp.sort(a, axis); a.astype("f4"); xp.copy(a)
xp.zeros_like(a); a @ b.mT; a @ xp.ones(a.shape[-1]); a[True]; a[[0, 1]]; a[a > 5]"""


@pytest.mark.parametrize("expression", EXPRESSIONS.replace("\n", "; ").split("; "))
def test_inputs_of_any_layout_give_numpys_order_in_memory(expression):
    draw = random.Random(1)
    for seed in range(60):
        shape = (2, 3, *draw.choices([1, 2, 3], k=draw.randrange(3)))
        axis = draw.randrange(len(shape))
        results = []
        for xp in plait, np:
            a, b = laid_out_at_random(xp, shape, seed), laid_out_at_random(xp, shape, seed + 100)
            results.append(eval(expression, {"xp": xp, "a": a, "b": b, "axis": axis}))
        ours, numpys = results
        assert order_of(ours) == order_of(numpys) or not numpys.size, seed
        np.testing.assert_allclose(np.asarray(ours), numpys)


@pytest.mark.parametrize("other", ["f8", "i1", "U3"])
def test_asarray_shares_a_field_of_records(other):
    records = plait.zeros(3, [("tag", other), ("x", "f8")])
    field, copy = plait.asarray(records["x"], float), plait.array(records["x"])
    field += 2
    copy += 1
    plait.asarray(records["x"], "f4")[0] = 7
    assert records["x"].tolist() == [2, 2, 2]


def test_asarray_shares_a_file_that_is_mapped_for_writing(tmp_path):
    path = tmp_path / "x.npy"
    np.save(path, np.ones(3))
    mapped = plait.load(path, mmap_mode="r+")
    x = plait.asarray(mapped)
    x[:2] += 1
    plait.asarray(mapped[::-1])[0] = 5
    plait.array(mapped)[0] = 7
    mapped.flush()
    assert type(x) is plait.Array and np.load(path).tolist() == [2, 2, 5]


def test_mxnets_copies_are_row_major():
    a = nd.zeros((3, 4))
    for copy in a[:, [0, 2]], nd.concat(a.T, a.T):
        copy.reshape(-1)[0] = 5
        assert copy.asnumpy()[0, 0] == 5
