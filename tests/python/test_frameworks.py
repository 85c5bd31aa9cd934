"""DLPack with PyTorch, JAX and DGL. It runs in their environment, from `./dev peers`."""

import platform
import sys

import jax
import jax.numpy as jnp
import numpy as np
import plait
import pytest
import torch
from disguises import INDICES, OPERANDS, compare
from exchange import COMMON, Exchange, Library, MutableExchange, churn
from plait.mx import nd
from process_cases import run_case

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 2)


class TestTorch(MutableExchange):
    library = Library(torch.from_dlpack, torch.Tensor.numpy, COMMON)


class TestJax(Exchange):
    library = Library(jnp.from_dlpack, np.asarray, COMMON)


def test_the_reported_script_reads_its_export_through_torch():
    def export():
        x = nd.array([0, 5], dtype="int64")
        return torch.utils.dlpack.from_dlpack(x.to_dlpack_for_read())

    for _ in range(100):
        y = export()
        churn()
        assert (y.numpy().tolist(), y.stride()) == ([0, 5], (1,))


@pytest.mark.skipif(sys.version_info >= (3, 12) or platform.machine() != "x86_64", reason="no DGL")
def test_an_export_to_dgl_outlives_every_handle(monkeypatch):
    monkeypatch.setenv("DGLBACKEND", "pytorch")
    import dgl.ndarray

    for _ in range(20):
        y = dgl.ndarray.from_dlpack(nd.array([0, 5], dtype="int64").to_dlpack_for_read())
        churn()
        assert y.asnumpy().tolist() == [0, 5]
        back = plait.from_dlpack(y.to_dlpack())
        del y
        churn()
        assert back.tolist() == [0, 5]


def test_mx_writes_through_a_torch_capsule():
    tensor = torch.zeros(2)
    x = nd.from_dlpack(torch.utils.dlpack.to_dlpack(tensor))
    x += 1
    assert tensor.tolist() == [1, 1]


def test_bfloat16_goes_there_and_back():
    x = plait.asarray([0.5, 3], plait.bfloat16)
    for tensor in torch.from_dlpack(x), jnp.from_dlpack(x):
        assert repr(plait.from_dlpack(tensor * 2)) == "Array([1., 6.], dtype=bfloat16)"


def test_jax_arrays_are_immutable():
    x = plait.from_dlpack(jnp.arange(3))
    with pytest.raises(ValueError, match="read-only"):
        x[0] = 1


def test_tensors_are_operands():
    assert (plait.ones(2) + torch.ones(2) + jnp.ones(2)).tolist() == [3, 3]


def tensor(a):
    return torch.from_numpy(a)


def jax_array(a):
    return jnp.asarray(a)


def sharded(a):
    mesh = jax.sharding.Mesh(jax.devices(), ["rows"])
    parts = jax.sharding.PartitionSpec(*["rows"][: a.ndim == 2])
    return jax.device_put(a, jax.sharding.NamedSharding(mesh, parts))


def lazily_negated(a):
    if a.dtype.name not in ("float32", "float64"):
        return None
    return torch.complex(tensor(a), -tensor(a)).conj().imag


def with_gradient(a):
    return tensor(a).requires_grad_() if a.dtype.kind == "f" else None


def sparse(a):
    return tensor(a).to_sparse() if a.ndim and a.dtype.name != "uint64" else None


@pytest.mark.parametrize("form", [tensor, jax_array, sharded])
def test_a_tensor_means_what_its_values_do(form):
    uses = {name: use for name, use in INDICES.items() if name != "write through"}
    answered, refused = compare(form, OPERANDS | uses, by_meaning=True)
    assert {"eq", "add", "asarray"} <= answered - refused


@pytest.mark.parametrize("form", [lazily_negated, with_gradient, sparse])
def test_a_tensor_that_is_more_than_its_memory_gives_no_other_value(form):
    uses = OPERANDS | {"share": lambda xp, x, v: xp.from_dlpack(v)}
    assert "share" in compare(form, uses, by_meaning=True)[1]


def test_a_refused_tensor_says_what_to_do():
    conjugate = torch.tensor([1 + 2j]).conj()
    for value, advice in (
        (conjugate.imag, "resolve_neg"),
        (conjugate, "conjugate"),
        (torch.ones(1, requires_grad=True), "detach"),
    ):
        with pytest.raises(BufferError, match=advice):
            plait.asarray(value)
    with pytest.raises(IndexError, match="mask or an integer"):
        plait.ones(2)[torch.tensor(True)]


def test_a_sharded_array_keeps_bfloat16():
    x = plait.asarray(sharded(np.array([[0.5], [3]], jnp.bfloat16)))
    assert (x.dtype, x.tolist()) == (plait.bfloat16, [[0.5], [3]])


@pytest.mark.parametrize("form", [tensor, jax_array])
def test_the_protocols_keywords_suit_real_producers(form):
    source = form(np.arange(3))
    x = plait.from_dlpack(source, device="cpu", copy=True)
    x += 1
    assert (x.tolist(), plait.from_dlpack(source, device="cpu").tolist()) == ([1, 2, 3], [0, 1, 2])


@pytest.mark.parametrize("case", ["exit_owning_torch_tensors", "exit_owning_jax_arrays"])
def test_exit_is_clean_while_work_owns_their_memory(case):
    run_case(case, runs=3, preload=case.split("_")[2])


def test_plait_can_be_imported_before_torch():
    run_case("import_before_torch", runs=1)


def test_an_update_of_a_tensor_arrives():
    tensor = alias = torch.zeros(2, dtype=torch.float64)
    tensor += plait.arange(2.0)[::-1]
    tensor *= plait.ones(2).sum()
    assert alias.tolist() == [2, 0]


@pytest.mark.parametrize("inference", [False, True])
def test_a_write_by_torch_arrives_or_raises(inference):
    x, values = plait.zeros(2), torch.arange(2, dtype=torch.float64)
    with torch.inference_mode(inference):
        torch.add(values, 1, out=x[::-1])
        with pytest.raises(ValueError, match="read-only"):
            torch.add(values, 5, out=plait.broadcast_to(x, 2))
    assert x.tolist() == [2, 1]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "call", ["diff(x)", "fabs(x)", "linalg.norm(x, axis=1)", "ravel(x)", "roll(x, 1, 0)"]
)
def test_a_function_that_is_made_of_operators_takes_a_tensor(call):
    values = np.arange(-2.0, 4.0).reshape(2, 3)
    found = eval(f"plait.{call}", {"plait": plait, "x": torch.from_numpy(values)})
    assert found.tolist() == eval(f"np.{call}", {"np": np, "x": values}).tolist()
