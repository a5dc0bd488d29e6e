#!/usr/bin/env python3
"""What the front ends cost. Run it with build/venv/bin/python. Exits with 1 if a target is missed.

calls  a call from Python, and through the NCCL layer, beside the C++ one
gloo   torch.distributed's all_reduce with 2 CPU ranks, beside Gloo's
apex   PeerHaloExchanger1d from Python, with 4 processes on a GPU under an MPS server of the benchmark's own
"""

import json
import os
import statistics
import sys
import time
import timeit
from collections.abc import Iterator
from typing import Any

import numpy
import torch
import torch.distributed as dist
from comparison import (
    BUILT,
    Curve,
    Target,
    conclude,
    format_bytes,
    make_parser,
    output_of,
    print_curves,
    program,
)
from cuda_collectives import mps

import peerloom as pl

SIZES = [16 << 4 * step for step in range(6)]


def calls(launches: int) -> Iterator[Target]:
    world = pl.init("cpu")
    arrays = {
        "NumPy's array": numpy.zeros(4, "float32"),
        "PyTorch's tensor": torch.zeros(4),
        "Peerloom's array": world.empty(4),
    }
    times: dict[str, list[float]] = {name: [] for name in ("cpp_ns", "nccl_ns", *arrays)}
    for _ in range(launches):
        for name, nanoseconds in json.loads(output_of([program(BUILT / "call_cost")])).items():
            times[name].append(nanoseconds / 1e3)
        for name, array in arrays.items():
            rounds = timeit.repeat(
                "world.all_reduce(array)", number=20_000, repeat=11, globals={"world": world, "array": array}
            )
            times[name].append(statistics.median(rounds) / 20_000 * 1e6)
    medians = {name: statistics.median(values) for name, values in times.items()}
    direct = medians.pop("cpp_ns")
    print(f"One rank, 16 bytes: the C++ call takes {direct:.3f} us")
    for name, microseconds in medians.items():
        what, goal = ("The NCCL layer", 0.1) if name == "nccl_ns" else (f"Python, with {name},", 1.5)
        yield Target(
            f"{what} adds", f"{microseconds - direct:.3f} us", f"<= {goal} us", microseconds - direct <= goal
        )


def time_all_reduces(world: pl.Group) -> dict[str, Curve]:
    import peerloom.torch  # noqa: F401

    dist.init_process_group("peerloom")
    groups: dict[str, Any] = {"Peerloom": None, "Gloo": dist.new_group(backend="gloo")}
    curves: dict[str, Curve] = {name: {} for name in groups}
    for size in SIZES:
        tensor = torch.empty(size // 4)
        for name, group in groups.items():
            times = numpy.empty(300 if size < 1 << 20 else 30)
            for call in range(len(times)):
                tensor.fill_(call + world.rank)
                world.barrier()
                start = time.perf_counter()
                dist.all_reduce(tensor, group=group)
                times[call] = time.perf_counter() - start
            if not (tensor == 2 * len(times) - 1).all():
                raise RuntimeError(f"{name} gave wrong results")
            world.all_reduce(times, "max")
            curves[name][size] = float(numpy.median(times)) * 1e6
    dist.destroy_process_group()
    return curves


def beside_gloo(launches: int) -> Iterator[Target]:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    runs = [pl.spawn(time_all_reduces, 2, backend="cpu")[0] for _ in range(launches)]
    curves = {
        name: {size: statistics.median(run[name][size] for run in runs) for size in SIZES} for name in runs[0]
    }
    print_curves(
        f"dist.all_reduce with 2 ranks, PyTorch {torch.__version__}, median of {launches} launches", curves
    )
    for size in SIZES:
        if goal := 30 if size <= 64 << 10 else 4 if size == 16 << 20 else 0:
            lead = curves["Gloo"][size] / curves["Peerloom"][size]
            yield Target(
                f"Lead over Gloo at {format_bytes(size)}", f"{lead:.1f}x", f">= {goal}x", lead >= goal
            )


def time_exchanges(rounds: int) -> float:
    from peerloom.compat.apex import PeerHaloExchanger1d, PeerMemoryPool

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    exchange = PeerHaloExchanger1d(range(4), rank, PeerMemoryPool(0, 1 << 20), 1)
    image = torch.full((1, 64, 338, 200), rank + 1, dtype=torch.float16, device="cuda").to(
        memory_format=torch.channels_last
    )
    times = []
    for _ in range(rounds + 1):
        dist.barrier()
        start = time.perf_counter()
        for _ in range(500):
            exchange(image)
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) / 500 * 1e6)
    if not ((image[:, :, 0] == rank).all() and (image[:, :, -1] == (rank + 2) % 5).all()):
        raise RuntimeError("the halos are wrong")
    dist.barrier()
    return statistics.median(times[1:])


def as_apex(launches: int) -> Iterator[Target]:
    with mps() as server:
        os.environ.update(server)
        slowest = max(pl.spawn(time_exchanges, 4, [launches]))
    yield Target(
        "A call on float16 1x64x336x200, with 4 ranks on one GPU",
        f"{slowest:.1f} us",
        "<= 15 us",
        slowest <= 15,
    )


def main() -> int:
    choices = {"calls": calls, "gloo": beside_gloo, "apex": as_apex}
    parser = make_parser(__doc__)
    parser.add_argument("what", choices=choices)
    arguments = parser.parse_args()
    return conclude(list(choices[arguments.what](arguments.launches)))


if __name__ == "__main__":
    sys.exit(main())
