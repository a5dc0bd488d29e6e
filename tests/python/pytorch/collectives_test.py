import functools
import random
import time

import pytest
import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.testing import assert_close

pytestmark = pytest.mark.ranks(3)
RANKS = range(3)
FLOATS = [torch.float64, torch.float32, torch.float16, torch.bfloat16]
INTEGERS = [torch.int8, torch.uint8, torch.int16, torch.int32, torch.int64, torch.bool]
COMBINE = {
    ReduceOp.SUM: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MIN: torch.minimum,
    ReduceOp.MAX: torch.maximum,
    ReduceOp.BAND: torch.bitwise_and,
    ReduceOp.BOR: torch.bitwise_or,
    ReduceOp.BXOR: torch.bitwise_xor,
}


def of_rank(rank, device, dtype=torch.float32, rows=6):
    """Not contiguous."""
    return ((torch.arange(2 * rows) * (rank + 1) + rank) % 5).to(device, dtype).view(2, rows).t()


def test_every_type_and_operation(device):
    me = dist.get_rank()
    for dtype in FLOATS + INTEGERS if device == "cpu" else [torch.bfloat16, torch.int16]:
        for op, combine in list(COMBINE.items())[: 4 if dtype in FLOATS else None]:
            expected = functools.reduce(combine, (of_rank(rank, device, dtype) for rank in RANKS))
            tensor = of_rank(me, device, dtype)
            dist.all_reduce(tensor, op)
            assert_close(tensor, expected)
            if device != "cpu" and op not in (ReduceOp.SUM, ReduceOp.BXOR):
                continue
            tensor = of_rank(me, device, dtype)
            dist.reduce(tensor, 1, op)
            assert_close(tensor, expected if me == 1 else of_rank(me, device, dtype))
            dist.reduce_scatter_tensor(tensor[:2], of_rank(me, device, dtype), op)
            assert_close(tensor[:2], expected.chunk(3)[me])


def test_averages_factors_and_complex_numbers(device):
    me = dist.get_rank()
    for op, expected in [
        (ReduceOp.AVG, 2),
        (dist._make_nccl_premul_sum(0.5), 3),
        (dist._make_nccl_premul_sum(torch.tensor([float(me)], device=device)), 8),
    ]:
        tensor = torch.full((3,), me + 1.0, device=device)
        dist.all_reduce(tensor, op)
        assert tensor.tolist() == [expected] * 3
    tensor = torch.tensor([1 + 1j * me], device=device)
    dist.all_reduce(tensor)
    assert tensor.item() == 3 + 3j
    out = torch.empty(3, dtype=tensor.dtype, device=device)
    dist.all_gather_into_tensor(out, tensor)
    assert out.tolist() == [3 + 3j] * 3


def test_sparse_tensors_are_summed(device):
    def sparse(rank):
        return torch.sparse_coo_tensor(
            [[0, rank + 1][:rank]], torch.ones(rank, 2), (5, 2), device=device, check_invariants=True
        )

    tensor = sparse(dist.get_rank())
    dist.all_reduce(tensor)
    assert_close(tensor.to_dense(), sum(sparse(rank).to_dense() for rank in RANKS))


def test_collectives_that_move(device):
    me = dist.get_rank()
    everyone = [of_rank(rank, device) for rank in RANKS]

    def blanks(rows=(6, 6, 6)):
        return [of_rank(0, device, rows=count).fill_(-1) for count in rows]

    tensor = of_rank(me, device)
    dist.broadcast(tensor, 2)
    assert_close(tensor, everyone[2])
    dist.all_gather(out := blanks(), everyone[me])
    assert_close(out, everyone)
    dist.all_gather(out := blanks(RANKS), of_rank(me, device, rows=me))
    assert_close(out, [of_rank(rank, device, rows=rank) for rank in RANKS])
    dist.gather(everyone[me], out := blanks() if me == 1 else None, 1)
    assert_close(out, everyone if me == 1 else None)
    dist.scatter(tensor, everyone if me == 0 else None, 0)
    assert_close(tensor, everyone[me])
    dist.all_to_all_single(tensor, everyone[me])
    assert_close(tensor, torch.cat([each.chunk(3)[me] for each in everyone]))
    dist.all_to_all_single(out := blanks([3 * me + 3])[0], everyone[me], [me + 1] * 3, [1, 2, 3])
    assert_close(out, torch.cat([each.split([1, 2, 3])[me] for each in everyone]))
    dist.all_to_all(out := blanks([me + 1] * 3), list(everyone[me].split([1, 2, 3])))
    assert_close(out, [each.split([1, 2, 3])[me] for each in everyone])
    for rows in ([2, 2, 2], [1, 2, 3]):
        dist.reduce_scatter(out := blanks(rows)[me], list(everyone[me].split(rows)))
        assert_close(out, sum(everyone).split(rows)[me])


def test_an_input_may_lie_anywhere_in_the_output(device):
    for place in (dist.get_rank(), 1):
        whole = torch.full((3, 2), float(dist.get_rank()), device=device)
        dist.all_gather_into_tensor(whole.view(-1), whole[place])
        assert whole[:, 0].tolist() == [0, 1, 2]
        dist.reduce_scatter_tensor(whole[place], whole.view(-1))
        assert whole[place].tolist() == [3 * dist.get_rank()] * 2


def test_coalesced_and_object_forms(device):
    me = dist.get_rank()
    tensors = [torch.ones(count, device=device) for count in (3, 6)]
    with dist._coalescing_manager(device=torch.device(device), async_ops=True) as batch:
        for tensor in tensors:
            dist.all_reduce(tensor)
    batch.wait()
    parts = [torch.empty(count, device=device) for count in (1, 2)]
    with dist._coalescing_manager():
        for part, tensor in zip(parts, tensors, strict=True):
            dist.reduce_scatter_tensor(part, tensor)
    with dist._coalescing_manager():
        for part, tensor in zip(parts, tensors, strict=True):
            dist.all_gather_into_tensor(tensor, part + me)
    assert [tensor.tolist() for tensor in tensors] == [[9, 10, 11], [9, 9, 10, 10, 11, 11]]

    dist.all_gather_object(names := [None] * 3, "x" * me)
    dist.broadcast_object_list(words := [{"from": me}], 2)
    dist.scatter_object_list(mine := [None], names, 0)
    assert (names, words, mine) == (["", "x", "xx"], [{"from": 2}], ["x" * me])


def test_asynchronous_calls_keep_their_order_and_have_futures(device):
    tensor = torch.ones(1 << 16, device=device)
    works = [dist.all_reduce(tensor, async_op=True) for _ in range(4)]

    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0] + 1

    assert works[-1].get_future().then(again).wait()[-1].item() == 3**5 + 1
    assert all(work.wait() for work in works)


def test_subgroups_work_side_by_side(device):
    me = dist.get_rank()
    groups = [(ranks, dist.new_group(ranks)) for ranks in ([0, 1], [1, 2])]
    for ranks, group in groups:
        if me in ranks:
            dist.all_reduce(tensor := torch.tensor([me], device=device), group=group)
            assert tensor.item() == sum(ranks)
    dist.barrier()


def test_parameters_and_inference_tensors_are_written_unrecorded(device):
    with torch.inference_mode():
        frozen = torch.ones(2, 2, device=device).t()
    weight = torch.ones(2, 2, device=device).t().requires_grad_()
    for tensor in (frozen, weight):
        dist.all_reduce(tensor, async_op=True).wait()
        assert tensor.sum().item() == 12


def test_bad_arguments_are_refused_and_the_group_goes_on(device):
    one = torch.ones(4, device=device)
    with pytest.raises(ValueError, match="3 times the elements"):
        dist.all_gather_into_tensor(one.clone(), one)
    with pytest.raises(ValueError, match="cannot split 4 rows"):
        dist.all_to_all_single(one.clone(), one)
    with pytest.raises(RuntimeError, match="non-integral"):
        dist.all_reduce(one, ReduceOp.BOR)
    dist.all_reduce(one)
    assert one.tolist() == [3] * 4


def test_half_precision_is_rounded_once_at_any_length_and_any_bits_pass(device):
    me = dist.get_rank()
    for dtype, big in [(torch.bfloat16, 256), (torch.float16, 2048)]:
        own = 1 if me else big
        for count in (0, 2, 1_000_003):
            tensor = torch.full((count + 2,), own, dtype=dtype, device=device)
            dist.all_reduce(tensor[1:-1])
            assert (tensor[1:-1] == big + 2).all() and tensor[[0, -1]].tolist() == [own] * 2
    bits = torch.tensor([[0x7F800001, -1], [-(1 << 31), 1]], dtype=torch.int32, device=device)
    tensor = (bits * (me == 0)).view(torch.float32).t()
    dist.broadcast(tensor, 0)
    assert torch.equal(tensor.t().view(torch.int32), bits)


def test_two_groups_have_calls_under_way_at_once(device):
    pairs = [(dist.new_group(), torch.full((1 << 16,), value, device=device)) for value in (1.0, 2.0)]
    for group, tensor in pairs:
        dist.all_reduce(tensor, group=group)  # A first call waits for the peers.
    order = pairs[::-1] if dist.get_rank() == 1 else pairs
    for work in [dist.all_reduce(tensor, group=group, async_op=True) for group, tensor in order * 3]:
        work.wait()
    assert [tensor.unique().tolist() for _, tensor in pairs] == [[81], [162]]


def test_random_calls_stay_exact_with_random_delays(device):
    me = dist.get_rank()
    draws, delays = random.Random(0), random.Random(1 + me)
    pending = []
    for turn in range(60):
        values = turn + torch.arange(draws.choice([1, 77, 5_000, 300_001]), device=device)
        tensor, asynchronous = values + me, draws.random() < 0.7
        time.sleep(delays.choice([0, 0, 0, 0.01]))
        if draws.random() < 0.5:
            pending.append((dist.all_reduce(tensor, async_op=asynchronous), tensor, 3 * values + 3))
        else:
            pending.append((dist.broadcast(tensor, 2, async_op=asynchronous), tensor, values + 2))
    for work, tensor, expected in reversed(pending):
        assert work is None or work.wait()
        assert torch.equal(tensor, expected)


@pytest.mark.ranks(1)
def test_a_count_may_exceed_31_bits(device):
    data, result = (torch.empty(2**31 + 3, dtype=torch.uint8, device=device) for _ in range(2))
    data[-1], result[-1] = 7, 0
    dist.all_gather_into_tensor(result, data)
    assert result[-1] == 7
