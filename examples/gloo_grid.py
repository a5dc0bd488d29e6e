"""What resnet_spatial.py is timed against: a grid along the height whose halos and sums go through Gloo.

It replaces private parts of `SpatialGrid`, so it is no model for programs of your own.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist

from peerloom.torch import SpatialGrid


class GlooHalo:
    """For the boundaries "zero" and "keep", whose values the padding holds already."""

    axes = (2,)

    def __init__(self, group: Any, widths: Sequence[tuple[int, int]]) -> None:
        self.group, self.widths = group, widths

    def _faces(self, padded: torch.Tensor) -> list[tuple[int, torch.Tensor, torch.Tensor]]:
        """Each neighbour, with the edge that it needs and the halo that it fills."""
        ((before, after),) = self.widths
        end, rank = padded.size(2) - after, self.group.rank()
        faces = [
            (rank - 1, padded.narrow(2, before, after), padded.narrow(2, 0, before)),
            (rank + 1, padded.narrow(2, end - before, before), padded.narrow(2, end, after)),
        ]
        return [face for face in faces if 0 <= face[0] < self.group.size()]

    def _swap(self, moves: list[tuple[int, torch.Tensor, torch.Tensor]]) -> list[torch.Tensor]:
        received = [like.new_empty(like.shape) for _, _, like in moves]
        works = [
            self.group.recv([room], peer, 0)
            for (peer, _, _), room in zip(moves, received, strict=True)
            if room.numel()
        ]
        works += [self.group.send([sent.contiguous()], peer, 0) for peer, sent, _ in moves if sent.numel()]
        for work in works:
            work.wait()
        return received

    def exchange(self, padded: torch.Tensor) -> None:
        faces = self._faces(padded)
        for (_, _, halo), values in zip(faces, self._swap(faces), strict=True):
            halo.copy_(values)

    def adjoint(self, padded: torch.Tensor) -> None:
        faces = [(peer, halo, edge) for peer, edge, halo in self._faces(padded)]
        for (_, _, edge), values in zip(faces, self._swap(faces), strict=True):
            edge.add_(values)


class GlooGrid(SpatialGrid):
    def __init__(self) -> None:
        super().__init__()
        self.gloo: Any = dist.new_group(backend="gloo")

    def all_reduce(self, tensor: torch.Tensor) -> None:
        dist.all_reduce(tensor, group=self.gloo)

    def broadcast(self, tensor: torch.Tensor) -> None:
        dist.broadcast(tensor, 0, self.gloo)

    def _group(self, tensor: torch.Tensor) -> Any:
        return self

    def _halo(self, tensor: torch.Tensor, widths: Sequence[tuple[int, int]], boundary: str) -> Any:
        return GlooHalo(self.gloo, widths)
