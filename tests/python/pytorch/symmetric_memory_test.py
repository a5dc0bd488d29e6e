import os
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
import torch.distributed._symmetric_memory as symmetric


def meet(device, group=None, count=1024):
    symmetric.set_backend("PEERLOOM")
    tensor = symmetric.empty(count, device=device).fill_(dist.get_rank())
    return tensor, symmetric.rendezvous(tensor, group or dist.group.WORLD)


@pytest.mark.ranks(3)
def test_buffers_of_any_group(device):
    tensor, world = meet(device)
    assert symmetric.get_backend(device) == "PEERLOOM"
    world.barrier()
    assert [world.get_buffer(rank, (2,), torch.float32, 7)[1].item() for rank in range(3)] == [0, 1, 2]
    assert symmetric.rendezvous(tensor, dist.group.WORLD).buffer_ptrs == world.buffer_ptrs
    group = dist.new_group([1, 2])
    if dist.get_rank() != 0:
        pair = symmetric.rendezvous(tensor, group)
        assert pair.get_buffer(1 - pair.rank, (1,), torch.float32).item() == 3 - dist.get_rank()
    world.barrier()
    dist.barrier()


@pytest.mark.ranks(2)
def test_a_signal_orders_data_and_keeps_to_its_channel(device):
    tensor, handle = meet(device)
    handle.barrier(channel=1)
    if handle.rank == 0:
        handle.get_buffer(1, tensor.shape, tensor.dtype).fill_(5)
        handle.put_signal(1, channel=2)
        handle.put_signal(1, channel=3)
    else:
        handle.wait_signal(0, channel=3)
        assert (tensor == 5).all()
        assert handle.get_signal_pad(1, (4, 2), torch.int32)[2:].tolist() == [[1, 0], [0, 0]]
        handle.wait_signal(0, channel=2)
    with pytest.raises(ValueError, match="channels 0 to"):
        handle.barrier(channel=1 << 20)
    handle.barrier()
    tensor.cpu()


@pytest.mark.ranks(2)
@pytest.mark.parametrize("call", ["barrier", "wait_signal", "put_signal"])
def test_a_timeout_names_the_peer_and_the_channel(device, call):
    tensor, handle = meet(device)
    dist.barrier()
    if handle.rank == 0:
        with pytest.raises(dist.DistBackendError, match="timed out.*rank 1.*channel 4"):
            # The first put has room, and on a device it is the next call that raises.
            for _ in range(3):
                getattr(handle, call)(*([] if call == "barrier" else [1]), channel=4, timeout_ms=50)
                tensor.cpu()
    dist.barrier()


@pytest.mark.ranks(2)
@pytest.mark.parametrize("device", [pytest.param("cuda", marks=pytest.mark.gpu)], indirect=True)
def test_pytorch_s_own_all_reduce(device):
    tensor, _ = meet(device)
    result = torch.ops.symm_mem.one_shot_all_reduce(tensor.add_(2), "sum", dist.group.WORLD.group_name)
    assert (result == 5).all()
    dist.barrier()


@pytest.mark.ranks(2)
def test_too_much_memory_is_an_error_and_what_is_freed_comes_back():
    def descriptors():
        dist.barrier()
        return len(os.listdir("/proc/self/fd"))

    meet("cpu")
    with pytest.raises(torch.OutOfMemoryError):
        symmetric.empty(1 << 45, device="cpu")
    before = descriptors()
    for _ in range(300):
        meet("cpu")
    for _ in range(20):
        dist.all_reduce(torch.ones(1), group=(group := dist.new_group()))
        dist.destroy_process_group(group)
    assert descriptors() <= before + 16


SCRIPT = """
import torch, torch.distributed as dist, torch.distributed._symmetric_memory as symmetric, peerloom.torch, sys
assert symmetric.get_backend("cuda" if torch.version.cuda else "cpu") == "PEERLOOM"
import os
rank = int(os.environ["OMPI_COMM_WORLD_RANK"])
dist.init_process_group("gloo", "file://" + sys.argv[1], rank=rank, world_size=2)
tensor = symmetric.empty(4).fill_(rank + 1)
handle = symmetric.rendezvous(tensor, dist.group.WORLD)
handle.barrier()
assert handle.get_buffer(1 - rank, (4,), torch.float32).tolist() == [2 - rank] * 4
import ctypes
library = ctypes.CDLL("liboshmem.so.40")
assert library.shmem_addr_accessible(ctypes.c_void_p(tensor.data_ptr()), 1 - rank) == 1
handle.barrier()
"""


def test_the_variables_choose_the_backend_and_the_heap_beside_gloo(tmp_path):
    oshrun = os.environ.get("PEERLOOM_OSHRUN")
    if not oshrun:
        assert not os.environ.get("CI")
        pytest.skip("OpenSHMEM is not installed")
    variables = {
        "TORCH_SYMMMEM": "PEERLOOM",
        "PEERLOOM_HEAP": "openshmem",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    command = [
        oshrun,
        "--allow-run-as-root",
        "--oversubscribe",
        "--mca",
        "btl",
        "self,sm",
        "-n",
        "2",
        sys.executable,
        "-c",
        SCRIPT,
        tmp_path / "store",
    ]
    subprocess.run(command, env=os.environ | variables, check=True, timeout=300)
