#!/usr/bin/env python3
"""All-reduce on two CPU cores, beside Open MPI and MPICH. Exits with 1 if a target is missed."""

import os
import re
import shutil
import statistics
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from comparison import (
    Contender,
    Target,
    conclude,
    fail,
    make_parser,
    output_of,
    print_times,
    program,
    take_turns,
)

NOISE = 1.05
"""How much longer a call may take and still count as no slower."""


@dataclass
class Mpi:
    name: str
    launcher: str
    benchmark: str

    @property
    def is_open_mpi(self) -> bool:
        return self.name.startswith("Open MPI")

    def contender(self, ranks: int, sizes: Sequence[str]) -> Contender:
        # The program pins its own ranks, to the cores that Peerloom's get.
        command = [self.launcher, "-n", str(ranks), "--bind-to", "none"]
        environment = {}
        if self.is_open_mpi:
            # Its transports are left as installed: naming any would replace the site's own exclusions, and
            # an idle one that is then polled makes small messages several times slower.
            environment = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
            if ranks > 2:
                # It counts the machine's cores, not the two that it is given here.
                command.append("--oversubscribe")
                environment["OMPI_MCA_mpi_yield_when_idle"] = "1"
        return Contender(self.name, [*command, self.benchmark, *sizes], environment)


def installations(prefixes: Sequence[Path]) -> list[tuple[str, str]]:
    """Pairs of compiler and launcher. Debian tells its two apart by a suffix."""
    found: list[tuple[str, str]] = []
    for suffixes in ((".openmpi", ".mpich"), ("",)):
        pairs = [(shutil.which(f"mpicc{suffix}"), shutil.which(f"mpiexec{suffix}")) for suffix in suffixes]
        found = found or [(compiler, launcher) for compiler, launcher in pairs if compiler and launcher]
    for prefix in prefixes:
        compiler, launcher = prefix.absolute() / "bin" / "mpicc", prefix.absolute() / "bin" / "mpiexec"
        if not compiler.is_file() or not launcher.is_file():
            fail(f"--mpi: {prefix} has no bin/mpicc and bin/mpiexec", 2)
        found.append((str(compiler), str(launcher)))
    return found


def build(compiler: str, launcher: str, benchmark: Path) -> Mpi:
    source = Path(__file__).with_name("mpi_all_reduce.c")
    libraries = Path(compiler).parent.parent / "lib"
    command = [compiler, "-O2", str(source), "-o", str(benchmark), f"-Wl,-rpath,{libraries}"]
    # A wrapper may remember a compiler that only the machine it was packaged on had.
    output_of(command, dict.fromkeys(("OMPI_CC", "MPICH_CC"), os.environ.get("CC", "cc")))
    about = output_of([launcher, "--version"])
    version = re.search(r"\d+\.\d+(\.\d+)?", about)
    family = "Open MPI" if re.search(r"Open ?(MPI|RTE)", about) else "MPICH"
    return Mpi(f"{family} {version.group() if version else launcher}", launcher, str(benchmark))


def keep_to_two_cores() -> list[int]:
    """Restricts this process and its children to one hardware thread on each of two cores."""
    by_core: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        by_core.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    cpus = list(by_core.values())[:2] if len(by_core) > 1 else sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        fail("this benchmark needs two cores", 2)
    os.sched_setaffinity(0, cpus)
    return cpus


def compare(peerloom: str, peers: Sequence[Mpi], ranks: int, launches: int) -> dict[str, list[float]]:
    """For each kind of buffer and each size, how many times faster Peerloom is than the fastest peer."""
    bench = [peerloom, "bench", "all_reduce", "-n", str(ranks), "--backend", "cpu", "--json"]
    bench += ["-b", "16", "-e", "16M", "-f", "16"]
    ours = {
        kind: Contender(f"Peerloom, {kind}", [*bench, "--buffers", kind]) for kind in ("plain", "symmetric")
    }
    # A first launch, which is not counted, tells the peers how many calls to time at each size.
    first = ours["plain"].launch()
    theirs = [
        peer.contender(ranks, [f"{row['bytes']}:{row['calls']}" for row in first["rows"]]) for peer in peers
    ]
    take_turns([*ours.values(), *theirs], launches)
    for contender in theirs:
        if any(
            (report["ranks"], report["pinned"]) != (ranks, first["pinned"]) for report in contender.reports
        ):
            fail(f"{contender.name} did not run as {ranks} ranks on the same cores as Peerloom")
    print_times(f"{ranks} ranks on 2 cores of {first['device']}, float32 sum", [*ours.values(), *theirs])
    best = [min(times) for times in zip(*(contender.times_us() for contender in theirs), strict=True)]
    return {
        kind: [peer / own for peer, own in zip(best, contender.times_us(), strict=True)]
        for kind, contender in ours.items()
    }


def no_slower(what: str, speed_ups: Sequence[float]) -> Target:
    least = min(speed_ups)
    return Target(f"{what}, at the worst size", f"{least:.2f}x", f">= {1 / NOISE:.2f}x", least * NOISE >= 1)


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument(
        "--mpi",
        type=Path,
        action="append",
        default=[],
        metavar="PREFIX",
        help="another installation; may be repeated",
    )
    arguments = parser.parse_args()
    peerloom = program(arguments.peerloom)
    found = installations(arguments.mpi)
    if not found:
        fail("no MPI found; install libopenmpi-dev or libmpich-dev, or give --mpi PREFIX", 2)
    print(f"On CPUs {keep_to_two_cores()}. Leave them idle for the next few minutes.", flush=True)

    targets = []
    with tempfile.TemporaryDirectory() as folder:
        peers = [build(*pair, Path(folder) / str(index)) for index, pair in enumerate(found)]
        speed_ups = compare(peerloom, peers, 2, arguments.launches)
        for kind, goal in (("plain", 1.3), ("symmetric", 2.0)):
            what = f"2 ranks, {kind}, against the fastest MPI"
            mean = statistics.geometric_mean(speed_ups[kind])
            targets.append(no_slower(what, speed_ups[kind]))
            targets.append(Target(f"{what}, geometric mean", f"{mean:.2f}x", f">= {goal:.2f}x", mean >= goal))
        # MPICH spins while it waits, and so takes a whole time slice for each step when ranks share cores.
        if open_mpis := [peer for peer in peers if peer.is_open_mpi]:
            for kind, ratios in compare(peerloom, open_mpis, 8, arguments.launches).items():
                targets.append(no_slower(f"8 ranks, {kind}, against Open MPI", ratios))
        else:
            print("\n8 ranks: not compared, as Open MPI is not installed.")
    return conclude(targets)


if __name__ == "__main__":
    sys.exit(main())
