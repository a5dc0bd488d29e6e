"""The products and the norm of tensor-parallel layers, as operators that `torch.compile` traces."""

from typing import Any, cast

import torch
import torch.distributed as dist
from torch import Tensor

from .._core import Group
from .._errors import InvalidArgument
from .._torch_groups import group_of


def _process_group(name: str) -> dist.ProcessGroup:
    return torch._C._distributed_c10d._resolve_process_group(cast(Any, name))


def _group(name: str, tensor: Tensor) -> Group:
    return group_of(_process_group(name), tensor.device)


def _blank(a: Tensor, b: Tensor, times: int = 1, over: int = 1) -> Tensor:
    if a.dim() != 2 or b.dim() != 2:
        raise InvalidArgument(f"a is {list(a.shape)} and b is {list(b.shape)}, but each needs two axes")
    return a.new_empty(a.size(0) * times // over, b.size(1))


def _blanks_for_gather(a: Tensor, b: Tensor, group: str) -> tuple[Tensor, Tensor]:
    ranks = _process_group(group).size()
    return _blank(a, b, times=ranks), a.new_empty(a.size(0) * ranks, a.size(1))


def _blank_for_scatter(a: Tensor, b: Tensor, group: str) -> Tensor:
    return _blank(a, b, over=_process_group(group).size())


def _blanks_for_norm(x: Tensor, *_: object) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), x.new_empty(x.shape)


@torch.library.custom_op("peerloom::all_gather_matmul", mutates_args=())
def _all_gather_matmul(a: Tensor, b: Tensor, group: str) -> tuple[Tensor, Tensor]:
    out, gathered = _blanks_for_gather(a, b, group)
    _group(group, a).all_gather_matmul(a.detach(), b.detach(), out=out, gathered=gathered)
    return out, gathered


@torch.library.custom_op("peerloom::matmul_reduce_scatter", mutates_args=())
def _matmul_reduce_scatter(a: Tensor, b: Tensor, group: str) -> Tensor:
    out = _blank_for_scatter(a, b, group)
    _group(group, a).matmul_reduce_scatter(a.detach(), b.detach(), out=out)
    return out


@torch.library.custom_op("peerloom::matmul_all_reduce", mutates_args=())
def _matmul_all_reduce(a: Tensor, b: Tensor, group: str) -> Tensor:
    out = _blank(a, b)
    _group(group, a).matmul_all_reduce(a.detach(), b.detach(), out=out)
    return out


@torch.library.custom_op("peerloom::all_reduce_rms_norm", mutates_args=())
def _all_reduce_rms_norm(
    x: Tensor, residual: Tensor, weight: Tensor, epsilon: float, group: str
) -> tuple[Tensor, Tensor]:
    if residual.shape != x.shape or residual.dtype != x.dtype:
        raise InvalidArgument(
            f"x is {x.dtype} {list(x.shape)}, but the residual is {residual.dtype} {list(residual.shape)}"
        )
    out, total = _blanks_for_norm(x)
    _group(group, x).all_reduce_rms_norm(
        x.detach().contiguous(), total.copy_(residual), weight.detach().contiguous(), out=out, epsilon=epsilon
    )
    return out, total


_all_gather_matmul.register_fake(_blanks_for_gather)
_matmul_reduce_scatter.register_fake(_blank_for_scatter)
_matmul_all_reduce.register_fake(lambda a, b, _: _blank(a, b))
_all_reduce_rms_norm.register_fake(_blanks_for_norm)


def _save_gathered(ctx: Any, inputs: tuple[Tensor, Tensor, str], output: tuple[Tensor, Tensor]) -> None:
    _, b, ctx.group = inputs
    ctx.mark_non_differentiable(output[1])
    ctx.save_for_backward(output[1], b)


def _gather_backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
    gathered, b = ctx.saved_tensors
    of_a = _matmul_reduce_scatter(gradient, b.T, ctx.group) if ctx.needs_input_grad[0] else None
    return of_a, gathered.T @ gradient if ctx.needs_input_grad[1] else None, None


def _save_factors(ctx: Any, inputs: tuple[Tensor, Tensor, str], output: Tensor) -> None:
    a, b, ctx.group = inputs
    ctx.save_for_backward(a, b)


def _scatter_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor | None, None]:
    a, b = ctx.saved_tensors
    of_a, gathered = _all_gather_matmul(gradient, b.T, ctx.group)
    return of_a, a.T @ gathered if ctx.needs_input_grad[1] else None, None


_all_gather_matmul.register_autograd(_gather_backward, setup_context=_save_gathered)
_matmul_reduce_scatter.register_autograd(_scatter_backward, setup_context=_save_factors)


def _name_of(group: dist.ProcessGroup | None) -> str:
    chosen = group or dist.group.WORLD
    if chosen is None:
        raise InvalidArgument("there is no process group: call torch.distributed.init_process_group first")
    return chosen.group_name


def all_gather_matmul(a: Tensor, b: Tensor, process_group: dist.ProcessGroup | None = None) -> Tensor:
    """All ranks' `a`, one below the other, times this rank's `b`. It has gradients."""
    return cast(Tensor, _all_gather_matmul(a, b, _name_of(process_group))[0])


def matmul_reduce_scatter(a: Tensor, b: Tensor, process_group: dist.ProcessGroup | None = None) -> Tensor:
    """This rank's equal share of the rows of the sum of all ranks' `a @ b`. It has gradients."""
    return cast(Tensor, _matmul_reduce_scatter(a, b, _name_of(process_group)))


def matmul_all_reduce(a: Tensor, b: Tensor, process_group: dist.ProcessGroup | None = None) -> Tensor:
    """The sum of all ranks' `a @ b`."""
    return cast(Tensor, _matmul_all_reduce(a, b, _name_of(process_group)))


def all_reduce_rms_norm(
    x: Tensor,
    residual: Tensor,
    weight: Tensor,
    epsilon: float = 1e-6,
    process_group: dist.ProcessGroup | None = None,
) -> tuple[Tensor, Tensor]:
    """The RMS norm, along the last axis, of `residual` plus all ranks' `x`; and that sum."""
    return cast(
        tuple[Tensor, Tensor], _all_reduce_rms_norm(x, residual, weight, epsilon, _name_of(process_group))
    )
