"""Each kind of parallelism reaches the losses of one process."""

import copy

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.testing import assert_close

pytestmark = pytest.mark.ranks(2)
STEPS = 5


def task(device):
    model = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, 4)).to(device)
    inputs, targets = torch.randn(8, 6).to(device), torch.randn(8, 4).to(device)
    alone = copy.deepcopy(model)
    expected = train(alone, lambda: backward(nn.functional.mse_loss(alone(inputs), targets)))
    assert expected[-1] < 0.9 * expected[0]
    return model, inputs, targets, expected


def backward(loss):
    loss.backward()
    return loss.detach()


def train(model, step):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.2, momentum=0.5)
    losses = []
    for _ in range(STEPS):
        optimizer.zero_grad()
        losses.append(step())
        optimizer.step()
    return torch.stack(losses)


def train_on_halves(model, inputs, targets):
    inputs, targets = inputs.chunk(2)[dist.get_rank()], targets.chunk(2)[dist.get_rank()]
    losses = train(model, lambda: backward(nn.functional.mse_loss(model(inputs), targets)))
    dist.all_reduce(losses, dist.ReduceOp.AVG)
    return losses


def mesh_on(device):
    if device == "cuda":
        torch.cuda.set_device(dist.get_rank() % torch.cuda.device_count())
        torch.cuda.init()
    return dist.device_mesh.init_device_mesh(device, (2,))


def test_ddp(device):
    model, inputs, targets, expected = task(device)
    assert_close(train_on_halves(nn.parallel.DistributedDataParallel(model), inputs, targets), expected)


def test_fsdp2(device):
    from torch.distributed.fsdp import fully_shard

    mesh = mesh_on(device)
    model, inputs, targets, expected = task(device)
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=mesh)
    assert_close(train_on_halves(model, inputs, targets), expected)


def test_tensor_parallelism(device):
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    mesh = mesh_on(device)
    model, inputs, targets, expected = task(device)
    parallelize_module(model, mesh, {"0": ColwiseParallel(), "2": RowwiseParallel()})
    assert_close(train(model, lambda: backward(nn.functional.mse_loss(model(inputs), targets))), expected)


def test_a_pipeline_of_two_stages(device):
    from torch.distributed.pipelining import PipelineStage, Schedule1F1B

    model, inputs, targets, expected = task(device)
    first = dist.get_rank() == 0
    part = model[:2] if first else model[2:]
    schedule = Schedule1F1B(PipelineStage(part, dist.get_rank(), 2, inputs.device), 4, nn.functional.mse_loss)

    def step():
        losses = []
        schedule.step(inputs) if first else schedule.step(target=targets, losses=losses)
        return torch.zeros((), device=device) if first else torch.stack(losses).mean().detach()

    losses = train(part, step)
    dist.broadcast(losses, 1)
    assert_close(losses, expected)
