"""Other libraries, with Plait's arrays in and out, and NumPy's values."""

import os
import subprocess
import sys

import numpy as np
import plait
import pytest

os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it as it is imported.

import dask.array as da
import einops
import einops.array_api
import pandas as pd
import scipy.ndimage
import scipy.optimize
import scipy.special
import scipy.stats
import sklearn
import xarray as xr
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

VALUES = np.random.default_rng(0).normal(size=(40, 6))


def check(program):
    result = program(plait.asarray(VALUES))
    assert isinstance(result, plait.Array)
    np.testing.assert_allclose(
        result.numpy(), np.asarray(program(VALUES.copy())), 1e-9, 1e-12, strict=True
    )


@pytest.mark.parametrize(
    "program",
    [
        lambda x: PCA(3, svd_solver="full").fit_transform(x),
        lambda x: PCA(3, svd_solver="covariance_eigh").fit(x).components_,
        lambda x: Ridge(solver="svd").fit(x[:, 1:], x[:, 0]).predict(x[:, 1:]),
        lambda x: StandardScaler().fit_transform(x),
        lambda x: LinearDiscriminantAnalysis().fit(x, (x[:, 0] > 0) * 1).predict_proba(x),
    ],
)
def test_scikit_learn(program):
    with sklearn.config_context(array_api_dispatch=True):
        check(program)


@pytest.mark.parametrize("function", [scipy.special.softmax, scipy.special.logsumexp])
def test_scipy(function):
    check(lambda x: function(x, axis=1))


@pytest.mark.parametrize("module", [einops, einops.array_api])
def test_einops(module):
    check(lambda x: module.rearrange(x, "(a b) c -> c b a", a=4))
    check(lambda x: module.reduce(x, "(a b) c -> c b", "mean", a=4))
    check(lambda x: module.repeat(x, "a b -> a 3 b"))


@pytest.mark.parametrize(
    "program",
    [
        lambda d: (d - d.mean("t")) / d.std("t"),
        lambda d: d.where(d > 0).max("x").fillna(0),
        lambda d: d.rolling(t=3).mean().shift(t=1),
        lambda d: d.groupby(d.t % 3).sum(),
        lambda d: xr.concat([d.sel(t=[5, 2]), d.cumsum("t")], "t").T,
    ],
)
def test_xarray(program):
    check(lambda x: program(xr.DataArray(x, dims=("t", "x"), coords={"t": range(40)})).data)


@pytest.mark.parametrize(
    "program",
    [
        lambda d: (d * 2 + 1).sum(0),
        lambda d: d - d.mean(0),
        lambda d: da.concatenate([d[[30, 1]], d.rechunk(7)]).max(1),
        lambda d: d.map_blocks(lambda chunk: chunk.__array_namespace__().exp(chunk)),
    ],
)
def test_dask(program):
    check(lambda x: program(da.from_array(x, chunks=(10, 3))).compute())


def test_a_library_that_was_imported_first_learns_of_plait_too():
    script = "import einops, plait; assert einops.rearrange(plait.ones(2), 'a -> a 1').ndim == 2"
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True)


@pytest.mark.parametrize(
    "again",
    [
        "importlib.reload(plait)",
        "importlib.reload(plait._adapters); importlib.reload(plait)",
    ],
)
def test_a_library_learns_of_plait_after_a_reload(again):
    script = f"""import importlib, plait; {again}; import einops
assert type(einops.rearrange(plait.ones(2), 'a -> a 1')) is plait.Array"""
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True)


def test_xarray_mixes_our_arrays_with_numpys():
    ours, theirs = xr.DataArray(plait.asarray(VALUES)), xr.DataArray(-VALUES)
    np.testing.assert_array_equal(xr.concat([ours, theirs], "k"), [VALUES, -VALUES])
    np.testing.assert_array_equal(ours.where(ours > 0, theirs), abs(VALUES))


@pytest.mark.parametrize(
    ("key", "value"),
    [(([1, 3], [0, 2]), -1), ((0, slice(2), [0, 2]), [[1, 2], [3, 4]]), ((..., [2, 0]), 7)],
)
def test_xarray_assigns_to_the_cells_that_it_does_with_numpys_data(key, value):
    def assigned(x):
        cube = xr.DataArray(x.reshape(5, 8, 6))
        cube[key] = value
        cube.values[4] += 1
        return cube[xr.DataArray([0, 4]), xr.DataArray([1, 2])].data + x.sum()

    check(assigned)
    check(lambda x: (assigned(x), x)[1])


@pytest.mark.parametrize(
    "program",
    [
        lambda d, x: da.exp(d).T @ d,
        lambda d, x: da.std(d, 0) + da.tensordot(d, d, (0, 0)),
        lambda d, x: np.concatenate([d, x]),
        lambda d, x: np.where(x > 0, d, x).astype(np.result_type(x, d)),
        lambda d, x: da.percentile(d[:, 0], [50]) + x[0],
        lambda d, x: d * x + (x - d),
        lambda d, x: (xr.DataArray(d) + xr.DataArray(x)).data,
        lambda d, x: xr.concat([xr.DataArray(d), xr.DataArray(x)], "dim_0").data,
        lambda d, x: xr.where(xr.DataArray(x) > 0, xr.DataArray(d), 0).data,
    ],
)
def test_dask_keeps_our_chunks_and_mixes_with_our_arrays(program):
    check(lambda x: program(da.from_array(x, chunks=(10, 3)), x).compute())


def test_scipy_writes_to_its_results_without_axes():
    check(lambda x: scipy.stats.f_oneway(x[:, 0], x[:, 1]).pvalue)
    check(lambda x: scipy.stats.normaltest(x[:, 0]).pvalue)
    check(lambda x: scipy.stats.mode(x[:, 0].round()).mode)


def test_scipy_takes_a_gradient_of_ours():
    best = plait.asarray([1.0, 2])
    found = scipy.optimize.minimize(
        lambda u: ((u - best) ** 2).sum(), [0, 0], method="L-BFGS-B", jac=lambda u: 2 * (u - best)
    )
    np.testing.assert_allclose(found.x, [1, 2])


def test_scipy_fills_an_output():
    def filtered(x):
        out = x * 0
        scipy.ndimage.laplace(x, output=out)
        return out

    check(filtered)


@pytest.mark.parametrize(
    "use",
    [
        lambda frame, x: frame["a"][x.argmax()],
        lambda frame, x: frame.iloc[x.argmax()],
        lambda frame, x: frame.loc[x.argmax(), "a"],
        lambda frame, x: frame.iloc[: x.argmax()],
        lambda frame, x: frame.columns[x.argmin()],
        lambda frame, x: frame.index[x.argmax()],
        lambda frame, x: frame.index[x > 0],
        lambda frame, x: frame.set_index(["a", "b"]).index[x.argmax()],
        lambda frame, x: frame.groupby(x % 2).sum(),
        lambda frame, x: frame["a"].groupby([x % 2, x // 2]).sum(),
        lambda frame, x: frame.insert(0, "mean", x.mean()) or frame.dtypes,
        lambda frame, x: frame.loc.__setitem__(x.argmax(), 0) or frame,
        lambda frame, x: frame.loc.__setitem__((x.argmax(), "a"), 0) or frame,
        lambda frame, x: frame.at.__setitem__((x.argmax(), "a"), 0) or frame,
        lambda frame, x: frame.at[x.argmax(), "a"],
        lambda frame, x: [x.max() in frame.set_index(key).index for key in ("a", "b", ["b", "a"])],
        lambda frame, x: (
            x.max() in frame.index,
            (x.max(), 7) in frame.set_index(["b", "a"]).index,
        ),
        lambda frame, x: x.mean() in pd.interval_range(0, 3),
        lambda frame, x: frame["b"].replace(x.max(), 0),
        lambda frame, x: frame.replace({x.max(): x.min()}),
        lambda frame, x: frame["b"].map(lambda v: x.mean() * v),
        lambda frame, x: frame.apply(lambda row: x.mean() * row["a"], axis=1),
        lambda frame, x: frame.groupby("b")["a"].apply(lambda _: x.mean()),
        lambda frame, x: frame.groupby("b")["a"].transform(lambda _: x.mean()),
        lambda frame, x: pd.Series([x.mean(), x.mean() * np.nan]).dropna(),
        lambda frame, x: pd.Series({"m": x.mean(), "n": x.mean() * np.nan}).fillna(0),
        lambda frame, x: pd.Series(["a", x.mean() * np.nan], dtype=object).isna(),
        lambda frame, x: pd.DataFrame([{"m": x.mean(), "n": x.sum(), "ok": x.any()}]).dtypes,
        lambda frame, x: pd.DataFrame({"m": [x.mean(), None], "n": [x.sum(), 1]}).to_json(),
        lambda frame, x: pd.Index([x.min(), x.max()]),
        lambda frame, x: frame.set_index(x).set_index(["a", x * 2], append=True).to_json(),
        lambda frame, x: frame.where(frame > 5).fillna(x.mean()).to_json(),
        lambda frame, x: pd.Series([1, None], dtype="f4").fillna(x.mean()).describe(),
        lambda frame, x: (frame / 2).where(frame > 5, x[:, None] * [0.5, 1.5]).describe(),
        lambda frame, x: frame.apply(plait.sqrt if type(x) is plait.Array else np.sqrt).describe(),
        lambda frame, x: pd.DataFrame(x.mean(), frame.index, frame.columns).dtypes,
        lambda frame, x: (pd.isna(x.mean() * np.nan), pd.unique(x // 2)),
    ],
)
def test_pandas_takes_our_keys_and_numbers(use):
    ours, numpys = (
        use(pd.DataFrame({"a": [5, 6, 7, 8], "b": [1, 2, 3, 4]}), xp.arange(4))
        for xp in (plait, np)
    )
    assert repr(ours) == repr(numpys)


def test_pandas_takes_a_mask_and_keeps_its_own_types():
    frame, x = pd.DataFrame(VALUES), plait.asarray(VALUES)
    mask, wanted = x[:, 0] > 0, frame[VALUES[:, 0] > 0]
    for chosen in frame[mask], frame.loc[mask], frame.iloc[mask], frame[plait.sign(frame[0]) > 0]:
        pd.testing.assert_frame_equal(chosen, wanted)
    pd.testing.assert_series_equal(x[:, 1] * frame[0], frame[0] * VALUES[:, 1])
    pd.testing.assert_series_equal(frame[0][mask] * x.max(), wanted[0] * VALUES.max())
    pd.testing.assert_frame_equal(pd.DataFrame(x), frame)
