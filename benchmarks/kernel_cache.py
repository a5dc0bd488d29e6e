#!/usr/bin/env python3
"""Times the kernel cache: a hit in memory, a hit on disk in a new process, and a first collective.

Each figure is the median of several new processes, with a cache folder of the benchmark's own.
Exits with 1 if a target is missed.
"""

import statistics
import sys
import tempfile

from comparison import Target, conclude, fail, make_parser, output_of, program

Rows = list[list[str]]


def cold_and_warm(command: list[str], launches: int) -> tuple[Rows, Rows]:
    """What the command prints with an empty cache, and then with the cache that it has filled."""
    cold: Rows = []
    warm: Rows = []
    for _ in range(launches):
        with tempfile.TemporaryDirectory() as folder:
            for rows in (cold, warm):
                rows.append(
                    output_of(command, {"PEERLOOM_CACHE_DIR": folder, "PEERLOOM_CACHE_BYTES": "256M"}).split()
                )
    return cold, warm


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--backend", choices=["cuda", "sycl"], default="cuda")
    parser.add_argument("--target", help="with no device: build for this target, and load nothing")
    parser.add_argument("--ranks", type=int, default=8)
    options = parser.parse_args()
    timer = program(options.peerloom.with_name("kernel_cache"))
    targets: list[Target] = []

    def show(what: str, rows: Rows, column: int, unit: str, goal: float | None = None) -> None:
        values = [float(row[column]) * {"s": 1, "ms": 1e3, "us": 1e6}[unit] for row in rows]
        median = statistics.median(values)
        print(f"{what:<44} {median:8.3f} {unit:<2} ({min(values):.3f} to {max(values):.3f})")
        if goal is not None:
            targets.append(Target(what, f"{median:.3f} {unit}", f"< {goal:g} {unit}", median < goal))

    target = [options.target] if options.target else []
    cold, warm = cold_and_warm([timer, "build", options.backend, *target], options.launches)
    if {row[2] for row in cold} != {"compiler"} or {row[2] for row in warm} != {"disk"}:
        fail(f"the cache did not miss and then hit: {cold} {warm}")
    show("bundle, compiled", cold, 0, "s")
    show("bundle, from disk in a new process", warm, 0, "ms", 10)
    show("bundle, from memory", warm, 1, "us", None if target else 1)
    for size in () if target else (1024, 16 << 20):
        cold, warm = cold_and_warm(
            [timer, "call", options.backend, str(options.ranks), str(size)], options.launches
        )
        show(f"{options.ranks} ranks start, cold", cold, 0, "s")
        show(
            f"first all-reduce of {size} bytes, cold",
            cold,
            1,
            "s",
            0.5 if options.backend == "cuda" else None,
        )
        show(f"{options.ranks} ranks start, from disk", warm, 0, "ms")
        show(f"first all-reduce of {size} bytes, from disk", warm, 1, "ms")
    return conclude(targets)


if __name__ == "__main__":
    sys.exit(main())
