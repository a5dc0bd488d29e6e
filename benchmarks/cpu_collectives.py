#!/usr/bin/env python3
"""Collectives on two CPU cores, beside Open MPI and MPICH. Exits with 1 if a target is missed."""

import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from comparison import (
    Case,
    Contender,
    Curve,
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

COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all")


@dataclass
class Comparison:
    peerloom: str
    launches: int
    charts: dict[str, dict[str, Curve]] = field(default_factory=dict)

    def run(self, cases: Sequence[Case], peers: Sequence[Mpi], ranks: int) -> tuple[list[Curve], list[Curve]]:
        """Peerloom's times for cases of one collective, and the peers' for float32."""
        bench = [self.peerloom, "bench", "-n", str(ranks), "--backend", "cpu", "--json"]
        bench += ["-b", "16", "-e", "16M", "-f", "16"]
        ours = [
            Contender(f"Peerloom, {case.type}, {case.buffers}", [*bench, *case.options()]) for case in cases
        ]
        # A first launch, which is not counted, tells the peers how many calls to time at each size.
        first = ours[0].launch()
        arguments = [cases[0].collective, *(f"{row['bytes']}:{row['calls']}" for row in first["rows"])]
        theirs = [peer.contender(ranks, arguments) for peer in peers]
        take_turns([*ours, *theirs], self.launches)
        for contender in theirs:
            if any(
                (report["ranks"], report["pinned"]) != (ranks, first["pinned"])
                for report in contender.reports
            ):
                fail(f"{contender.name} did not run as {ranks} ranks on the same cores as Peerloom")
        title = f"{ranks} ranks, {cases[0].collective}"
        print_times(f"{title}, on 2 cores of {first['device']}", [*ours, *theirs])
        self.charts[title] = {contender.name: contender.curve() for contender in (*ours, *theirs)}
        return [contender.curve() for contender in ours], [contender.curve() for contender in theirs]

    def two_ranks(self, collective: str, peers: Sequence[Mpi]) -> Iterator[Target]:
        goals = {"plain": 1.9, "symmetric": 2.5} if collective == "all_reduce" else {"plain": 1.5}
        cases = [Case(collective, "float32", buffers) for buffers in goals]
        narrow = [case._replace(type="bfloat16") for case in cases if collective == "all_reduce"]
        ours, theirs = self.run([*cases, *narrow], peers, 2)
        for case, curve in zip(cases, ours, strict=False):
            what = f"2 ranks, {collective}, {case.buffers}, against the fastest MPI"
            yield no_slower(what, speed_ups(curve, theirs))
            yield at_least(what, speed_ups(curve, theirs), goals[case.buffers])
        for case, curve, wide in zip(narrow, ours[len(cases) :], ours, strict=False):
            worst = max(curve[size] / wide[size] for size in curve)
            what = f"2 ranks, {case.buffers}, bfloat16's time over float32's, at the worst size"
            yield Target(what, f"{worst:.2f}x", "<= 1.50x", worst <= 1.5)

    def eight_ranks(self, peers: Sequence[Mpi]) -> Iterator[Target]:
        cases = [Case("all_reduce", "float32", buffers) for buffers in ("plain", "symmetric")]
        ours, theirs = self.run(cases, peers, 8)
        for case, curve in zip(cases, ours, strict=True):
            what = f"8 ranks, all_reduce, {case.buffers}, against Open MPI"
            yield no_slower(what, speed_ups(curve, theirs))
            yield at_least(what, speed_ups(curve, theirs), 1.5)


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
    parser.add_argument("--only", nargs="+", choices=(*COLLECTIVES, "crowded"), help="crowded: 8 ranks")
    parser.add_argument("--save", type=Path, metavar="FILE", help="the curves, for plot.py")
    arguments = parser.parse_args()
    chosen = arguments.only or (*COLLECTIVES, "crowded")
    comparison = Comparison(program(arguments.peerloom), arguments.launches)
    found = installations(arguments.mpi)
    if not found:
        fail("no MPI found; install libopenmpi-dev or libmpich-dev, or give --mpi PREFIX", 2)
    print(f"On CPUs {keep_to_two_cores()}. Leave them idle for the next few minutes.", flush=True)

    targets: list[Target] = []
    with tempfile.TemporaryDirectory() as folder:
        peers = [build(*pair, Path(folder) / str(index)) for index, pair in enumerate(found)]
        for collective in COLLECTIVES:
            if collective in chosen:
                targets += comparison.two_ranks(collective, peers)
        # MPICH spins while it waits, and so takes a whole time slice for each step when ranks share cores.
        if "crowded" in chosen:
            if open_mpis := [peer for peer in peers if peer.is_open_mpi]:
                targets += comparison.eight_ranks(open_mpis)
            else:
                print("\n8 ranks: not compared, as Open MPI is not installed.")
    if arguments.save:
        arguments.save.write_text(json.dumps(comparison.charts))
    return conclude(targets)


if __name__ == "__main__":
    sys.exit(main())
