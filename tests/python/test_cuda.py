"""Arrays and bodies on a CUDA device, under whichever driver is found."""

import contextlib
import ctypes
import pickle
import sys
import types

import foreign
import mx_scripts
import numpy as np
import plait
import plait.mx as mx
import pytest

driver = ctypes.CDLL("libcuda.so.1")


def set_later(address, value, count, stream):
    arguments = ctypes.c_uint64(address), value, ctypes.c_size_t(count), ctypes.c_void_p(stream)
    assert driver.cuMemsetD32Async(*arguments) == 0


def test_arrays_are_made_moved_and_computed_on_a_device():
    assert plait.cuda_device_count() > 0
    x = plait.asarray([[1.0, 2.0], [3.0, 4.0]], device="cuda")
    made = [
        plait.zeros(2, device="cuda:0"),
        plait.ones_like(x[0]),
        plait.full(2, 2.0, device=x.device),
        plait.full_like(np.zeros(2), 3, device="cuda"),
        plait.arange(2.0, device="cuda"),
        plait.linspace(0, 1, 2, device="cuda"),
        plait.eye(2, device="cuda")[0],
        plait.take(x, [3, 0]),
        x[[1, 0], 1],
        x.sum(axis=0),
    ]
    assert {array.device for array in made} == {"cuda:0"}
    assert plait.stack(made).sum(axis=0).tolist() == [19, 17]
    x[0] = [5, 6]
    x[1] = np.array([7, 8])
    assert repr(x[0]) == "Array([5., 6.], dtype=float64, device='cuda:0')"
    assert (x.to("cpu").device, x.to_device("cpu").tolist()) == ("cpu", [[5, 6], [7, 8]])
    assert pickle.loads(pickle.dumps(x)).device == "cuda:0"
    here, there = (plait.Rng(7).uniform(99, device=device) for device in ["cpu", "cuda"])
    assert here.tolist() == there.tolist()


def test_what_numpy_computes_comes_back_to_the_device():
    x = plait.asarray([[2.0, 0.0], [0.0, 4.0]], device="cuda")
    results = [plait.linalg.inv(x), *plait.nonzero(x), plait.moveaxis(x, 0, 1), x[1, 1], x.sum()]
    assert {result.device for result in results} == {"cuda:0"}
    plait.fliplr(x)[0, 0] = 1
    assert (results[0].tolist(), x.tolist()) == ([[0.5, 0], [0, 0.25]], [[2, 1], [0, 4]])
    x[1, 1] *= 2
    assert (results[-2], (x * x[1, 1].item())[0, 1]) == (4, 8)
    with pytest.raises(ValueError, match="read-only"):
        plait.fill_diagonal(x, 0)


def test_misuse_says_what_to_do():
    x = plait.ones((2, 2), device="cuda")
    with pytest.raises(plait.Error, match=r"\.to\(device\)"):
        x + np.ones(2)
    with pytest.raises(plait.Error, match=r"\.to\(cpu\)"):
        x @ x
    with pytest.raises(plait.Error, match=r"no cuda\(99\)"):
        x.to("cuda:99")
    with pytest.raises(ValueError, match="needs a copy"):
        plait.asarray(x, device="cpu", copy=False)
    with pytest.raises(IndexError, match="index 4 is out of range"):
        plait.take(x, [4]).tolist()
    plait.push(lambda context: context.view(x), reads=[x])
    with pytest.raises(plait.Error, match=r"\.to\(cpu\)"):
        plait.wait_all()


def test_a_body_queues_its_own_work_on_the_stream():
    x = plait.zeros(4, plait.int32, device="cuda")
    plait.push(lambda c: set_later(c.address(x[1:]), 7, 2, c.stream), writes=[x], device="cuda")
    assert (x + 1).tolist() == [1, 8, 8, 1]


def test_the_dlpack_protocol_passes_the_stream():
    x = plait.arange(4, dtype=plait.int32, device="cuda")
    assert x.__dlpack_device__() == (2, 0)
    for stream in [None, 1, 2, -1]:
        tensor = foreign.tensor_in(x.__dlpack__(stream=stream, max_version=(1, 0)))
        assert (tensor.device_type, tensor.device_id) == (2, 0)
    for stream in [0, -2]:
        with pytest.raises(ValueError, match="stream is"):
            x.__dlpack__(stream=stream)
    assert np.from_dlpack(x, device="cpu").tolist() == [0, 1, 2, 3]
    with pytest.raises(BufferError, match=r"\.to\(device\)"):
        x.__dlpack__(dl_device=(1, 0), copy=False)

    class Library:
        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, stream, max_version):
            self.stream = stream
            return producer.capsule

    producer = foreign.Producer((3,), device_type=2, data=tensor.data, byte_offset=4)
    library = Library()
    y = plait.from_dlpack(library)
    y += 10
    assert (library.stream, y.device, x.tolist()) == (1, "cuda:0", [0, 11, 12, 13])
    del y
    plait.wait_all()
    assert producer.deleted == 1


def test_a_tensor_that_is_not_on_pytorchs_current_device_is_imported(monkeypatch):
    x = plait.arange(3, dtype=plait.int32, device="cuda")
    current = ["cuda:1"]

    @contextlib.contextmanager
    def device(name):
        current.append(name)
        yield
        current.pop()

    class Tensor:
        device = "cuda:0"

        def __dlpack_device__(self):
            return 2, 0

        def __dlpack__(self, **options):
            if current[-1] != self.device:
                raise BufferError("Can't export tensors on a different CUDA device index.")
            return x.__dlpack__(**options)

    torch = types.SimpleNamespace(Tensor=Tensor, cuda=types.SimpleNamespace(device=device))
    monkeypatch.setitem(sys.modules, "torch", torch)
    assert (plait.from_dlpack(Tensor()).tolist(), current) == ([0, 1, 2], ["cuda:1"])


def test_mxnets_matching_loop_runs_on_a_gpu():
    for i in range(300):
        scores = mx.nd.random.uniform(0, 1, (10, 100), ctx=mx.gpu(0))
        rows, _ = mx.nd.contrib.bipartite_matching(scores, threshold=1e-12)
        if i % 100 == 0:
            wanted, _ = mx.nd.contrib.bipartite_matching(scores.as_in_context(mx.cpu()), 1e-12)
            assert (rows.context, wanted.context) == (mx.gpu(0), mx.cpu())
            assert rows.asnumpy().tolist() == wanted.asnumpy().tolist()
    mx.nd.waitall()


@pytest.mark.parametrize("script", [mx_scripts.arithmetic, mx_scripts.indexing, mx_scripts.sharing])
def test_mxnet_scripts_give_on_a_gpu_what_they_give_on_the_cpu(script, monkeypatch):
    wanted = mx_scripts.results(script, mx)
    for name in ["array", "ones"]:
        make = getattr(mx.nd, name)
        monkeypatch.setattr(mx.nd, name, lambda *a, make=make, **k: make(*a, ctx=mx.gpu(), **k))
    assert {x.context for x in script(mx)} == {mx.gpu()}
    np.testing.assert_equal(mx_scripts.results(script, mx), wanted)
