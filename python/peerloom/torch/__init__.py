"""PyTorch on Peerloom.

Importing this adds the `torch.distributed` backend "peerloom" and the symmetric-memory backend "PEERLOOM".
The first import compiles an adapter for the installed PyTorch; `python -m peerloom.torch` does that
beforehand.
"""

import atexit
import os

import torch
import torch.distributed

from .._torch_groups import group_of
from . import _build
from ._fused import all_gather_matmul, all_reduce_rms_norm, matmul_all_reduce, matmul_reduce_scatter
from ._gradients import pad_with_halo
from ._grid import SpatialGrid
from ._spatial import split_spatially

__all__ = [
    "SpatialGrid",
    "all_gather_matmul",
    "all_reduce_rms_norm",
    "group_of",
    "matmul_all_reduce",
    "matmul_reduce_scatter",
    "pad_with_halo",
    "split_spatially",
]

_adapter = _build.load()


def _register() -> None:
    """Also the entry point by which PyTorch finds the backend, from 2.16 on, with no import in the script."""
    if "peerloom" in torch.distributed.Backend.backend_list:
        return
    accelerator = "xpu" if torch.xpu._is_compiled() else "cuda" if torch.version.cuda else None
    devices = ["cpu", *([accelerator] if accelerator else [])]
    torch.distributed.Backend.register_backend("peerloom", _adapter.make_backend, devices=devices)
    _adapter.register_symmetric_memory(
        accelerator,
        # See peerloom_symmmem.pth.
        os.environ.get("TORCH_SYMMMEM", os.environ.get("_PEERLOOM_SYMMMEM", "")).strip().upper()
        == "PEERLOOM",
        os.environ.get("PEERLOOM_HEAP", "").strip().lower() not in ("", "native"),
        str(_build.SOURCES / "signal_pads.cu"),
    )
    atexit.register(_adapter.close_all)


_register()
