import os

import pytest
import torch
import torch.distributed as dist

LONG = 1_000_003


@pytest.mark.ranks(3)
def test_a_batch_goes_round_a_ring(device):
    me = dist.get_rank()
    out = torch.empty(LONG, 2, device=device)[:, 0]
    sent = torch.arange(LONG, dtype=torch.float32, device=device)
    for work in dist.batch_isend_irecv(
        [dist.P2POp(dist.isend, sent + me, (me + 1) % 3), dist.P2POp(dist.irecv, out, (me - 1) % 3)]
    ):
        work.wait()
    assert torch.equal(out, sent + (me - 1) % 3)


@pytest.mark.ranks(3)
def test_only_the_two_ranks_take_part(device):
    tensor = torch.full((5,), dist.get_rank(), device=device)
    if dist.get_rank() == 2:
        dist.send(tensor, 0)
        dist.send_object_list([{"a": 1}], 0)
    elif dist.get_rank() == 0:
        dist.recv(tensor, 2)
        dist.recv_object_list(objects := [None], 2)
        assert (tensor.tolist(), objects) == ([2] * 5, [{"a": 1}])


def tags_and_any_source(group):
    me = dist.get_rank()
    if me != 0:
        works = [
            dist.isend(torch.full((count,), 10 * me + tag), 0, group, tag)
            for tag, count in enumerate((LONG, 0, 3, 3))
        ]
        dist.barrier(group)
        for work in works:
            work.wait()
        return
    dist.barrier(group)
    for tag, count in reversed(list(enumerate((LONG, 0, 3, 3)))):
        sources = set()
        for _ in range(2):
            source = dist.recv(tensor := torch.empty(count, dtype=torch.int64), None, group, tag)
            assert (tensor == 10 * source + tag).all()
            sources.add(source)
        assert sources == {1, 2}


@pytest.mark.ranks(3)
def test_cpu_messages_are_matched_by_tag_from_any_source():
    tags_and_any_source(None)


@pytest.mark.ranks(3)
def test_across_hosts():
    os.environ["PEERLOOM_POSE_HOSTS"] = "1"
    group = dist.new_group()
    del os.environ["PEERLOOM_POSE_HOSTS"]
    dist.all_reduce(tensor := torch.ones(LONG), group=group)
    assert (tensor == 3).all()
    tags_and_any_source(group)


@pytest.mark.ranks(2)
def test_cpu_messages_move_while_their_rank_is_in_a_collective_call():
    tensor = torch.full((LONG,), dist.get_rank())
    work = dist.irecv(tensor, 1) if dist.get_rank() == 0 else dist.send(tensor, 0)
    dist.barrier()
    assert (work is None or work.get_future().wait()) and (tensor == 1).all()


@pytest.mark.ranks(2)
def test_messages_that_disagree_are_an_error():
    if dist.get_rank() == 1:
        return dist.send(torch.ones(3), 0)
    with pytest.raises(dist.DistBackendError, match="rank 1 sent 3 elements of Float.*receives 4"):
        dist.recv(torch.ones(4), 1)
