import datetime
import os
import signal
import threading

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
        with pytest.raises(RuntimeError, match="timed out(?!.*PEERLOOM_TIMEOUT).*(rank 1|200 ms)"):
            # On a device, it is the next call that raises.
            for _ in range(2):
                calls[call]()
                tensor.cpu()
    dist.barrier()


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


def test_a_dead_rank_is_named(tmp_path):
    def rank():
        import peerloom.torch  # noqa: F401

        dist.init_process_group("peerloom")
        dist.barrier()
        if dist.get_rank() == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(dist.DistBackendError) as caught:
            dist.all_reduce(torch.ones(1), async_op=True).wait()
        (tmp_path / "message").write_text(str(caught.value))

    with pytest.raises(pl.RankError, match="rank 1 was killed"):
        pl.spawn(rank, 2)
    assert "rank 1" in (tmp_path / "message").read_text()
