"""Convolution and pooling on one rank's part of a tensor.

A rank computes the outputs whose index, times the stride, falls in its own part. So branches with the same
stride come out split alike, and the halos are no wider than the kernel.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as functional

from ._gradients import pad_with_halo, shared
from ._grid import Bounds, Split

Sizes = int | Sequence[int]
BOUNDARIES = {"zeros": "zero", "reflect": "reflect", "replicate": "replicate", "circular": "periodic"}


class Unsplittable(Exception):
    """Says why an operation cannot be split. All ranks come to it alike."""


@dataclass(frozen=True)
class Window:
    """A sliding window along one axis."""

    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    ceil_mode: bool = False

    @property
    def reach(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    def start(self, output: int) -> int:
        return output * self.stride - self.before

    def outputs(self, length: int) -> int:
        room = length + self.before + self.after - self.reach
        count = (room + (self.stride - 1) * self.ceil_mode) // self.stride + 1
        return count - (self.ceil_mode and self.start(count - 1) >= length)

    def output_bounds(self, bounds: Bounds) -> Bounds:
        count = self.outputs(bounds[-1])
        return (*(min(-(-start // self.stride), count) for start in bounds[:-1]), count)


def _per_axis(sizes: Sizes, axes: int) -> Sequence[int]:
    values = [sizes] if isinstance(sizes, int) else list(sizes)
    return values * axes if len(values) == 1 else values


def windows_of(
    axes: int, kernel: Sizes, stride: Sizes, padding: Sizes | str, dilation: Sizes, ceil_mode: bool = False
) -> list[Window]:
    kernels, strides, dilations = (_per_axis(sizes, axes) for sizes in (kernel, stride, dilation))
    if isinstance(padding, str):
        totals = [
            step * (size - 1) * (padding == "same") for size, step in zip(kernels, dilations, strict=True)
        ]
    else:
        totals = [2 * width for width in _per_axis(padding, axes)]
    return [
        Window(size, step, gap, total // 2, total - total // 2, ceil_mode)
        for size, step, gap, total in zip(kernels, strides, dilations, totals, strict=True)
    ]


def _under_windows(
    part: torch.Tensor, split: Split, windows: Sequence[Window], boundary: str, fill: float = 0
) -> tuple[torch.Tensor, Split]:
    """What this rank's windows cover along the split axes, and how the result is split."""
    grid = split.grid
    if part.dim() != len(windows) + 2:
        raise Unsplittable(
            f"it slides along {len(windows)} axes, but the tensor has {part.dim() - 2} spatial ones"
        )
    widths, crops, results = [], [], []
    for axis, bounds, place in zip(grid.axes, split.bounds, grid.position, strict=True):
        window = windows[axis - 2]
        outputs = window.output_bounds(bounds)
        if any(first >= end for first, end in itertools.pairwise(outputs)):
            raise Unsplittable(f"along axis {axis}, which is split at {bounds}, a rank would have no output")
        covered = [
            (window.start(first), window.start(end - 1) + window.reach)
            for first, end in itertools.pairwise(outputs)
        ]
        before = max(0, *(start - first for start, (first, _) in zip(bounds[:-1], covered, strict=True)))
        after = max(0, *(end - own_end for own_end, (_, end) in zip(bounds[1:], covered, strict=True)))
        if max(before, after) + (boundary == "reflect") > min(
            end - start for start, end in itertools.pairwise(bounds)
        ):
            raise Unsplittable(
                f"of axis {axis}, split at {bounds}, a part is too short for a halo of {max(before, after)}"
            )
        first, end = covered[place]
        widths.append((before, after))
        crops.append((axis, first - bounds[place] + before, end - first))
        results.append(outputs)
    if any(map(any, widths)):
        part = pad_with_halo(
            part, grid._halo(part, widths, boundary), fill, channels_last=split.channels_last
        )
    for axis, first, length in crops:
        part = part.narrow(axis, first, length)
    return part, split.with_bounds(results)


def _other_padding(split: Split, windows: Sequence[Window]) -> list[tuple[int, int]]:
    return [
        (0, 0) if axis in split.grid.axes else (window.before, window.after)
        for axis, window in enumerate(windows, 2)
    ]


def convolve(
    part: torch.Tensor,
    split: Split,
    weight: torch.Tensor,
    bias: torch.Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    padding_mode: str = "zeros",
) -> tuple[torch.Tensor, Split]:
    windows = windows_of(weight.dim() - 2, weight.shape[2:], stride, padding, dilation)
    part, result = _under_windows(part, split, windows, BOUNDARIES[padding_mode])
    pads = _other_padding(split, windows)
    if padding_mode != "zeros" or any(before != after for before, after in pads):
        mode = "constant" if padding_mode == "zeros" else padding_mode
        part = functional.pad(part, [width for pair in reversed(pads) for width in pair], mode)
        pads = [(0, 0)] * len(pads)
    group = split.grid._group(part)
    bias = None if bias is None else shared(bias, group)
    function: Callable[..., torch.Tensor] = functional.conv2d if len(windows) == 2 else functional.conv3d
    return function(
        part, shared(weight, group), bias, stride, [before for before, _ in pads], dilation, groups
    ), result


def max_pool(
    part: torch.Tensor,
    split: Split,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> tuple[torch.Tensor, Split]:
    if return_indices:
        raise Unsplittable("its indices would be those of a rank's part")
    stride = stride or kernel_size
    windows = windows_of(part.dim() - 2, kernel_size, stride, padding, dilation, ceil_mode)
    lowest = -torch.inf if part.is_floating_point() else torch.iinfo(part.dtype).min
    part, result = _under_windows(part, split, windows, "keep", lowest)
    function: Callable[..., torch.Tensor] = (
        functional.max_pool2d if len(windows) == 2 else functional.max_pool3d
    )
    return function(
        part,
        kernel_size,
        stride,
        [before for before, _ in _other_padding(split, windows)],
        dilation,
        ceil_mode,
    ), result


def average_pool(
    part: torch.Tensor,
    split: Split,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> tuple[torch.Tensor, Split]:
    stride = stride or kernel_size
    lengths = split.whole_shape(part)[2:]
    windows = windows_of(len(lengths), kernel_size, stride, padding, 1, ceil_mode)
    part, result = _under_windows(part, split, windows, "zero")
    pads = [before for before, _ in _other_padding(split, windows)]
    function: Callable[..., torch.Tensor] = (
        functional.avg_pool2d if len(windows) == 2 else functional.avg_pool3d
    )
    volume = torch.Size(window.kernel for window in windows).numel()
    means = function(part, kernel_size, stride, pads, ceil_mode, divisor_override=divisor_override or volume)
    if divisor_override or (count_include_pad and not ceil_mode):
        return means, result
    # Windows at the domain's ends hold fewer elements than the kernel.
    counts = torch.ones(1, 1, dtype=torch.float64, device="cpu")
    for window, length in zip(windows, lengths, strict=True):
        starts = torch.arange(window.outputs(length), device="cpu") * window.stride - window.before
        margin = window.before * count_include_pad
        counts = counts.unsqueeze(-1) * (
            (starts + window.kernel).clamp(max=length + margin) - starts.clamp(min=-margin)
        )
    return means * result.part_of(volume / counts).to(means), result
