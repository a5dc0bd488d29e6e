import datetime
import fcntl
import os
import signal
import threading
import time

import pytest
import torch
import torch.distributed as dist

import peerloom as pl

SHORT = datetime.timedelta(seconds=0.2)


@pytest.mark.ranks(2)
def test_a_mismatch_shows_both_calls(device):
    with pytest.raises(dist.DistBackendError, match="count 1.*count 2|count 2.*count 1"):
        dist.all_reduce(torch.ones(dist.get_rank() + 1, device=device))
        dist.barrier()


@pytest.mark.ranks(2)
@pytest.mark.parametrize(
    "calls",
    [
        "int32 SUM, float32 SUM",
        "int32 SUM, int32 MAX",
        "int32 SUM, int16 SUM",
        "int16 SUM, uint16 SUM",
        "uint8 MAX, bool SUM",
        "int32 BAND, int32 BOR",
        "int32 BOR, int32 BXOR",
        "uint8 BXOR, bool BXOR",
    ],
)
def test_ranks_must_agree_on_type_and_operation(device, calls):
    dtype, op = calls.split(", ")[dist.get_rank()].split()
    tensor = torch.ones(2, dtype=getattr(torch, dtype), device=device)
    with pytest.raises(dist.DistBackendError, match="ranks disagree") as caught:
        dist.all_reduce(tensor, getattr(dist.ReduceOp, op))
        dist.barrier()
    if device == "cpu" and op.startswith("B"):
        caught.match(f"asked for {op} of")


@pytest.mark.ranks(2)
def test_two_roots_are_an_error(device):
    with pytest.raises(dist.DistBackendError, match="ranks disagree"):
        dist.broadcast(torch.ones(2, device=device), dist.get_rank())
        dist.barrier()


@pytest.mark.ranks(2)
@pytest.mark.parametrize("call", ["all_reduce", "recv", "future", "barrier", "wait"])
def test_a_timeout_ends_a_call(device, call):
    group = dist.new_group()
    tensor = torch.ones(1, device=device)
    dist.all_reduce(tensor, group=group)
    dist.send(tensor, 1, group) if dist.get_rank() == 0 else dist.recv(tensor, 0, group)
    dist.barrier(group)
    briefly = dist.BarrierOptions()  # In PyTorch 2.11, dist.barrier takes no timeout.
    briefly.timeout = SHORT
    calls = {
        "all_reduce": lambda: dist.all_reduce(tensor, group=group),
        "recv": lambda: dist.recv(tensor, 1, group),
        "future": lambda: dist.all_reduce(tensor, group=group, async_op=True).get_future().wait(),
        "barrier": lambda: group.barrier(briefly).wait(),
        "wait": lambda: dist.all_reduce(tensor, group=group, async_op=True).wait(SHORT),
    }
    if dist.get_rank() == 0:
        if call not in ("barrier", "wait"):
            group.set_timeout(SHORT)
        with pytest.raises(RuntimeError, match="timed out(?!.*PEERLOOM_TIMEOUT).*(rank 1|200 ms)") as caught:
            # On a device, it is the next call that raises.
            for _ in range(2):
                calls[call]()
                tensor.cpu()
        if call == "all_reduce" or (device == "cpu" and call != "wait"):
            caught.match("\n  rank 1: in barrier.. of another group, waiting for rank 0")
            caught.match("\n  rank 0: in .*waiting for rank 1")
    dist.barrier()


@pytest.mark.ranks(2)
@pytest.mark.parametrize(("source", "shown"), [(0, "rank 0"), (None, "any rank")])
def test_a_timeout_shows_a_rank_that_waits_for_a_message(source, shown):
    group = dist.new_group()
    tensor = torch.ones(3)
    dist.all_reduce(tensor, group=group)
    if dist.get_rank() == 1:
        dist.recv(tensor, source)
    else:
        group.set_timeout(3 * SHORT)
        line = f"rank 1: in receive.count 3, float32, from {shown}. of another group"
        with pytest.raises(dist.DistBackendError, match=line):
            dist.all_reduce(tensor, group=group)
        dist.send(tensor, 1)


@pytest.mark.ranks(2)
def test_abort_ends_the_calls_of_all_ranks(device):
    group = dist.new_group()
    tensor = torch.ones(1, device=device)
    dist.all_reduce(tensor, group=group)
    dist.barrier(group)
    dist.barrier()
    if dist.get_rank() == 0:
        aborting = threading.Timer(0.1, group.abort)
        aborting.start()
        aborting.join()
        return
    with pytest.raises(dist.DistBackendError, match="rank 0 aborted"):
        dist.all_reduce(tensor, group=group)
        dist.barrier(group)


@pytest.mark.ranks(2)
def test_a_receive_from_a_rank_that_has_left_is_an_error():
    if dist.get_rank() == 0:
        with pytest.raises(dist.DistBackendError, match="rank 1 has left"):
            dist.recv(torch.ones(1), 1)


@pytest.mark.ranks(2)
def test_the_workers_of_a_data_loader_harm_nobody(device):
    loader = torch.utils.data.DataLoader(range(3), None, num_workers=1, multiprocessing_context="fork")
    for value in loader:
        dist.all_reduce(tensor := torch.full((1,), float(value), device=device))
        assert tensor.item() == 2 * value
    time.sleep(0.3)  # Long enough for a peer to take the worker's exit for this rank's.
    dist.barrier()


def test_one_rank_may_end_while_it_is_read_and_a_dead_one_is_named_within_a_second(device, tmp_path):
    def rank():
        from symmetric_memory_test import meet

        import peerloom.torch  # noqa: F401

        dist.init_process_group("peerloom")
        me, pair = dist.get_rank(), dist.new_group([0, 1])
        life = os.open(tmp_path / "life", os.O_CREAT | os.O_RDWR)
        if me == 2:
            fcntl.flock(life, fcntl.LOCK_EX)
        shared, handle = meet(device)
        shared.cpu()
        dist.barrier()
        if me == 2:
            return
        fcntl.flock(life, fcntl.LOCK_SH)  # It is free once rank 2's process has ended.
        time.sleep(0.3)
        assert (handle.get_buffer(2, shared.shape, shared.dtype) == 2).all()
        handle.put_signal(2)  # It raises if rank 2 counts as dead.

        dist.all_reduce(tensor := torch.ones(1, device=device), group=pair)
        assert tensor.item() == 2
        if me == 1:
            if os.fork() == 0:
                time.sleep(2)
                os._exit(0)
            time.sleep(0.2)
            (tmp_path / "died").write_text(str(time.monotonic()))
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(dist.DistBackendError, match="rank 1"):
            # On a device, it is the next call that raises.
            for _ in range(2):
                dist.all_reduce(tensor, group=pair, async_op=True).wait()
                tensor.cpu()
        (tmp_path / "noticed").write_text(str(time.monotonic()))

    with pytest.raises(pl.RankError, match="rank 1 was killed"):
        pl.spawn(rank, 3)
    assert float((tmp_path / "noticed").read_text()) - float((tmp_path / "died").read_text()) < 1


@pytest.mark.ranks(3)
def test_a_subgroup_s_error_gives_the_job_s_numbers():
    group = dist.new_group([1, 2])
    if dist.get_rank() != 0:
        with pytest.raises(RuntimeError, match="ranks disagree.*the job's ranks 1 and 2"):
            dist.all_reduce(torch.ones(dist.get_rank()), group=group)
    dist.barrier()
