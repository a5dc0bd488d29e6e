"""What the benchmarks share: launching contenders in turns, and printing figures beside targets."""

import argparse
import json
import os
import shlex
import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

BUILT = Path(__file__).resolve().parent.parent / "build" / "bin"
LAUNCH_LIMIT_S = 300

Report = dict[str, Any]
"""One launch's JSON, in the form that `peerloom bench --json` prints."""

Curve = dict[int, float]
"""Microseconds by bytes."""

NOISE = 1.05
"""How much longer a call may take and still count as no slower."""


class Case(NamedTuple):
    collective: str
    type: str
    buffers: str

    def options(self) -> list[str]:
        """For `peerloom bench`."""
        return [self.collective, "-d", self.type, "--buffers", self.buffers]

    def __str__(self) -> str:
        return ", ".join(self)


def fail(message: str, code: int = 1) -> NoReturn:
    print(f"{Path(sys.argv[0]).name}: {message}", file=sys.stderr)
    sys.exit(code)


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 up")
    return int(text)


def make_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--peerloom", type=Path, default=BUILT / "peerloom", help="default: build/bin/peerloom"
    )
    parser.add_argument("--launches", type=positive, default=7, help="of each contender; default: 7")
    return parser


def program(path: Path, how_to_build: str = "./dev build") -> str:
    if not path.is_file() or not os.access(path, os.X_OK):
        fail(f"{path} is not a program; build it with `{how_to_build}`, or see --help to give its path", 2)
    return str(path.resolve())


def output_of(command: Sequence[str], environment: Mapping[str, str] | None = None) -> str:
    """Runs a command to its end. If it fails, so does the benchmark."""
    with subprocess.Popen(
        command,
        env={**os.environ, **(environment or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            output, _ = process.communicate(timeout=LAUNCH_LIMIT_S)
        except subprocess.TimeoutExpired:
            process.terminate()  # Unlike a kill, this lets a launcher end its ranks.
            fail(f"no end after {LAUNCH_LIMIT_S} s: {shlex.join(command)}")
    if process.returncode != 0:
        fail(f"exit status {process.returncode} from {shlex.join(command)}\n{output}")
    return output


@dataclass
class Contender:
    name: str
    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    reports: list[Report] = field(default_factory=list)

    def launch(self) -> Report:
        output = output_of(self.command, self.environment)
        try:
            # Some MPI libraries print warnings on the same stream.
            report: Report = json.JSONDecoder().raw_decode(output, output.index("{"))[0]
        except ValueError:
            fail(f"{self.name} printed no JSON: {output}")
        if any(row["wrong"] for row in report["rows"]):
            fail(f"{self.name} gave wrong results: {output}")
        return report

    def times_us(self) -> list[float]:
        """For each size, the median over the launches."""
        by_size = zip(*(report["rows"] for report in self.reports), strict=True)
        return [statistics.median(row["time_us"] for row in rows) for rows in by_size]

    def curve(self) -> Curve:
        return dict(zip((row["bytes"] for row in self.reports[0]["rows"]), self.times_us(), strict=True))


def take_turns(contenders: Sequence[Contender], launches: int) -> None:
    """One launch can be far off, and a busy minute should weigh on all contenders alike."""
    for _ in range(launches):
        for contender in contenders:
            contender.reports.append(contender.launch())


def format_bytes(size: int) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >> shift:
            return f"{size / (1 << shift):g} {unit}"
    return f"{size} B"


def print_curves(title: str, curves: Mapping[str, Curve]) -> None:
    sizes = sorted({size for curve in curves.values() for size in curve})
    width = max(len(name) for name in curves)
    print(f"\n{title}; microseconds")
    print(" " * width + "".join(f"{format_bytes(size):>10}" for size in sizes))
    for name, curve in curves.items():
        print(
            name.ljust(width)
            + "".join(f"{curve[size]:10.2f}" if size in curve else " " * 10 for size in sizes)
        )


def print_times(title: str, contenders: Sequence[Contender]) -> None:
    curves = {contender.name: contender.curve() for contender in contenders}
    print_curves(f"{title}, median of {len(contenders[0].reports)} launches", curves)


def speed_ups(ours: Curve, peers: Sequence[Curve]) -> list[float]:
    """At each size that a peer has, how many times as fast as the fastest of them."""
    return [
        min(times) / own
        for size, own in ours.items()
        if (times := [peer[size] for peer in peers if size in peer])
    ]


@dataclass
class Target:
    what: str
    figure: str
    goal: str
    met: bool


def no_slower(what: str, ratios: Sequence[float]) -> Target:
    least = min(ratios)
    return Target(f"{what}, at the worst size", f"{least:.2f}x", f">= {1 / NOISE:.2f}x", least * NOISE >= 1)


def at_least(what: str, ratios: Sequence[float], goal: float) -> Target:
    mean = statistics.geometric_mean(ratios)
    return Target(f"{what}, geometric mean", f"{mean:.2f}x", f">= {goal:.2f}x", mean >= goal)


def conclude(targets: Sequence[Target]) -> int:
    """Prints each figure beside its target, and returns the exit status."""
    width = max(len(target.what) for target in targets)
    print()
    for target in targets:
        verdict = "met" if target.met else "MISSED"
        print(f"{target.what:<{width}}  {target.figure:>9}  target {target.goal:<16} {verdict}")
    return 0 if all(target.met for target in targets) else 1
