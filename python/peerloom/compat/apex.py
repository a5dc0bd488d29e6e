"""The two classes of `apex.contrib.peer_memory`.

    from peerloom.compat.apex import PeerHaloExchanger1d, PeerMemoryPool

They take any batch and type, and the CPU's tensors where there is no GPU. As in apex, `torch.distributed`
must have been initialised, with any backend, and the rank's device set.
"""

import sys
from collections.abc import Sequence

import torch
import torch.distributed as dist
from torch.utils.dlpack import from_dlpack

from .._core import Group, Halo, PeerPool
from .._errors import InvalidArgument
from .._torch_groups import group_of

__all__ = ["PeerHaloExchanger1d", "PeerMemoryPool"]


def _split(group: Group, color: int, key: int) -> Group:
    part = group.split(color, key)
    assert part is not None
    return part


class PeerMemoryPool:
    """Symmetric memory of `peer_ranks`, by default this host's. All ranks of the job make one together."""

    def __init__(self, static_size: int, dynamic_size: int, peer_ranks: Sequence[int] | None = None) -> None:
        world = group_of(None, torch.accelerator.current_accelerator(check_available=True) or "cpu")
        here = [rank for rank in range(world.size) if world.host(rank) == world.host(world.rank)]
        self.peer_ranks = list(here if peer_ranks is None else peer_ranks)
        if world.rank not in self.peer_ranks or not set(self.peer_ranks) <= set(here):
            problem = f"peer_ranks {self.peer_ranks} must hold rank {world.rank}, and be among {here}"
            world.abort(problem)
            raise InvalidArgument(problem)
        self._group = _split(world, min(self.peer_ranks), self.peer_ranks.index(world.rank))
        if self._group.size != len(self.peer_ranks):
            raise InvalidArgument(f"{self._group.size} ranks have come with the peer_ranks {self.peer_ranks}")
        self._pool = PeerPool(self._group, static_size, dynamic_size)
        self.alignment = 256
        self.static_size = self._pool.capacity()
        self.dynamic_size = self._pool.capacity(dynamic=True)

    def reset(self) -> None:
        """Rewinds the dynamic part."""
        self._pool.reset()

    def allocate_peer_tensors(
        self, shape: Sequence[int], dtype: torch.dtype, channels_last: bool, dynamic: bool
    ) -> list[torch.Tensor]:
        """One tensor for each of the `peer_ranks`, in their order."""
        array = self._pool.empty(list(shape), dtype, dynamic=dynamic, channels_last=channels_last)
        return [from_dlpack(array.peer(rank)) for rank in range(self._group.size)]


class PeerHaloExchanger1d:
    """Fills the halos of a tensor that is split along its height or width. The two ends get zeros.

    All ranks of the pool make one together. `ranks` are those that share the tensor, in its order.
    """

    def __init__(
        self, ranks: Sequence[int], rank_in_group: int, peer_pool: PeerMemoryPool, half_halo: int
    ) -> None:
        self.ranks = list(ranks)
        self.peer_group_size = len(self.ranks)
        self.peer_rank = rank_in_group
        self.peer_pool = peer_pool
        self.half_halo = half_halo
        self._group = _split(peer_pool._group, min(self.ranks, default=0), rank_in_group)
        if (self._group.rank, self._group.size) != (rank_in_group, len(self.ranks)):
            raise InvalidArgument(
                f"rank {dist.get_rank()} was to be number {rank_in_group} of {self.ranks}, "
                f"but in its pool it is number {self._group.rank} of {self._group.size}"
            )
        self._halos: dict[tuple[int, int], Halo] = {}

    def __call__(
        self,
        y: torch.Tensor,
        H_split: bool = True,
        explicit_nhwc: bool = False,
        numSM: int = 0,
        diagnostics: bool = False,
    ) -> None:
        """In place, on the current stream. `numSM` caps the multiprocessors that it takes, unless it is 0."""
        axis = (2 if H_split else 3) - bool(explicit_nhwc)
        halo = self._halos.get((axis, numSM))
        if halo is None:
            halo = Halo(self._group, None, axis, self.half_halo, "zero", max_blocks=numSM or None)
            self._halos[axis, numSM] = halo
        if diagnostics:
            print(
                f"halo of {self.half_halo} along axis {axis}: shape {list(y.shape)}, strides {y.stride()}",
                file=sys.stderr,
            )
        halo.exchange(y)
