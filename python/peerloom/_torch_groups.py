"""Peerloom's groups for PyTorch's. It needs no compiled adapter, and works beside any backend."""

import os
import weakref
from typing import Any

import torch
import torch.distributed as dist

from ._core import Group
from ._errors import InvalidArgument
from ._start import init

_BACKENDS = {"cpu": "cpu", "cuda": "cuda", "xpu": "sycl"}
_made: weakref.WeakKeyDictionary[dist.ProcessGroup, dict[torch.device, Group]] = weakref.WeakKeyDictionary()


def resolved(device: torch.device | str) -> torch.device:
    """With the current index, if it is an accelerator with none."""
    device = torch.device(device)
    if device.type not in _BACKENDS:
        raise InvalidArgument(f"Peerloom takes CPU, CUDA and XPU tensors, not those on {device}")
    if device.type == "cpu":
        return torch.device("cpu")
    return torch.device(
        device.type, torch.accelerator.current_device_index() if device.index is None else device.index
    )


def group_of(process_group: dist.ProcessGroup | None = None, device: torch.device | str = "cpu") -> Group:
    """The `peerloom.Group` with the ranks of a process group, by default the world, for tensors on `device`.

    The first call for each is collective.
    """
    if not dist.is_initialized():
        raise InvalidArgument("there is no process group: call torch.distributed.init_process_group first")
    process_group = process_group or dist.group.WORLD
    if not isinstance(process_group, dist.ProcessGroup):
        raise InvalidArgument(f"rank {dist.get_rank()} is not in that process group")
    device = resolved(device)
    groups = _made.setdefault(process_group, {})
    if device not in groups:
        store: Any = process_group.get_group_store()
        groups[device] = init(
            _BACKENDS[device.type],
            device=device.index,
            store=dist.PrefixStore(f"group_of/{device.type}", store),  # type: ignore[attr-defined, arg-type]
            rank=process_group.rank(),
            size=process_group.size(),
            heap="native",
            timeout=None if os.environ.get("PEERLOOM_TIMEOUT") else store.timeout,
        )
    return groups[device]
