"""Operations that take in all of a split axis."""

from collections.abc import Sequence

import torch
import torch.nn.functional as functional

from ._gradients import shared, sum_over_ranks
from ._grid import Split
from ._windows import Sizes, Unsplittable


def _widened(part: torch.Tensor) -> torch.Tensor:
    return part.float() if part.dtype in (torch.float16, torch.bfloat16) else part


def _axes_of(part: torch.Tensor, split: Split, dim: Sizes | None) -> list[int]:
    given = [dim] if isinstance(dim, int) else dim or range(part.dim())
    axes = [axis % part.dim() for axis in given]
    if not set(split.grid.axes) <= set(axes):
        raise Unsplittable(f"it must take in all the split axes, {split.grid.axes}")
    return axes


def total(part: torch.Tensor, split: Split, dim: Sizes | None = None, keepdim: bool = False) -> torch.Tensor:
    axes = _axes_of(part, split, dim)
    sums = sum_over_ranks(_widened(part).sum(axes, keepdim), split.grid._group(part))
    return sums.to(part.dtype) if part.is_floating_point() else sums


def mean(part: torch.Tensor, split: Split, dim: Sizes | None = None, keepdim: bool = False) -> torch.Tensor:
    shape = split.whole_shape(part)
    count = torch.Size(shape[axis] for axis in _axes_of(part, split, dim)).numel()
    return (total(_widened(part), split, dim, keepdim) / count).to(part.dtype)


def _check_global(part: torch.Tensor, output_size: int | Sequence[int | None]) -> list[int]:
    if any(size != 1 for size in ([output_size] if isinstance(output_size, int) else output_size)):
        raise Unsplittable(f"adaptive pooling is split only for an output size of 1, not {output_size}")
    return list(range(2, part.dim()))


def global_average_pool(part: torch.Tensor, split: Split, output_size: Sizes) -> torch.Tensor:
    return mean(part, split, _check_global(part, output_size), True)


def global_max_pool(
    part: torch.Tensor, split: Split, output_size: Sizes, return_indices: bool = False
) -> torch.Tensor:
    if return_indices:
        raise Unsplittable("its indices would be those of a rank's part")
    axes = _check_global(part, output_size)
    group = split.grid._group(part)
    own, at = part.flatten(2).max(2)
    highest = own.detach().clone(memory_format=torch.contiguous_format)
    group.all_reduce(highest, "max")
    # Of equal ones, the gradient goes to the first in the whole tensor's order.
    shape = split.whole_shape(part)
    order = torch.arange(shape[2:].numel(), device=part.device).view(1, 1, *shape[2:])
    place = torch.where(
        (own == highest) | own.isnan(), split.part_of(order).flatten()[at], order.numel()
    ).contiguous()
    first = place.clone()
    group.all_reduce(first, "min")
    return sum_over_ranks(torch.where(place == first, own, 0), group).view(*own.shape, *(1 for _ in axes))


def batch_norm(
    part: torch.Tensor,
    split: Split,
    running_mean: torch.Tensor | None,
    running_var: torch.Tensor | None,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> tuple[torch.Tensor, Split]:
    group = split.grid._group(part)
    if not training:
        weight, bias = (None if each is None else shared(each, group) for each in (weight, bias))
        return functional.batch_norm(
            part, running_mean, running_var, weight, bias, False, momentum, eps
        ), split
    axes = [0, *range(2, part.dim())]
    wide = _widened(part)
    centre = mean(wide, split, axes, True)
    centred = wide - shared(centre, group)
    variance = mean(centred.square(), split, axes, True)
    if running_mean is not None and running_var is not None:
        count = split.whole_shape(part).numel() // part.size(1)
        running_mean.lerp_(centre.detach().flatten().to(running_mean), momentum)
        running_var.lerp_((variance.detach().flatten() * count / max(count - 1, 1)).to(running_var), momentum)
    scale = (variance + eps).rsqrt()
    result = centred * shared(scale if weight is None else scale * weight.view_as(scale), group)
    return (result if bias is None else result + shared(bias, group).view_as(scale)).to(part.dtype), split
