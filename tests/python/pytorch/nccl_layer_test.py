"""PyTorch as a client of libpeerloom_nccl."""

import os
import subprocess
from pathlib import Path

import pytest
import torch

import peerloom as pl

LAYER = os.path.join(pl.get_library_dir(), "libpeerloom_nccl.so")


def nccl_symbols(library, which):
    names = subprocess.check_output(
        ["nm", "--dynamic", "--format=just-symbols", which, library], text=True
    ).split()
    return {name for name in names if name.startswith("nccl")}


def test_every_symbol_that_pytorch_imports_is_exported():
    libraries = Path(torch.__file__).parent.glob("lib/libtorch*.so")
    imported = set().union(*(nccl_symbols(library, "--undefined-only") for library in libraries))
    assert "ncclAllReduce" in imported or not torch.version.cuda
    assert imported - nccl_symbols(LAYER, "--defined-only") == set()


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_ddp_trains_with_the_backend_nccl(device, monkeypatch):
    def rank():
        import torch.distributed as dist
        from training_test import test_ddp

        torch.manual_seed(0)
        dist.init_process_group("nccl")
        test_ddp("cuda")
        dist.destroy_process_group()

    # NCCL itself would refuse two ranks on one GPU.
    monkeypatch.setenv("LD_PRELOAD", LAYER)
    pl.spawn(rank, 2)
