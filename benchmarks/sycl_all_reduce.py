#!/usr/bin/env python3
"""All-reduce between two processes on SYCL, beside an empty launch-and-wait and the CPU backend.

Exits with 1 if a target is missed.
"""

import sys
from pathlib import Path

from comparison import BUILT, Contender, Target, conclude, make_parser, print_times, program, take_turns


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument(
        "--floor", type=Path, default=BUILT / "sycl_floor", help="default: build/bin/sycl_floor"
    )
    arguments = parser.parse_args()
    bench = [program(arguments.peerloom), "bench", "all_reduce", "-n", "2", "--json"]
    bench += ["-b", "1K", "-e", "16M", "-f", "128", "--backend"]
    sycl = Contender("SYCL", [*bench, "sycl"])
    cpu = Contender("CPU backend", [*bench, "cpu"])
    floor = Contender("sycl_floor", [program(arguments.floor)])
    take_turns([sycl, cpu, floor], arguments.launches)

    print_times(f"2 ranks on {sycl.reports[0]['device']}, float32 sum, plain buffers", [sycl, cpu])
    (empty_us,) = floor.times_us()
    print(f"An empty launch-and-wait takes {empty_us:.2f}")
    small = sycl.times_us()[0] / empty_us
    large = sycl.times_us()[-1] / cpu.times_us()[-1]
    return conclude(
        [
            Target("1 KiB, time over an empty launch-and-wait", f"{small:.2f}x", "<= 1.5x", small <= 1.5),
            Target("16 MiB, time over the CPU backend's", f"{large:.2f}x", "<= 3x", large <= 3),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
