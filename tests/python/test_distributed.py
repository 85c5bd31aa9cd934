"""Arrays between the processes of a Dask cluster on this machine."""

import dataclasses

import dask.array as da
import numpy as np
import plait
import pytest
from dask.sizeof import sizeof
from distributed import Client, LocalCluster
from distributed.protocol import deserialize, serialize


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


def across(client, make, use):
    first, second = client.scheduler_info()["workers"]
    made = client.submit(make, workers=[first], pure=False)
    return client.submit(use, made, workers=[second]).result(timeout=60)


@pytest.mark.parametrize("dtype", ["bool", "int16", "bfloat16", "float64", "complex64"])
@pytest.mark.parametrize("index", [np.s_[:], np.s_[::-1, 1:], np.s_[:0], np.s_[1, 2, ...]])
def test_an_array_goes_from_worker_to_worker_and_to_the_client(client, dtype, index):
    def make():
        return plait.arange(12).reshape(3, 4).astype(dtype)[index]

    def overwrite(x):
        x[...] = x
        return x

    result = across(client, make, overwrite)
    assert (type(result), result.dtype) == (plait.Array, plait.DType(dtype))
    np.testing.assert_array_equal(result.numpy(), make().numpy(), strict=True)


def make_failed(make_error=lambda: OSError("the disk is full")):
    """Workers cannot import this module, so it gives a function that is pickled by value."""

    def make():
        def fail():
            raise make_error()

        x = plait.ones(3)
        plait.push(fail, writes=[x])
        return x

    return make


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: x,
        lambda x: x.sum(),
        lambda x: {"a": [0] * 100 + [(x,)]},
        lambda x: dataclasses.make_dataclass("Result", ["x"])(x),
    ],
)
def test_a_task_fails_if_an_array_that_it_returns_does(client, wrap):
    make = make_failed()
    error = client.submit(lambda: wrap(make()), pure=False).exception(timeout=60)
    assert (type(error), str(error)) == (OSError, "the disk is full")


@pytest.mark.parametrize("travels", [True, False])
def test_a_failed_array_inside_any_object_arrives_as_its_error(client, travels):
    class TwoPartError(Exception):
        def __init__(self, device, state):
            super().__init__(f"the {device} is {state}")

    class Box:
        def __init__(self):
            self.failed, self.sound = make(), plait.arange(2)

    make = make_failed(lambda: OSError("disk is full") if travels else TwoPartError("disk", "full"))
    kind = OSError if travels else plait.Error
    with pytest.raises(kind, match="disk is full"):
        across(client, Box, lambda box: box.failed + 1)
    box = client.submit(Box, pure=False).result(timeout=60)
    assert box.sound.tolist() == [0, 1]
    with pytest.raises(kind, match="disk is full"):
        box.failed.numpy()


@pytest.mark.parametrize("method", ["tasks", "p2p"])
def test_a_dask_array_is_rechunked_between_workers(client, method):
    x = plait.arange(36.0).reshape(6, 6)
    result = da.from_array(x, chunks=(2, 6)).rechunk((6, 2), method=method).sum(0).compute()
    np.testing.assert_array_equal(result, x.sum(0))


def test_neither_end_copies_and_dask_knows_the_size():
    x = plait.arange(1000.0)
    header, (frame,) = serialize(x)
    assert np.shares_memory(np.asarray(frame), np.from_dlpack(x))
    arrived = np.array(frame)
    assert np.shares_memory(arrived, np.from_dlpack(deserialize(header, [arrived.data])))
    assert sizeof(x) >= x.nbytes
