"""Joining a group."""

import datetime
import os
from collections.abc import Callable, Sequence
from typing import Protocol

from ._core import Group, _join
from ._errors import Error, InvalidArgument


class Store(Protocol):
    """A table of keys that all ranks can reach, such as a `torch.distributed.Store`."""

    def set(self, key: str, value: bytes, /) -> object: ...

    def get(self, key: str, /) -> bytes: ...

    def check(self, keys: list[str], /) -> bool:
        """Whether all of them have been set. It does not wait."""
        ...


def init(
    backend: str | None = None,
    *,
    device: int | None = None,
    id: bytes | None = None,
    store: Store | str | None = None,
    rank: int | None = None,
    size: int | None = None,
    heap: str | None = None,
    timeout: float | datetime.timedelta | None = None,
    log: str | None = None,
    staging_bytes: int | None = None,
    max_blocks: int | None = None,
    on_failure: Callable[[Error], object] | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
    cache_bytes: int | None = None,
    pose_hosts: int | Sequence[int] | None = None,
    secret: str | None = None,
    tuning: str | os.PathLike[str] | None = None,
    reduction_order: str | None = None,
    trace: str | os.PathLike[str] | None = None,
) -> Group:
    """Joins the job that `spawn`, `peerloom run`, torchrun, mpirun or srun started, or makes a group of one.

    With `rank` and `size`, it joins the ranks that have the same `id`, from `create_id`, or the same `store`
    instead. `backend` is "cpu", "cuda" or "sycl". An option that is None comes from its variable, such as
    `PEERLOOM_BACKEND` or `PEERLOOM_TIMEOUT`, or has its default.
    """
    options = dict(locals())
    for name in ("id", "rank", "size"):
        del options[name]
    table = None if isinstance(store, str) else options.pop("store")
    ways = (id is not None) + (table is not None)
    if ways > 1 or (rank is not None, size is not None) != (bool(ways), bool(ways)):
        raise InvalidArgument("init: give `rank` and `size` with either `id` or `store`, or none of them")
    return _join(id, table, rank or 0, size or 0, options)
