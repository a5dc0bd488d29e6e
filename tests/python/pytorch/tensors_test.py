"""PyTorch's tensors in the calls of `peerloom` itself."""

import pytest
import torch

import peerloom as pl


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn])
def test_a_tensor_is_used_in_place_and_an_array_becomes_one(device, dtype):
    def rank(world):
        tensor = torch.tensor([1.0, 2.0]).to(device, dtype)
        own = world.empty(2, dtype)
        world.all_reduce(tensor, out=own)
        view = torch.from_dlpack(own)
        assert (view.dtype, view.data_ptr()) == (dtype, own.address)
        world.all_reduce(view, out=tensor)
        return tensor.cpu().float().tolist()

    assert pl.spawn(rank, 2, threads=True, backend=device, device=0) == [[4, 8]] * 2


@pytest.mark.parametrize(
    "tensor",
    [
        torch.ones(2, 3).t(),
        torch.ones(2).to_sparse(),
        torch.ones(2, device="meta"),
        torch.tensor([1j]).conj(),
        torch.tensor([1j]).conj().imag,
    ],
)
def test_a_tensor_that_is_no_plain_memory_is_refused(world, tensor):
    with pytest.raises(pl.InvalidArgument):
        world.all_reduce(tensor)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_a_call_takes_the_current_stream_and_can_be_captured(device):
    from peerloom.torch import group_of

    world = group_of(device=device)
    tensor = torch.zeros(4, device=device)
    world.all_reduce(tensor.add_(0))
    torch.distributed.all_reduce(tensor)
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda.current_stream().wait_stream(torch.cuda.default_stream())
        torch.cuda._sleep(20_000_000)
        world.all_reduce(tensor.add_(1))
        assert tensor.tolist() == [2] * 4
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        world.all_reduce(tensor)
        torch.distributed.all_reduce(tensor, async_op=True).wait()
    for _ in range(2):
        graph.replay()
        torch.distributed.all_reduce(tensor)
    assert tensor.tolist() == [128] * 4
