#!/usr/bin/env python3
"""All-reduce between two network namespaces, beside Open MPI over the same veth link.

It needs root. Exits with 1 if a target is missed.
"""

import shlex
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from cluster import SUBNET, Cluster, why_no_cluster
from comparison import Contender, Target, conclude, fail, make_parser, print_times, program, take_turns
from mpi import Mpi, build, installations, keep_to_two_cores

ALLOWANCE = 1.15
"""How much longer than Open MPI's a call between two ranks may take."""


def our_contender(cluster: Cluster, peerloom: str, layout: Sequence[int], buffers: str) -> Contender:
    bench = [peerloom, "bench", "all_reduce", "--backend", "cpu", "--json", "--buffers", buffers]
    bench += ["-b", "16", "-e", "16M", "-f", "16"]
    first, second = (shlex.join([*launcher, *bench]) for launcher in cluster.launchers(peerloom, layout))
    command = ["sh", "-c", f"{second} & {first} && wait $!"]
    return Contender(f"Peerloom, {buffers}", command, {"PEERLOOM_SECRET": cluster.secret})


def their_contender(cluster: Cluster, mpi: Mpi, layout: Sequence[int], sizes: Sequence[str]) -> Contender:
    # TCP between the hosts, and shared memory only within one.
    settings = {"pml": "ob1", "btl": "self,vader,tcp", "btl_tcp_if_include": f"{SUBNET}.0/24"}
    if sum(layout) > 2:
        settings["mpi_yield_when_idle"] = "1"
    options = [word for setting in settings.items() for word in ("--mca", *setting)]
    return Contender(
        mpi.name, [*cluster.mpirun(mpi.launcher, layout), *options, mpi.benchmark, "all_reduce", *sizes]
    )


def compare(
    cluster: Cluster, peerloom: str, mpi: Mpi, layout: Sequence[int], launches: int
) -> dict[str, list[float]]:
    """For each kind of buffer and each size, Peerloom's time over Open MPI's."""
    ours = {kind: our_contender(cluster, peerloom, layout, kind) for kind in ("plain", "symmetric")}
    # A first launch, which is not counted, tells Open MPI how many calls to time at each size.
    first = ours["plain"].launch()
    theirs = their_contender(
        cluster, mpi, layout, [f"{row['bytes']}:{row['calls']}" for row in first["rows"]]
    )
    take_turns([*ours.values(), theirs], launches)
    if any(
        (report["ranks"], report["pinned"]) != (sum(layout), first["pinned"]) for report in theirs.reports
    ):
        fail(f"{theirs.name} did not run as {sum(layout)} ranks on the same cores as Peerloom")
    title = f"2 hosts x {layout[0]} on 2 cores of {first['device']}, float32 sum"
    print_times(title, [*ours.values(), theirs])
    return {
        kind: [own / peer for own, peer in zip(contender.times_us(), theirs.times_us(), strict=True)]
        for kind, contender in ours.items()
    }


def main() -> int:
    arguments = make_parser(__doc__).parse_args()
    peerloom = program(arguments.peerloom)
    if reason := why_no_cluster():
        fail(reason, 2)
    targets = []
    with tempfile.TemporaryDirectory() as folder, Cluster(2) as cluster:
        built = (build(*pair, Path(folder) / str(index)) for index, pair in enumerate(installations([])))
        mpi = next((mpi for mpi in built if mpi.is_open_mpi), None)
        if mpi is None:
            fail("Open MPI is not installed; install libopenmpi-dev", 2)
        print(f"On CPUs {keep_to_two_cores()}. Leave them idle for the next few minutes.", flush=True)
        for kind, ratios in compare(cluster, peerloom, mpi, (1, 1), arguments.launches).items():
            what, worst = f"2 x 1, {kind}, time over Open MPI's at the worst size", max(ratios)
            targets.append(Target(what, f"{worst:.2f}x", f"<= {ALLOWANCE:.2f}x", worst <= ALLOWANCE))
        for kind, ratios in compare(cluster, peerloom, mpi, (2, 2), arguments.launches).items():
            what, mean = (
                f"2 x 2, {kind}, time over Open MPI's, geometric mean",
                statistics.geometric_mean(ratios),
            )
            targets.append(Target(what, f"{mean:.2f}x", "< 1.00x", mean < 1))
    return conclude(targets)


if __name__ == "__main__":
    sys.exit(main())
