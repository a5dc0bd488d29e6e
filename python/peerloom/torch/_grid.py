"""How a tensor is split over a grid of ranks."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
import torch.distributed as dist

from .._core import Group, Halo
from .._errors import InvalidArgument
from .._torch_groups import group_of
from ._gradients import is_channels_last

Bounds = tuple[int, ...]
"""Where each rank's part of an axis starts, and where the last ends."""


class SpatialGrid:
    """The ranks of a process group as a grid over the spatial axes of NCHW or NCDHW tensors.

    `ranks` has how many lie along each of `axes`, by default all along axis 2. They fill the grid in
    row-major order.
    """

    def __init__(
        self,
        ranks: Sequence[int] | None = None,
        axes: Sequence[int] | None = None,
        process_group: dist.ProcessGroup | None = None,
    ) -> None:
        self.process_group = process_group
        self._host = group_of(process_group)
        self.ranks = tuple(ranks or (self._host.size,))
        self.axes = tuple(axes or range(2, 2 + len(self.ranks)))
        if math.prod(self.ranks) != self._host.size or min(self.ranks) < 1:
            raise InvalidArgument(f"a grid of {self.ranks} does not hold the group's {self._host.size} ranks")
        if len(self.axes) != len(self.ranks) or len(set(self.axes) & {2, 3, 4}) != len(self.axes):
            raise InvalidArgument(
                f"a grid of {self.ranks} needs as many of the axes 2, 3 and 4, not {self.axes}"
            )
        self._positions = list(itertools.product(*map(range, self.ranks)))
        self.position = self._positions[self._host.rank]
        self._halos: dict[tuple[object, ...], Halo] = {}

    def part_of(self, whole: torch.Tensor) -> torch.Tensor:
        """This rank's part of an even split, as a view."""
        self._check_axes(whole)
        bounds = tuple(
            tuple(whole.size(axis) * place // ranks for place in range(ranks + 1))
            for axis, ranks in zip(self.axes, self.ranks, strict=True)
        )
        return Split(self, bounds, False).part_of(whole)

    def gather(self, part: torch.Tensor) -> torch.Tensor:
        """Collective. The whole tensor on every rank, with no gradient."""
        split = self._split_of(part)
        whole = part.new_empty(split.whole_shape(part))
        parts = [split.part_of(whole, position) for position in self._positions]
        counts = [each.numel() for each in parts]
        joined = part.new_empty(sum(counts))
        self._group(part).all_gather_v(part.detach().contiguous(), joined, counts)
        for each, values in zip(parts, torch.split(joined, counts), strict=True):
            each.copy_(values.view(each.shape))
        return whole

    def _group(self, tensor: torch.Tensor) -> Group:
        return group_of(self.process_group, tensor.device)

    def _halo(self, tensor: torch.Tensor, widths: Sequence[tuple[int, int]], boundary: str) -> Halo:
        key = (tensor.device, tuple(widths), boundary)
        if key not in self._halos:
            self._halos[key] = Halo(self._group(tensor), self.ranks, self.axes, widths, boundary)
        return self._halos[key]

    def _of_all_ranks(self, numbers: Sequence[int]) -> list[list[int]]:
        gathered = torch.empty(self._host.size, len(numbers), dtype=torch.int64, device="cpu")
        self._host.all_gather(torch.tensor(numbers, dtype=torch.int64, device="cpu"), gathered)
        return gathered.tolist()

    def _check_axes(self, tensor: torch.Tensor) -> None:
        if tensor.dim() not in (4, 5) or max(self.axes) >= tensor.dim():
            raise InvalidArgument(
                f"a tensor of the shape {list(tensor.shape)} cannot be split along the axes {self.axes}"
            )

    def _split_of(self, part: torch.Tensor) -> "Split":
        """Collective."""
        self._check_axes(part)
        told = self._of_all_ranks([is_channels_last(part), *part.shape])
        shapes = dict(zip(self._positions, (row[1:] for row in told), strict=True))
        bounds = []
        for index, (axis, ranks) in enumerate(zip(self.axes, self.ranks, strict=True)):
            lengths = {position[index]: shape[axis] for position, shape in shapes.items()}
            bounds.append((0, *itertools.accumulate(lengths[place] for place in range(ranks))))
        split = Split(self, tuple(bounds), bool(told[0][0]))
        whole = torch.empty(split.whole_shape(torch.empty(told[0][1:], device="meta")), device="meta")
        if any(list(split.part_of(whole, position).shape) != shape for position, shape in shapes.items()):
            raise InvalidArgument(
                f"the ranks' shapes {list(shapes.values())} are not the parts of one tensor"
            )
        return split


@dataclass(frozen=True)
class Split:
    """Where the parts of one tensor lie. All ranks have the same."""

    grid: SpatialGrid
    bounds: tuple[Bounds, ...]
    """For each axis of the grid."""
    channels_last: bool

    def whole_shape(self, part: torch.Tensor) -> torch.Size:
        lengths = {axis: bounds[-1] for axis, bounds in zip(self.grid.axes, self.bounds, strict=True)}
        return torch.Size(lengths.get(axis, length) for axis, length in enumerate(part.shape))

    def part_of(self, whole: torch.Tensor, position: Sequence[int] | None = None) -> torch.Tensor:
        """An axis that is being broadcast stays as it is."""
        for axis, bounds, place in zip(
            self.grid.axes, self.bounds, position or self.grid.position, strict=True
        ):
            if whole.size(axis) == bounds[-1]:
                whole = whole.narrow(axis, bounds[place], bounds[place + 1] - bounds[place])
        return whole

    def with_bounds(self, bounds: Sequence[Bounds]) -> "Split":
        return replace(self, bounds=tuple(bounds))
