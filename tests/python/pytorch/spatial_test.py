import copy
import dataclasses

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import peerloom as pl
from peerloom.compat.apex import PeerHaloExchanger1d, PeerMemoryPool
from peerloom.torch import SpatialGrid, group_of, pad_with_halo, split_spatially


class Block(nn.Module):
    """A residual block with squeeze and excitation, and functions in its `forward`."""

    def __init__(self):
        super().__init__()
        self.main = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.BatchNorm2d(4), nn.PReLU(4), nn.Dropout(0.2))
        self.short = nn.Conv2d(3, 4, 1, 2)
        self.gate = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Conv2d(4, 4, 1), nn.Sigmoid())
        self.position = nn.Parameter(torch.randn(23, 18))

    def forward(self, x):
        x = x + self.position / x.shape[2]
        y = self.main(x)
        y = y * self.gate(y)
        y += self.short(x)
        return torch.cat([functional.max_pool2d(y.relu_(), 2), functional.avg_pool2d(y, 2)], dim=1)


class Calls(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.conv = nn.Conv2d(3, 3, 3, padding=1)

    def forward(self, x):
        return self.function(self.conv, x)


class Doubles(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        return 2 * x


@dataclasses.dataclass(frozen=True)
class Pair:
    first: torch.Tensor
    second: torch.Tensor


MODELS = {
    "stride and dilation": lambda: nn.Conv2d(3, 4, (3, 5), (2, 3), (1, 4), (2, 1)),
    "no padding": lambda: nn.Conv2d(3, 3, 4, groups=3),
    "same": lambda: nn.Conv2d(3, 4, (4, 2), padding="same", bias=False),
    **{
        mode: lambda mode=mode: nn.Conv2d(3, 4, 5, 2, 2, padding_mode=mode)
        for mode in ("reflect", "replicate", "circular")
    },
    "max": lambda: nn.MaxPool2d(3, 2, 1, 2, ceil_mode=True),
    "average": lambda: nn.AvgPool2d(4, 3, 1, ceil_mode=True),
    "average without padding": lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False),
    "global max": lambda: nn.Sequential(nn.Hardtanh(), nn.AdaptiveMaxPool2d(1)),
    "NumPy's keywords": lambda: Calls(lambda conv, x: torch.softmax(conv(x), axis=1).mean(axis=(2, 3))),
    "block": Block,
    "classifier": lambda: nn.Sequential(Block(), nn.AdaptiveAvgPool2d((1, 1)), nn.Flatten(), nn.Linear(8, 5)),
}


def compare(model, whole, grid):
    model = model.to(whole)
    split = split_spatially(copy.deepcopy(model), grid)
    part = grid.part_of(whole).detach().requires_grad_()
    torch.manual_seed(1)
    expected = model(whole.requires_grad_())
    expected.sin().sum().backward()
    torch.manual_seed(1)
    result = split(part)
    result.sin().sum().backward()
    assert type(result) is torch.Tensor
    assert_close(result if result.shape == expected.shape else grid.gather(result), expected)
    assert_close(part.grad, grid.part_of(whole.grad))
    assert_close([each.grad for each in split.parameters()], [each.grad for each in model.parameters()])
    assert_close(split.state_dict(), model.state_dict())


def image(device, *shape):
    return torch.randn(shape, dtype=torch.float64).to(device)


@pytest.mark.ranks(3)
@pytest.mark.parametrize("name", MODELS)
def test_three_ranks_along_the_height(device, name):
    compare(MODELS[name](), image(device, 2, 3, 23, 18), SpatialGrid())


@pytest.mark.ranks(4)
def test_a_square_of_ranks_with_channels_last():
    grid = SpatialGrid((2, 2))
    for make in MODELS.values():
        compare(make().eval(), image("cpu", 2, 3, 23, 18).contiguous(memory_format=torch.channels_last), grid)


@pytest.mark.ranks(2)
def test_volumes(device):
    model = nn.Sequential(
        nn.Conv3d(2, 3, 3, (1, 1, 2), 1), nn.BatchNorm3d(3), nn.MaxPool3d(2, 1), nn.AvgPool3d(2)
    )
    compare(model, image(device, 2, 2, 5, 6, 17), SpatialGrid((2,), (4,)))


REFUSED = [
    (nn.ConvTranspose2d(3, 3, 2), r"layer 1 \(ConvTranspose2d\)"),
    (nn.GroupNorm(1, 3), r"layer 1 \(GroupNorm\), group_norm"),
    (nn.Flatten(), r"layer 1 \(Flatten\), flatten"),
    (Calls(lambda conv, x: x.flip(2)), r"layer 1 \(Calls\), flip"),
    (Calls(lambda conv, x: torch.cat([x, x], axis=2)), "along a split axis"),
    (Calls(lambda conv, x: Doubles.apply(x)), "autograd.Function"),
    (Calls(lambda conv, x: checkpoint(conv, conv(x), use_reentrant=True)), "reentrant"),
    (nn.Softmax(2), "along a split axis"),
    (nn.AdaptiveAvgPool2d(2), "output size of 1"),
    (nn.Conv2d(3, 3, 11, padding=5), "too short for a halo of 5"),
    (nn.MaxPool2d(8), "a rank would have no output"),
]


@pytest.mark.ranks(2)
@pytest.mark.parametrize("case", range(len(REFUSED)))
def test_what_cannot_be_split_is_refused_by_name(case):
    layer, message = REFUSED[case]
    with pytest.raises(pl.InvalidArgument, match=message):
        split_spatially(nn.Sequential(nn.ReLU(), layer))(torch.ones(1, 3, 4, 8))


@pytest.mark.ranks(2)
def test_a_layer_is_not_called_by_itself():
    with pytest.raises(pl.InvalidArgument, match="layer conv .* only within a call of the model"):
        split_spatially(Calls(None)).conv(torch.ones(1, 3, 4, 8))


@pytest.mark.ranks(2)
def test_an_output_may_be_a_dataclass_and_the_input_of_a_checkpoint():
    model = Calls(lambda conv, x: Pair(y := conv(x), checkpoint(conv, y, use_reentrant=False))).double()
    whole, grid = image("cpu", 1, 3, 9, 4), SpatialGrid()
    split = split_spatially(copy.deepcopy(model), grid)
    expected, result = model(whole), split(grid.part_of(whole))
    for each in (expected, result):
        (each.first * each.second).sum().backward()
    assert_close(grid.gather(result.second), expected.second)
    assert_close(split.conv.weight.grad, model.conv.weight.grad)


@pytest.mark.ranks(2)
def test_ranks_that_disagree_are_refused():
    model = split_spatially(Calls(lambda conv, x: functional.dropout(x.mean((2, 3)))))
    with pytest.raises(pl.InvalidArgument, match="not the parts of one tensor"):
        model(torch.ones(1, 1, 2, 2 + dist.get_rank()))
    torch.manual_seed(dist.get_rank())
    with pytest.raises(pl.InvalidArgument, match="manual_seed"):
        model(torch.ones(1, 1, 2, 2))


@pytest.mark.ranks(2)
def test_a_halo_has_gradients(device):
    halo = pl.Halo(group_of(device=device), axes=0, width=[(1, 2)], boundary="periodic")
    me = dist.get_rank()
    part = torch.arange(3.0 * me, 3 * me + 3, device=device, requires_grad=True)
    padded = pad_with_halo(part, halo)
    assert padded.tolist() == [[5, 0, 1, 2, 3, 4], [2, 3, 4, 5, 0, 1]][me]
    padded.backward(torch.tensor([100.0, 1, 1, 1, 10, 20], device=device))
    assert part.grad.tolist() == [11, 21, 101]


@pytest.mark.ranks(3)
def test_apex_s_classes():
    me = dist.get_rank()
    pool = PeerMemoryPool(0, 1 << 16)
    exchange = PeerHaloExchanger1d([0, 1, 2], me, pool, 2)
    for along_height in (True, False):
        for layout in ("nchw", "channels_last", "explicit_nhwc"):
            pool.reset()
            nhwc = layout == "explicit_nhwc"
            axis = (2 if along_height else 3) - nhwc
            shape = [2, 6, 6, 6]
            shape[axis] = 3 * 4 + 4
            whole = torch.randn(shape).half()
            whole.narrow(axis, 0, 2).zero_()
            whole.narrow(axis, -2, 2).zero_()
            peers = pool.allocate_peer_tensors(
                whole.narrow(axis, 0, 8).shape, torch.float16, layout == "channels_last", True
            )
            assert peers[me].is_contiguous() == (layout != "channels_last")
            peers[me].fill_(9).narrow(axis, 2, 4).copy_(whole.narrow(axis, 4 * me + 2, 4))
            exchange(peers[me], along_height, nhwc, numSM=2)
            peers[me].cpu()
            dist.barrier()
            assert_close(
                [each.cpu() for each in peers], [whole.narrow(axis, 4 * rank, 8) for rank in range(3)]
            )
            dist.barrier()
