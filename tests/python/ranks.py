"""What every rank of test_mpi.py runs."""

import atexit

import numpy as np
import plait
import pytest
from mpi4py import MPI

last_sums = []


@atexit.register  # Before plait.mpi's own, so it runs after that.
def check_the_last_calls():
    assert [float(total[0]) for total in last_sums] == [size] * 50
    print("finished")


from plait.mpi import Communicator  # noqa: E402

comm = Communicator(MPI.COMM_WORLD)
rank, size = comm.rank, comm.size
assert (rank, size) == (MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size)


def each_call_moves_its_elements():
    for length in (3, 3000):
        mine = plait.arange(length) + rank
        every = np.arange(length) + np.arange(size)[:, None]
        received = plait.empty_like(mine)
        comm.send(mine, (rank + 1) % size)
        comm.receive(received, (rank - 1) % size)
        np.testing.assert_array_equal(received, every[rank - 1])
        np.testing.assert_array_equal(comm.allgather(mine), every)
        for name in ("sum", "prod", "min", "max"):
            np.testing.assert_array_equal(
                comm.allreduce(mine, reduction=name), getattr(np, name)(every, 0)
            )
        assert comm.allreduce(mine, out=received) is received
        comm.broadcast(mine, size - 1)
        np.testing.assert_array_equal(mine, every[-1])
    assert float(comm.allreduce(1.5)) == 1.5 * size


def training_gives_the_weights_of_one_process():
    draw = np.random.default_rng(0)
    x, y = draw.normal(size=(64, 20)), draw.normal(size=(64, 1))
    start = [draw.normal(size=(20, 30)) / 5, draw.normal(size=(30, 1)) / 5]

    def train(xp, x, y, total):
        inner, outer = (xp.asarray(weights, copy=True) for weights in start)
        for _ in range(40):
            hidden = xp.tanh(x @ inner)
            error = (hidden @ outer - y) / 64
            gradients = total(hidden.T @ error), total(x.T @ (error @ outer.T * (1 - hidden**2)))
            outer -= 0.1 * gradients[0]
            inner -= 0.1 * gradients[1]
        return inner, outer

    shares = (plait.asarray(data[rank::size], copy=True) for data in (x, y))
    for ours, alone in zip(
        train(plait, *shares, comm.allreduce), train(np, x, y, np.copy), strict=True
    ):
        np.testing.assert_allclose(ours, alone, rtol=1e-9, atol=1e-12)


def failures_reach_every_rank():
    def fail():
        raise OSError("the disk is full")

    x = plait.ones(2)
    if rank == 1:
        plait.push(fail, writes=[x])
    with pytest.raises(OSError if rank == 1 else plait.Error, match="the disk is full"):
        comm.allreduce(x).numpy()
    with pytest.raises(plait.Error, match="the calls do not match"):
        comm.allreduce(plait.ones(2 + rank)).numpy()
    for mistake, text in [
        ({"reduction": "mean"}, "must be one of"),
        ({"out": np.ones(2)}, "plait.Array"),
    ]:
        with pytest.raises((ValueError, TypeError) if rank == 1 else plait.Error, match=text):
            comm.allreduce(plait.ones(2), **(mistake if rank == 1 else {})).numpy()
    with pytest.raises(IndexError, match="there is no rank"):
        comm.send(x, size)
    with pytest.raises(TypeError, match="mpi4py communicator"):
        Communicator(0)
    with pytest.raises(plait.Error, match="MPI_COMM_NULL"):
        Communicator(MPI.COMM_NULL)
    assert int(comm.allreduce(1)) == size


def any_communicator_serves():
    world = MPI.COMM_WORLD
    for host in (world.Dup(), world.Split(rank % 2, rank), world.Create_cart([size])):
        assert int(Communicator(host).allreduce(1)) == host.size
        host.Free()


def shared_memory_stays_coherent():
    theirs = np.ones(1000)
    x = plait.from_dlpack(theirs)
    total = comm.allreduce(x)
    theirs[:] = -1
    comm.allreduce(total, out=x)
    assert theirs[-1] == size * size
    comm.send(x, (rank + 1) % size)
    with pytest.raises(plait.Error, match="deferred"):
        comm.receive(x, (rank - 1) % size)
    with pytest.raises(plait.Error, match="another library shares"):
        plait.wait_all()


any_communicator_serves()
shared_memory_stays_coherent()
each_call_moves_its_elements()
training_gives_the_weights_of_one_process()
failures_reach_every_rank()
last = plait.ones(1000)
plait.push(lambda: None, writes=[last])
last_sums += [comm.allreduce(last) for _ in range(50)]
if MPI.get_vendor()[0] == "MPICH":  # Under Open MPI, it is left to the exit.
    MPI.Finalize()
