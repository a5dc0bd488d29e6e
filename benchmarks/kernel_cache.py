#!/usr/bin/env python3
"""Times the kernel cache: a hit in memory, a hit on disk in a new process, and a first collective.

Each figure is the median of several new processes, with a cache folder of the benchmark's own.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path


def cold_and_warm(command: list[str], runs: int) -> tuple[list[list[str]], list[list[str]]]:
    """What the command prints with an empty cache, and then with the cache that it has filled."""
    cold: list[list[str]] = []
    warm: list[list[str]] = []
    for _ in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            environment = os.environ | {"PEERLOOM_CACHE_DIR": folder, "PEERLOOM_CACHE_MIB": "256"}
            for rows in (cold, warm):
                result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
                if result.returncode != 0:
                    sys.exit(result.stderr)
                rows.append(result.stdout.split())
    return cold, warm


def show(what: str, rows: list[list[str]], column: int, unit: str, target: str = "") -> None:
    scale = {"s": 1, "ms": 1e3, "us": 1e6}[unit]
    values = [float(row[column]) * scale for row in rows]
    spread = f"({min(values):.3f} to {max(values):.3f})"
    print(f"{what:<44} {statistics.median(values):8.3f} {unit:<2} {spread:<22} {target}".rstrip())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build")
    parser.add_argument("--backend", choices=["cuda", "sycl"], default="cuda")
    parser.add_argument("--target", help="with no device: build for this target, and load nothing")
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    program = str(options.build / "bin/kernel_cache")

    target = [options.target] if options.target else []
    cold, warm = cold_and_warm([program, "build", options.backend, *target], options.runs)
    if {row[2] for row in cold} != {"compiler"} or {row[2] for row in warm} != {"disk"}:
        sys.exit(f"the cache did not miss and then hit: {cold} {warm}")
    show("bundle, compiled", cold, 0, "s")
    show("bundle, from disk in a new process", warm, 0, "ms", "target: under 10 ms")
    show("bundle, from memory", warm, 1, "us", "" if target else "target: under 1 us")
    for size in () if target else (1024, 16 << 20):
        cold, warm = cold_and_warm(
            [program, "call", options.backend, str(options.ranks), str(size)], options.runs
        )
        goal = "target: under 0.5 s" if options.backend == "cuda" else ""
        show(f"{options.ranks} ranks start, cold", cold, 0, "s")
        show(f"first all-reduce of {size} bytes, cold", cold, 1, "s", goal)
        show(f"{options.ranks} ranks start, from disk", warm, 0, "ms")
        show(f"first all-reduce of {size} bytes, from disk", warm, 1, "ms")


if __name__ == "__main__":
    main()
