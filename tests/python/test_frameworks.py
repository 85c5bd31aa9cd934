"""DLPack with PyTorch and JAX. It runs in their environment, from `./dev peers`."""

import jax
import jax.numpy as jnp
import numpy as np
import plait
import pytest
import torch
from exchange import COMMON, Exchange, Library, MutableExchange, churn
from plait.mx import nd
from process_cases import run_case

jax.config.update("jax_enable_x64", True)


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


@pytest.mark.parametrize("case", ["exit_owning_torch_tensors", "exit_owning_jax_arrays"])
def test_exit_is_clean_while_work_owns_their_memory(case):
    run_case(case, runs=3, preload=case.split("_")[2])


def test_plait_can_be_imported_before_torch():
    run_case("import_before_torch", runs=1)
