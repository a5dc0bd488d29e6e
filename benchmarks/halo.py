#!/usr/bin/env python3
"""Halo exchange. Exits with 1 if a target is missed.

cpu    two ranks on two cores, beside MPI_Sendrecv with subarray types
hosts  the same between two network namespaces, beside Open MPI; it needs root
cuda   four ranks on one GPU, beside the rate of a plain copy
"""

import argparse
import os
import shlex
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from cluster import SUBNET, Cluster, why_no_cluster
from comparison import (
    BUILT,
    Contender,
    Target,
    at_least,
    conclude,
    fail,
    make_parser,
    no_slower,
    print_times,
    program,
    speed_ups,
    take_turns,
)
from mpi import Mpi, build, installations, keep_to_two_cores

FACES = {"contiguous": 0, "in runs of 256 B": 256, "a column of float32": 4}
IMAGE = ["-d", "float16", "--shape", "1x64x336x200"]
LAYOUTS = {
    "channels last, rows": ["--layout", "channels_last", "--axes", "2"],
    "channels last, columns": ["--layout", "channels_last", "--axes", "3"],
    "NCHW, rows": ["--axes", "2"],
    "NCHW, columns": ["--axes", "3"],
}


def against_mpi(
    ours: Callable[[str, list[str]], Contender],
    theirs: Callable[[list[str]], list[Contender]],
    kinds: Sequence[str],
    launches: int,
) -> dict[str, list[float]]:
    """For each kind of buffer, how many times as fast as the fastest MPI, at each face and size."""
    ratios: dict[str, list[float]] = {kind: [] for kind in kinds}
    for title, run in FACES.items():
        options = ["--backend", "cpu", "--json", *(["--run", str(run)] if run else [])]
        own = [ours(f"Peerloom, {kind}", [*options, "--buffers", kind]) for kind in kinds]
        # A first launch, which is not counted, tells the peers how many calls to time at each size.
        first = own[0].launch()
        peers = theirs([str(run), *(f"{row['bytes']}:{row['calls']}" for row in first["rows"])])
        take_turns([*own, *peers], launches)
        for peer in peers:
            if any((report["ranks"], report["pinned"]) != (2, first["pinned"]) for report in peer.reports):
                fail(f"{peer.name} did not run as 2 ranks on the same cores as Peerloom")
        print_times(f"Two faces a rank, {title}, on {first['device']}", [*own, *peers])
        for kind, contender in zip(kinds, own, strict=True):
            ratios[kind] += speed_ups(contender.curve(), [peer.curve() for peer in peers])
    return ratios


def on_cpu(peerloom: str, mpis: Sequence[Mpi], launches: int) -> Iterator[Target]:
    for kind, ratios in against_mpi(
        lambda name, options: Contender(name, [peerloom, "bench", "halo", "-n", "2", *options]),
        lambda arguments: [mpi.contender(2, arguments) for mpi in mpis],
        ("plain", "symmetric"),
        launches,
    ).items():
        yield at_least(f"{kind}, against the fastest MPI", ratios, 2)
        yield no_slower(f"{kind}, against the fastest MPI", ratios)


def across_hosts(peerloom: str, mpis: Sequence[Mpi], launches: int) -> Iterator[Target]:
    if reason := why_no_cluster():
        fail(reason, 2)
    mpi = next((mpi for mpi in mpis if mpi.is_open_mpi), None) or fail("Open MPI is not installed", 2)
    with Cluster(2) as cluster:

        def ours(name: str, options: list[str]) -> Contender:
            bench = [peerloom, "bench", "halo", *options]
            first, second = (shlex.join([*start, *bench]) for start in cluster.launchers(peerloom, (1, 1)))
            command = ["sh", "-c", f"{second} & {first} && wait $!"]
            return Contender(name, command, {"PEERLOOM_SECRET": cluster.secret})

        def theirs(arguments: list[str]) -> list[Contender]:
            settings = {"pml": "ob1", "btl": "self,tcp", "btl_tcp_if_include": f"{SUBNET}.0/24"}
            options = [word for setting in settings.items() for word in ("--mca", *setting)]
            return [
                Contender(
                    mpi.name, [*cluster.mpirun(mpi.launcher, (1, 1)), *options, mpi.benchmark, *arguments]
                )
            ]

        worst = 1 / min(against_mpi(ours, theirs, ("plain",), launches)["plain"])
    yield Target(
        "Time over Open MPI's, at the worst face and size", f"{worst:.2f}x", "<= 1.15x", worst <= 1.15
    )


def on_gpu(peerloom: str, floors_program: str, launches: int) -> Iterator[Target]:
    # With several GPUs in sight, Peerloom would spread its ranks over them.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    bench = [peerloom, "bench", "halo", "-n", "4", "--backend", "cuda", "--json"]
    images = [
        Contender(name, [*bench, *IMAGE, "--boundary", "zero", *words]) for name, words in LAYOUTS.items()
    ]
    long = [
        Contender(kind, [*bench, "-b", "16M", "-e", "16M", "--buffers", kind])
        for kind in ("plain", "symmetric")
    ]
    floors = Contender("cuda_floors", [floors_program, "4"])
    take_turns([*images, *long, floors], launches)
    copy_gbs = statistics.median(report["copy_gbs"] for report in floors.reports)
    print(
        f"4 ranks, one {images[0].reports[0]['device']}: nothing crosses NVLink. A copy: {copy_gbs:.0f} GB/s"
    )
    for contender, goal in zip(images, (2.8, 5.6, 5.6, 5.6), strict=True):
        (time,) = contender.times_us()
        yield Target(
            f"float16 1x64x336x200, {contender.name}", f"{time:.2f} us", f"<= {goal} us", time <= goal
        )
    for contender in long:
        (time,) = contender.times_us()
        # Each rank's halos are read once and written once, all through the one GPU's memory.
        share = 2 * 4 * contender.reports[0]["rows"][0]["halo_bytes"] / copy_gbs / 1e3 / time
        what = f"Faces of 16 MiB, {contender.name}, {time:.1f} us: share of the copy rate"
        yield Target(what, f"{share:.1%}", ">= 80%", share >= 0.8)


def run(arguments: argparse.Namespace) -> list[Target]:
    peerloom = program(arguments.peerloom)
    if arguments.where == "cuda":
        floors = program(arguments.floors, "cmake --build build --target cuda_floors")
        return list(on_gpu(peerloom, floors, arguments.launches))
    found = installations(arguments.mpi) or fail(
        "no MPI found; install libopenmpi-dev, or give --mpi PREFIX", 2
    )
    print(f"On CPUs {keep_to_two_cores()}. Leave them idle for the next few minutes.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        mpis = [build(*pair, Path(folder) / str(index), "mpi_halo.c") for index, pair in enumerate(found)]
        return list(
            (on_cpu if arguments.where == "cpu" else across_hosts)(peerloom, mpis, arguments.launches)
        )


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("where", choices=("cpu", "hosts", "cuda"))
    parser.add_argument(
        "--mpi", type=Path, action="append", default=[], metavar="PREFIX", help="another installation"
    )
    parser.add_argument(
        "--floors", type=Path, default=BUILT / "cuda_floors", help="default: build/bin/cuda_floors"
    )
    return conclude(run(parser.parse_args()))


if __name__ == "__main__":
    sys.exit(main())
