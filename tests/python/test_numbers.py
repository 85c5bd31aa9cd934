"""A result without axes is a number: NumPy's own scalar, or else a lazy one that is immutable."""

import copy
import math
import numbers
import pickle
import random
import sqlite3
import weakref
from fractions import Fraction

import numpy as np
import plait
import pytest
from gates import failed_take, held


def swap(xp):
    y = xp.arange(4)
    y[0], y[1] = y[1], y[0]
    return y


def shuffle(xp):
    y = xp.arange(20)
    random.Random(1).shuffle(y)
    return y


def flipped_without_axes(xp):
    y = xp.array(1.0)
    number = xp.flip(y)
    number += 1
    return y, number


def history(xp):
    y, seen = xp.zeros(2), []
    for _ in range(3):
        y += 1
        seen += [y[0], next(iter(y)), y.take(1), y[y.argmax()], y.reshape(1, 2)[0, np.int8(1)]]
    return seen


def pivot(xp):
    a = xp.array([2.0, 4, 6])
    p = a[0]
    for j in range(3):
        a[j] /= p
    return a


def times(xp):
    x, found = xp.array([0.5, 2.0]), []
    for dt in xp.sqrt(0.25), x.min(), x.min() * 2, -x @ x, x.std(), xp.linalg.norm(x):
        t = 0
        for _ in range(3):
            t += dt
            found.append(t)
    return found


def as_python_uses_it(xp):
    x = xp.array([1, 2, 0])
    n, mean, grown = x.sum(), x.mean() + 0.75, [0]
    alias = grown
    grown *= n
    return [
        *([0] * n, n * (1,), len("ab" * n), alias, {1: 7}[x.argmax()], "abc"[x.argmin()] == "c"),
        *(len({n, 3, x.max() + 1}), list(range(n)), round(mean), round(mean, 1), math.floor(mean)),
        *(divmod(n, 2), mean.is_integer(), f"{mean:.1f} {n:03d} {[n]}" == "1.8 003 [np.int64(3)]"),
        Fraction(n, 4) == 0.75,
        *(isinstance(n, numbers.Integral), isinstance(n, np.integer), np.isscalar(mean)),
        *(isinstance(mean, xp.floating), isinstance(mean, xp.ndarray), isinstance(x, xp.ndarray)),
    ]


def rows_by_a_computed_index(xp):
    a = xp.eye(3)
    a[a[1].argmax()][0] = 5
    return a


def arrays_of_numbers(xp):
    n = xp.arange(3).sum()
    made = [xp.asarray(n), xp.array(n), n.reshape(1), n[None], xp.atleast_1d(n), xp.zeros_like(n)]
    for each in made:
        each += 1
    return [n, *made]


@pytest.mark.parametrize(
    "program",
    [
        swap,
        shuffle,
        flipped_without_axes,
        history,
        pivot,
        times,
        as_python_uses_it,
        rows_by_a_computed_index,
        arrays_of_numbers,
    ],
)
def test_a_program_gives_what_it_does_in_numpy(program):
    for ours, theirs in zip(program(plait), program(np), strict=True):
        np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), 1e-15, strict=True)


def test_numpys_functions_take_a_lazy_number_as_a_scalar():
    number, values = plait.ones(2).mean(), np.arange(3, dtype="f4")
    for result in np.where(values > 0, number, values), np.clip(values, 0, a_max=number):
        assert type(result) is np.ndarray
    assert np.append(values, [number]).tolist() == [0, 1, 2, 1]
    assert type(np.where(values > 0, number, plait.asarray(values))) is plait.Array


def test_an_element_and_a_function_of_numbers_are_numpys_scalars():
    x = plait.ones((2, 2), "float32")
    assert {type(v) for v in (x[0, 1], x[1][-1], *x[0], plait.exp(x[0, 0]))} == {np.float32}
    assert type(plait.maximum(1, 2.5)) is np.float64


def test_an_ellipsis_gives_a_view_and_an_array_without_axes_is_mutable():
    x, cell = plait.zeros(2), plait.zeros(())
    view, alias = x[1, ...], cell
    view += 2
    cell += 3
    assert (x.tolist(), alias.item()) == ([0, 2], 3)


def test_a_lazy_number_does_not_wait():
    x = plait.ones(3)
    with held(x):
        scaled = x / plait.sqrt(x.sum() + 1).astype("float32")
        x[0] = x.min() * 0.5
        x[x > 0.7] = 2
        assert not plait.wait(scaled, timeout=0)
    assert (scaled.tolist(), x.tolist()) == ([0.5] * 3, [0.5, 2, 2])


@pytest.mark.parametrize("dtype", ["float64", "bfloat16"])
def test_a_lazy_number_cannot_be_written(dtype):
    n = plait.ones(3, dtype).sum()
    for write in (
        lambda: n.__setitem__(..., 1),
        lambda: n.fill(1),
        lambda: plait.add(n, 1, out=n),
        lambda: np.asarray(n).fill(1),
        lambda: n.setflags(write=True),
        lambda: plait.push(print, writes=[n]),
    ):
        with pytest.raises((TypeError, ValueError)):
            write()
    assert (n, copy.copy(n), pickle.loads(pickle.dumps(n)), hash(n)) == (3, 3, 3, hash(3))


def test_the_overlap_of_two_boxes_is_a_number():
    assert {plait.box_iou([0, 0, 2, 2], [0, 0, 2, 1]): "half"}[0.5] == "half"


def test_an_element_of_bfloat16_is_a_lazy_number():
    y = plait.asarray([1, 2], "bfloat16")
    y[0], y[1] = y[1], y[0]
    assert (y.tolist(), y[0].dtype) == ([2, 1], plait.bfloat16)


def test_a_body_may_use_a_number_that_the_program_has_read():
    x = plait.arange(3.0)
    read, unread = x.sum(), x.max()
    assert read > 0 and float(read) == 3
    assert plait.submit(lambda v: (v * read + math.sqrt(read + 1)).tolist(), x).result() == [
        2,
        5,
        8,
    ]
    with pytest.raises(plait.Error, match="declare"):
        plait.submit(lambda v: v * unread, x).result()


def test_elements_keep_their_order_with_pending_work():
    x = plait.zeros(3000)
    with held(x):
        before = x + 1
        for i in range(3000):
            x[i] = i
        after = x + 1
    x[0] = -5
    assert (before.sum(), after.sum(), x[0], x[-1]) == (3000, 3000 * 3001 / 2, -5, 2999)


def test_an_element_of_a_failed_array_raises():
    x = failed_take(plait.ones(3), 3)
    for use in lambda: x[0], lambda: list(x):
        with pytest.raises(IndexError, match="out of range"):
            use()


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_numpys_own_shuffle_loses_nothing(make):
    rows, line, wanted = plait.arange(12).reshape(6, 2), plait.arange(6), list(range(6))
    for shuffle in make(0).shuffle, np.random.shuffle:
        with pytest.raises(TypeError, match="lose rows"):
            shuffle(rows)
    assert rows.ravel().tolist() == list(range(12))
    for each in np.asarray(rows), line, wanted:
        make(0).shuffle(each)
    assert (rows[:, 0] // 2).tolist() == line.tolist() == wanted != sorted(wanted)


def test_sqlite_stores_a_lazy_number_as_it_does_numpys():
    database = sqlite3.connect(":memory:")
    ours, numpys = (
        database.execute("select ?, ?", (xp.ones(3).sum(), xp.arange(3).sum())).fetchone()
        for xp in (plait, np)
    )
    database.close()
    assert ours == numpys and ours[0] == 3.0


def test_a_lazy_number_has_no_length_and_goes_beside_text():
    x = plait.ones(2)
    for name in "__len__", "__iter__":
        assert hasattr(x, name) and not hasattr(x.sum(), name)
    assert (x.__len__(), plait.Array.__len__(x), list(x.__iter__())) == (2, 2, [1, 1])
    assert plait.array([[x.sum(), "a"]]).tolist() == [["2.0", "a"]]


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint64", "float32", "float64", "complex128"])
@pytest.mark.parametrize("sign", ["+", "-", "*", "/", "//", "%", "**", "<", "==", ">=", "&", "<<"])
def test_numpys_scalar_on_the_left_of_a_lazy_number_gives_numpys_result(sign, dtype):
    def outcome(left, right):
        try:
            result = eval(f"left {sign} right", {"left": left, "right": right})
        except TypeError:
            return None
        return result.dtype, result.item()

    right = np.dtype(dtype).type(2)
    lazy = plait.array(right) * np.True_
    for left in np.True_, np.int32(6), np.float32(3), np.float64(1.5), np.complex64(4):
        assert outcome(left, lazy) == outcome(left, right)


def test_numpys_scalar_does_not_wait_for_a_lazy_number():
    x = plait.ones(3)
    with held(x):
        rest = np.float64(5)
        rest -= x @ x
        assert isinstance(rest, plait.Array) and not plait.wait(rest, timeout=0)
    assert rest == 2


def test_numpys_arrays_and_ufuncs_take_a_lazy_number_as_a_scalar():
    total = plait.ones(4, "float32").sum()
    a = alias = np.ones(2, "float16")
    a += total
    assert a is alias and a.tolist() == [5, 5]
    np.testing.assert_array_equal(a * total, np.float32([20, 20]), strict=True)
    assert repr(np.sqrt(total)) == "np.float32(2.0)"
    assert plait.submit(lambda: np.sqrt(total)).result() == 2
    with pytest.raises(IndexError):
        np.sqrt(failed_take(plait.ones(3), 7).sum())


def test_a_lazy_number_has_the_only_subclass_of_array():
    number = plait.ones(2).sum()
    assert isinstance(number, plait.Array) and weakref.ref(number)() is number
    for base in plait.Array, type(number):
        with pytest.raises(TypeError):
            type("Derived", (base,), {})


@pytest.mark.filterwarnings("ignore:nanobind. attempted to access an uninitialized")
@pytest.mark.parametrize("use", ["x + 1", "1 < x", "-x", "x @ x", "divmod(x, 2)", "ones + x"])
def test_an_operator_refuses_an_array_or_number_that_was_never_initialised(use):
    ones = plait.ones(2)
    for kind in plait.Array, type(ones.sum()):
        with pytest.raises(TypeError):
            eval(use, {"x": kind.__new__(kind), "ones": ones})
