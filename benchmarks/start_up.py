#!/usr/bin/env python3
"""How long eight CPU ranks take from `peerloom run` to the end of their first collective.

Exits with 1 if the target is missed.
"""

import statistics
import sys
import time
from pathlib import Path

from comparison import BUILT, Target, conclude, fail, make_parser, output_of, program

RANKS = 8
GOAL_S = 0.3


def launch(command: list[str]) -> tuple[float, float]:
    """Seconds until the last rank has its result, and until the job has ended."""
    start = time.monotonic_ns()
    done = [int(line) for line in output_of(command).split()]
    end = time.monotonic_ns()
    if len(done) != RANKS:
        fail(f"{len(done)} of {RANKS} ranks reported")
    return (max(done) - start) / 1e9, (end - start) / 1e9


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument(
        "--rank", type=Path, default=BUILT / "first_collective", help="default: build/bin/first_collective"
    )
    arguments = parser.parse_args()
    command = [program(arguments.peerloom), "run", "-n", str(RANKS), "--", program(arguments.rank)]
    ready, ended = zip(*(launch(command) for _ in range(arguments.launches)), strict=True)
    print(f"{RANKS} process ranks on the CPU; seconds over {arguments.launches} launches")
    for what, times in (("through a first all-reduce", ready), ("to the end of the job", ended)):
        print(
            f"  {what:<27} median {statistics.median(times):.3f}, from {min(times):.3f} to {max(times):.3f}"
        )
    median = statistics.median(ready)
    return conclude(
        [Target("Up and through a first collective", f"{median:.3f} s", f"< {GOAL_S} s", median < GOAL_S)]
    )


if __name__ == "__main__":
    sys.exit(main())
