"""The NCCL layer with a process for each rank. tests/nccl has the rest."""

import ctypes
import fcntl
import os
import signal
import time

import numpy as np
import pytest

import peerloom as pl

pytestmark = pytest.mark.parametrize(
    "backend", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True
)
UINT8, FLOAT32, SUM, REMOTE_ERROR = 1, 7, 0, 6


class Rank:
    def __init__(self, backend, id):
        os.environ["PEERLOOM_BACKEND"] = backend
        self.layer = ctypes.CDLL(os.path.join(pl.get_library_dir(), "libpeerloom_nccl.so"))
        self.layer.ncclGetLastError.restype = ctypes.c_char_p
        self.number, self.comm = int(os.environ["RANK"]), ctypes.c_void_p()
        self.data = pl.Device(backend).empty(1)
        assert self.layer.ncclCommInitRankScalable(ctypes.byref(self.comm), 2, self.number, 1, id, None) == 0
        assert self.sum() == 0

    def sum(self):
        at = ctypes.c_void_p(self.data.address)
        result = self.layer.ncclAllReduce(at, at, ctypes.c_size_t(1), FLOAT32, SUM, self.comm, None)
        return result or self.layer.ncclCommFinalize(self.comm)


def test_a_dead_rank_is_named_within_a_second_though_its_child_lives(backend, tmp_path):
    def rank(id):
        me = Rank(backend, id)
        if me.number == 1:
            if os.fork() == 0:
                time.sleep(2)
                os._exit(0)
            time.sleep(0.2)
            (tmp_path / "died").write_text(str(time.monotonic()))
            os.kill(os.getpid(), signal.SIGKILL)
        assert me.sum() == REMOTE_ERROR and b"rank 1" in me.layer.ncclGetLastError(me.comm)
        (tmp_path / "noticed").write_text(str(time.monotonic()))

    with pytest.raises(pl.RankError, match="rank 1 was killed"):
        pl.spawn(rank, 2, [pl.create_id()])
    assert float((tmp_path / "noticed").read_text()) - float((tmp_path / "died").read_text()) < 1


def test_the_survivor_of_a_death_shrinks_and_destroys_the_parent(backend, tmp_path):
    def rank(id):
        me = Rank(backend, id)
        if me.number == 1:
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGKILL)
        assert me.sum() == REMOTE_ERROR
        parent, me.comm = me.comm, ctypes.c_void_p()
        assert me.layer.ncclCommShrink(parent, None, 0, ctypes.byref(me.comm), None, 0) == 0
        (tmp_path / "results").write_text(f"{me.layer.ncclCommDestroy(parent)} {me.sum()}")

    with pytest.raises(pl.RankError, match="rank 1 was killed"):
        pl.spawn(rank, 2, [pl.create_id()])
    assert (tmp_path / "results").read_text() == "0 0"


def test_a_child_and_then_its_rank_may_exit_with_a_communicator_open(backend, tmp_path):
    def rank(id):
        me, life = Rank(backend, id), os.open(tmp_path / "life", os.O_CREAT | os.O_RDWR)
        if me.number == 0:
            if (child := os.fork()) == 0:
                ctypes.CDLL(None).exit(0)  # Unlike os._exit, it runs the layer's handler.
            assert os.waitpid(child, 0)[1] == 0
            fcntl.flock(life, fcntl.LOCK_EX)
        assert me.sum() == 0
        if me.number == 1:
            fcntl.flock(life, fcntl.LOCK_EX)
            time.sleep(0.3)
            assert me.layer.ncclCommGetAsyncError(me.comm, ctypes.byref(state := ctypes.c_int())) == 0
            assert state.value == 0

    pl.spawn(rank, 2, [pl.create_id()])


def test_a_count_may_exceed_31_bits(backend):
    def rank(id):
        me, device, count = Rank(backend, id), pl.Device(backend), 2**31 + 3
        data, last = device.empty(count, "uint8"), np.full(1, me.number + 3, "uint8")
        device.copy(data[-1:], last)
        at = ctypes.c_void_p(data.address)
        assert me.layer.ncclAllReduce(at, at, ctypes.c_size_t(count), UINT8, SUM, me.comm, None) == 0
        assert me.layer.ncclCommFinalize(me.comm) == 0
        device.copy(last, data[-1:])
        assert last[0] == 7

    pl.spawn(rank, 2, [pl.create_id()])
