"""The quick ways to index, multiply and compute give what NumPy does."""

import itertools
import threading

import numpy as np
import plait
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

EDGES = [0.0, -0.0, 1, -1, 0.5, -2, 3, 2.7, 1e-30, 1e30, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_powers_have_the_special_values_of_c(dtype):
    bases = np.array([*EDGES, np.finfo(dtype).max, np.finfo(dtype).tiny / 8], dtype)
    for exponent in [*EDGES, 2, -0.5, 7, -12, 15.5, 40]:
        exponents = np.full_like(bases, exponent)
        expected = np.power(bases.astype(np.longdouble), exponents).astype(dtype)
        for given in exponent, plait.asarray(exponents):
            found = (plait.asarray(bases) ** given).numpy()
            np.testing.assert_array_max_ulp(found, expected, 3)
            assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "name", ["exp", "log", "log2", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh", "asinh"]
)
def test_vector_math_is_near_c_at_any_size_and_whatever_the_neighbours(dtype, name):
    random, limits = np.random.default_rng(1), np.finfo(dtype)
    sizes = np.exp(random.normal(0, 1, 5000) * random.choice([1, 8], 5000))
    values = np.append(sizes * random.choice([-1, 1], 5000), [*EDGES, limits.max, limits.tiny / 8])
    values = random.permutation(values).astype(dtype)
    function = getattr(plait, name)
    found = function(plait.asarray(values)).numpy()
    expected = getattr(np, name)(values.astype(np.longdouble)).astype(dtype)
    np.testing.assert_array_max_ulp(found, expected, 4)
    assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()
    order = np.argsort(np.abs(values))
    assert function(plait.asarray(values[order])).numpy().tobytes() == found[order].tobytes()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("length", [8193, 70_001, 300_000])
def test_the_first_extreme_of_a_long_row_is_found(dtype, length):
    values = np.random.default_rng(1).integers(0, length // 3, (3, length)).astype(dtype)
    values[2, [length // 2, -1]] = np.nan
    for name in "argmax", "argmin", "max", "min":
        assert_array_equal(getattr(plait.asarray(values), name)(1), getattr(values, name)(1))


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize(
    "formula", ["a + b", "a - b", "a * b", "a / b", "a**2", "a**3", "abs(a)", "np.exp(a)", "2 / a"]
)
def test_complex_arithmetic_is_numpys(dtype, formula):
    parts = [edge for edge in EDGES if edge != 1e30]
    values = np.array([complex(*pair) for pair in itertools.product(parts, repeat=2)], dtype)
    a, b = np.repeat(values, values.size), np.tile(values, values.size)
    found = eval(formula, {"np": plait, "a": plait.asarray(a), "b": plait.asarray(b)}).numpy()
    expected = eval(formula)
    assert found.dtype == expected.dtype
    for part in np.real, np.imag:
        for kind in np.isnan, np.isposinf, np.isneginf:
            assert_array_equal(kind(part(found)), kind(part(expected)))
    finite = np.isfinite(expected)
    assert_allclose(found[finite], expected[finite], 8 * np.finfo(dtype).eps, np.finfo(dtype).tiny)


@pytest.mark.parametrize("length", [0, 1, 15, 16, 1025, 3000, 70_001])
def test_complex_sums_take_every_element_once(length):
    values = np.arange(2 * length).reshape(2, length) * (1 - 2j)
    for axis in None, 0, 1:
        assert_array_equal(plait.asarray(values).sum(axis), values.sum(axis))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64", "complex128"])
@pytest.mark.parametrize("shape", [(1,), (63,), (64, 3), (130, 1, 2), (40_001,), (201, 200)])
def test_masks_read_and_write_the_marked_rows(dtype, shape):
    random = np.random.default_rng(1)
    for axes, share, flipped in itertools.product((1, len(shape)), (0, 0.5, 0.995, 1), (0, 1)):
        values = random.integers(0, 99, shape).astype(dtype)
        x = plait.asarray(values)
        if flipped:
            values, x = values[..., ::-1], x[..., ::-1]
        mask = random.random(shape[:axes]) < share
        ours = plait.asarray(mask * np.uint8(130)).view(bool)  # Any byte but 0 is true.
        assert_array_equal(x[ours], values[mask], strict=True)
        x[ours] = x[ours] + 1
        values[mask] += 1
        assert_array_equal(x, values)


def test_a_marked_assignment_broadcasts_or_refuses_and_may_read_its_target():
    x, mask = plait.arange(4), plait.asarray([False, True, True, True])
    x[mask] = x[:3]
    assert x.tolist() == [0, 0, 1, 2]
    x[mask] = plait.asarray([7])
    with pytest.raises(ValueError, match="broadcast"):
        x[mask] = plait.arange(2)
    assert x.tolist() == [0, 7, 7, 7]


def test_an_index_array_takes_rows_and_is_checked_at_the_call():
    values = np.arange(60_000.0).reshape(-1, 3)
    order = np.random.default_rng(1).integers(-20_000, 20_000, (2, 30_000))
    x, indices = plait.asarray(values), plait.asarray(order)
    assert_array_equal(x[indices], values[order], strict=True)
    assert_array_equal(x[indices.astype("int16").T], values[order.T], strict=True)
    assert_array_equal(x[::-1, 1][indices], values[::-1, 1][order], strict=True)
    for stray in 20_000, -20_001, 2**63 - 1, -(2**63):
        with pytest.raises(IndexError, match=f"index {stray} "):
            x[plait.asarray([0, stray])]


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize("length", [1, 7, 16_385, 50_000])
def test_a_product_of_vectors_takes_any_strides(dtype, length):
    values = np.random.default_rng(1).integers(-3, 4, 3 * length).astype(dtype)
    x = plait.asarray(values)
    for a, b in itertools.product((1, 3, -1, -2), repeat=2):
        assert x[::a][:length] @ x[::b][:length] == values[::a][:length] @ values[::b][:length]
    assert plait.broadcast_to(x[:1], length) @ x[:length] == values[0] * values[:length].sum()


def test_an_update_of_a_slice_writes_once_and_still_needs_write_access():
    x = plait.ones((3, 3))
    x[1:, 0] += x[0, 1:]
    x[0, 0] = x.sum()
    assert x[:, 0].tolist() == [11, 2, 2]
    x.setflags(write=False)
    with pytest.raises(ValueError, match="read-only"):
        x[1:] = x[1:]


@pytest.mark.parametrize(
    "call",
    [
        "np.outer(v, v[::-2])",
        "np.subtract.outer(v, m[0])",
        "np.less.outer(v, m)",
        "np.hstack([v, m[1]])",
        "np.hstack((m, m[:, :1]))",
        "np.vstack([v, m])",
        "np.roll(v, -13)",
        "np.roll(m, (1, -2), (0, 1))",
        "np.roll(m, (1, 1), (1, -1))",
        "np.roll(m, 5)",
        "np.roll(m[:, ::2], (0, 1), (0, 1))",
        "np.roll(m[::-1], 0, 1)",
        "np.diff(v)",
        "np.diff(m.T, axis=0)",
        "np.diff(m > 4)",
        "np.diff(m, 2)",
        "np.linalg.norm(m, axis=-1, keepdims=True)",
        "np.linalg.norm(m.astype('int8'), axis=0)",
    ],
)
def test_functions_that_are_made_of_operators_are_numpys(call):
    given = {"v": np.arange(4, dtype="int8"), "m": np.arange(12.0).reshape(3, 4)}
    found = eval(call, {"np": plait} | {name: plait.asarray(x) for name, x in given.items()})
    assert_array_equal(found, eval(call, {"np": np} | given), strict=True)


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize("shapes", [((4, 4), (4, 4)), ((3, 2, 5), (5, 7)), ((600, 9), (2, 9, 530))])
def test_complex_matrices_multiply_as_in_numpy(dtype, shapes):
    random = np.random.default_rng(1)
    a, b = ((random.integers(-3, 4, (*shape, 2)) @ [1, 1j]).astype(dtype) for shape in shapes)
    assert_array_equal(plait.asarray(a) @ plait.asarray(b), a @ b, strict=True)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_of_two_nans_the_same_one_wins_anywhere_in_a_row(dtype):
    a, b = plait.full(37, np.nan, dtype), -plait.full(37, np.nan, dtype)
    for result in a + b, b + a, a * b, b * a, a - b, a / b:
        assert len(set(plait.signbit(result).tolist())) == 1


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_arithmetic_in_place_changes_each_element_once_at_any_alignment(dtype):
    for start, length, nan in itertools.product(range(17), (7, 16, 17, 32, 50), (None, 0, -1)):
        values = np.arange(70, dtype=dtype)
        if nan is not None:
            values[start : start + length][nan] = np.nan
        x = plait.asarray(values)
        for each in x, values:
            part = each[start : start + length]
            part *= part
            part -= 3
        assert_array_equal(x, values)


@pytest.mark.parametrize("width", [15, 16, 23, 40])
def test_rows_with_gaps_meet_operands_whose_runs_are_longer(width):
    values = np.arange(5.0 * 7 * 44).reshape(5, 7, 44)
    results = []
    for x in values.copy(), plait.asarray(values):
        inner = x[1:, 1:-1, 2 : 2 + width]
        inner -= inner[0].copy() * x[:4, :5, :1] + inner[::-1, ::-1]
        results.append(x)
    assert_array_equal(*results)


@pytest.mark.parametrize("dtype", "?bBhHiIlLefdFD")
def test_an_element_is_numpys_scalar(dtype):
    values = np.array([0, 1, 100]).astype(dtype)
    assert [(type(x), x) for x in plait.asarray(values)] == [(type(x), x) for x in values]


def test_views_that_interleave_or_overlap_act_as_if_the_source_were_copied_first():
    for start, other, step, other_step in itertools.product(range(4), range(4), (2, 4), (2, 3, 6)):
        x, values = plait.arange(400.0), np.arange(400.0)
        a, b = (
            slice(start, start + 50 * step, step),
            slice(other, other + 50 * other_step, other_step),
        )
        x[a] += x[b]
        x[b] = x[a]
        values[a] += values[b].copy()
        values[b] = values[a].copy()
        assert_array_equal(x, values)


def test_a_brief_operator_keeps_its_turn_behind_a_reader():
    x, y, gate = plait.zeros(4), plait.zeros(4), threading.Event()
    seen = plait.submit(lambda x: gate.wait() and x.tolist(), x)
    x += 1
    y += x
    gate.set()
    assert (seen.result(), y.tolist()) == ([0] * 4, [1] * 4)
