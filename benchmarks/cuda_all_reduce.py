#!/usr/bin/env python3
"""All-reduce with thread ranks on one GPU, beside a hand-written kernel and the rate of a plain copy.

Exits with 1 if a target is missed.
"""

import os
import statistics
import sys
from pathlib import Path

from comparison import BUILT, Contender, Target, conclude, make_parser, program, take_turns

LARGE = 256 << 20


def compare(peerloom: str, floors_program: str, ranks: int, launches: int) -> list[Target]:
    bench = [peerloom, "bench", "all_reduce", "-n", str(ranks), "--backend", "cuda", "--ranks", "threads"]
    bench += ["--buffers", "symmetric", "-b", "1K", "-e", str(LARGE), "-f", str(LARGE >> 10), "--json"]
    ours = Contender("Peerloom", bench)
    floors = Contender("cuda_floors", [floors_program, str(ranks)])
    take_turns([ours, floors], launches)

    small_us, large_us = ours.times_us()
    (packet_us,) = floors.times_us()
    copy_gbs = statistics.median(report["copy_gbs"] for report in floors.reports)
    # Each rank's input is read once and its output written once, all through the one GPU's memory.
    floor_us = 2 * ranks * LARGE / copy_gbs / 1e3
    print(f"\n{ranks} ranks on one {ours.reports[0]['device']}, float32 sum; median of {launches} launches")
    print(f"  1 KiB    {small_us:9.2f} us   hand-written packet kernel {packet_us:.2f} us")
    print(f"  256 MiB  {large_us:9.2f} us   floor {floor_us:.2f} us, at a copy rate of {copy_gbs:.0f} GB/s")
    slowdown, share = small_us / packet_us, floor_us / large_us
    return [
        Target(
            f"{ranks} ranks, 1 KiB, time over the packet kernel's",
            f"{slowdown:.2f}x",
            "<= 1.25x",
            slowdown <= 1.25,
        ),
        Target(f"{ranks} ranks, 256 MiB, share of the copy rate", f"{share:.1%}", ">= 80%", share >= 0.8),
    ]


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument(
        "--floors", type=Path, default=BUILT / "cuda_floors", help="default: build/bin/cuda_floors"
    )
    arguments = parser.parse_args()
    peerloom = program(arguments.peerloom)
    floors = program(arguments.floors, "cmake --build build --target cuda_floors")
    # With several GPUs in sight, Peerloom would spread its ranks over them.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    print("All ranks share one GPU: no data crosses NVLink, and no multicast is used.", flush=True)
    return conclude(
        [target for ranks in (2, 8) for target in compare(peerloom, floors, ranks, arguments.launches)]
    )


if __name__ == "__main__":
    sys.exit(main())
