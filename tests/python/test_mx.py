"""The reported crashes, in MXNet's spelling. test_mxnet.py compares the rest with MXNet itself."""

import copy

import numpy as np
import plait
import plait.mx as mx
import pytest
import tvm_ffi
from exchange import churn
from plait.mx import nd


def test_an_export_outlives_its_array():
    def export():
        return tvm_ffi.from_dlpack(nd.array([0, 5], dtype="int64").to_dlpack_for_read())

    for _ in range(20):
        tensor = export()
        churn()
        assert np.from_dlpack(tensor).tolist() == [0, 5]


def test_the_matching_loop_survives_without_waits():
    for _ in range(10_000):
        scores = nd.random.uniform(0, 1, (10, 100), mx.cpu())
        rows, cols = nd.contrib.bipartite_matching(scores, threshold=1e-12, is_ascend=False)
    nd.waitall()
    assert rows.dtype is np.float32
    assert cols[rows].asnumpy().tolist() == list(range(10))


def test_swapping_slicing_and_indexing_stay_inside_the_buffer():
    x = nd.random.uniform(shape=(2, 30, 31, 1, 1))
    swapped = x.swapaxes(1, 2)
    assert swapped[1:-1].shape == (0, 31, 30, 1, 1)
    np.testing.assert_array_equal(swapped[[0, -1]].asnumpy(), x.asnumpy().swapaxes(1, 2))
    assert nd.array([]).shape == (0,)
    for index in 2, -3:
        with pytest.raises(IndexError):
            swapped[nd.array([index])].wait_to_read()


def test_a_float16_match_can_name_any_column():
    scores = nd.zeros((1, 2050), dtype="float16")
    scores[0, 2049] = 1
    assert nd.contrib.bipartite_matching(scores, 0)[0].asscalar() == 2049


def test_a_seed_repeats_the_draws():
    draws = []
    for seed in 3, np.int64(3), 4:
        mx.random.seed(seed)
        draws.append(nd.random.uniform(shape=4).asnumpy().tolist())
    assert draws[0] == draws[1] != draws[2]


def test_a_gpu_that_is_not_there_gives_the_reason():
    absent = plait.cuda_device_count()
    with pytest.raises(plait.Error, match=rf"no cuda\({absent}\): .*driver"):
        nd.ones(1).as_in_context(mx.gpu(absent))


def test_matching_understands_mxnets_positional_order():
    scores = nd.array([[0.5, 0.6], [0.1, 0.2], [0.3, 0.4]])
    for arguments in (1e-12, False), (False, 1e-12):
        assert nd.contrib.bipartite_matching(scores, *arguments)[0].asnumpy().tolist() == [1, -1, 0]


def test_integers_divide_exactly_and_towards_zero():
    x = nd.array([2**54 + 2, -7, 7], dtype="int64")
    assert (x / 2).asnumpy().tolist() == [2**53 + 1, -3, 3]
    assert (x / -2).asnumpy().tolist() == [-(2**53) - 1, 3, -3]


def test_a_shallow_copy_has_its_own_elements():
    x = nd.zeros(1)
    copy.copy(x)[0] = 1
    assert x.asscalar() == 0
