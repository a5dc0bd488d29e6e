import pytest
import torch
import torch.distributed as dist
from torch.nn.functional import gelu, rms_norm
from torch.testing import assert_close

import peerloom as pl
import peerloom.torch as plt


def share(whole, axis):
    return whole.detach().chunk(dist.get_world_size(), axis)[dist.get_rank()]


@pytest.mark.ranks(2)
@pytest.mark.parametrize("compiled", [False, True])
def test_an_mlp_has_the_results_and_gradients_of_one_process(device, compiled):
    wholes = [torch.randn(shape).to(device).requires_grad_() for shape in [(6, 5), (5, 8), (8, 5)]]
    axes = (0, 1, 0)
    parts = [share(whole, axis).requires_grad_() for whole, axis in zip(wholes, axes, strict=True)]

    def mlp(x, up, down):
        return plt.matmul_reduce_scatter(gelu(plt.all_gather_matmul(x, up)), down)

    result = (torch.compile(mlp, fullgraph=True, backend="aot_eager") if compiled else mlp)(*parts)
    expected = gelu(wholes[0] @ wholes[1]) @ wholes[2]
    assert_close(result, share(expected, 0), atol=1e-4, rtol=1e-4)
    result.square().sum().backward()
    expected.square().sum().backward()
    for part, whole, axis in zip(parts, wholes, axes, strict=True):
        assert_close(part.grad, share(whole.grad, axis), atol=1e-3, rtol=1e-4)


@pytest.mark.ranks(3)
def test_a_compiled_layer_sums_and_normalises(device):
    a, b, residual, weight = (torch.randn(shape).to(device) for shape in [(4, 6), (6, 7), (4, 7), (7,)])

    @torch.compile(fullgraph=True, backend="aot_eager")
    def layer(a, b):
        return plt.matmul_all_reduce(a, b), *plt.all_reduce_rms_norm(a @ b, residual, weight, 1e-5)

    total = a @ b + residual
    expected = (a @ b, rms_norm(total, (7,), weight, 1e-5), total)
    assert_close(layer(share(a, 1), share(b, 0)), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.ranks(2)
def test_rows_that_do_not_divide_are_refused():
    with pytest.raises(pl.InvalidArgument, match=r"a is \[3, 2\].*\[2 M, K\]"):
        plt.matmul_reduce_scatter(torch.ones(3, 2), torch.ones(2, 2))
