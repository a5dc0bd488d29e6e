"""Calls that autograd can go back through."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from torch.autograd.function import once_differentiable

from .._core import Group, Halo


def is_channels_last(tensor: torch.Tensor) -> bool:
    return (
        tensor.dim() in (4, 5) and tensor.size(1) > 1 and tensor.stride(1) == 1 and not tensor.is_contiguous()
    )


def _blank(like: torch.Tensor, shape: Sequence[int], channels_last: bool) -> torch.Tensor:
    formats = {4: torch.channels_last, 5: torch.channels_last_3d}
    layout = formats[len(shape)] if channels_last else torch.contiguous_format
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=layout)


def _interior(padded: torch.Tensor, halo: Halo) -> torch.Tensor:
    for axis, (before, after) in zip(halo.axes, halo.widths, strict=True):
        padded = padded.narrow(axis, before, padded.size(axis) - before - after)
    return padded


class _PadWithHalo(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, tensor: torch.Tensor, halo: Halo, fill: float, channels_last: bool
    ) -> torch.Tensor:
        context.halo, context.channels_last = halo, channels_last
        shape = list(tensor.shape)
        for axis, widths in zip(halo.axes, halo.widths, strict=True):
            shape[axis] += sum(widths)
        padded = _blank(tensor, shape, channels_last)
        for axis, (before, after) in zip(halo.axes, halo.widths, strict=True):
            padded.narrow(axis, 0, before).fill_(fill)
            padded.narrow(axis, shape[axis] - after, after).fill_(fill)
        _interior(padded, halo).copy_(tensor)
        halo.exchange(padded)
        return padded

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None, None, None]:
        # A copy, since others may hold the gradient, and neighbours must have one layout.
        padded = _blank(gradient, gradient.shape, context.channels_last).copy_(gradient)
        context.halo.adjoint(padded)
        return _interior(padded, context.halo), None, None, None


def pad_with_halo(
    tensor: torch.Tensor, halo: Halo, fill: float = 0, *, channels_last: bool | None = None
) -> torch.Tensor:
    """This rank's part of a tensor, padded with its neighbours' edges. Gradients flow back to their owners.

    What the halo leaves untouched holds `fill`. The result has the tensor's layout unless `channels_last`
    says.
    """
    layout = is_channels_last(tensor) if channels_last is None else channels_last
    return cast(torch.Tensor, _PadWithHalo.apply(tensor, halo, fill, layout))


def _summed(tensor: torch.Tensor, group: Group) -> torch.Tensor:
    total = tensor.clone(memory_format=torch.contiguous_format)
    group.all_reduce(total)
    return total


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: torch.Tensor, group: Group) -> torch.Tensor:
        return _summed(tensor, group)

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return gradient, None


class _Shared(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, tensor: torch.Tensor, group: Group) -> torch.Tensor:
        context.group = group
        return tensor.view_as(tensor)

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        return _summed(gradient, context.group), None


def sum_over_ranks(part: torch.Tensor, group: Group) -> torch.Tensor:
    """The sum of the ranks' parts. All ranks go on alike with it, so each has its whole gradient."""
    return cast(torch.Tensor, _SumOverRanks.apply(part, group))


def shared(whole: torch.Tensor, group: Group) -> torch.Tensor:
    """What all ranks have alike, for each to use on its own part. Its gradient is the sum of theirs."""
    if not whole.requires_grad or not torch.is_grad_enabled():
        return whole
    return cast(torch.Tensor, _Shared.apply(whole, group))
