#!/usr/bin/env python3
"""Collectives with all ranks on one GPU, beside the peers that are installed and beside the floors.

The peers need PyTorch to drive them, and run as processes under an MPS server of the benchmark's own.
Exits with 1 if a target is missed.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from comparison import (
    BUILT,
    Case,
    Contender,
    Curve,
    Target,
    at_least,
    conclude,
    make_parser,
    no_slower,
    output_of,
    print_curves,
    program,
    speed_ups,
    take_turns,
)

SIZES = [1024 << 2 * step for step in range(10)]
ALL_REDUCES = [
    Case("all_reduce", type_name, buffers)
    for type_name in ("float32", "bfloat16")
    for buffers in ("plain", "symmetric")
]
OTHERS = [
    Case(collective, "float32", buffers)
    for collective in ("all_gather", "reduce_scatter")
    for buffers in ("plain", "symmetric")
]
Results = dict[Case, dict[str, Curve]]


@contextlib.contextmanager
def mps() -> Iterator[dict[str, str]]:
    """Without it, processes take turns on the GPU. It changes no setting of the card."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {"CUDA_MPS_PIPE_DIRECTORY": folder, "CUDA_MPS_LOG_DIRECTORY": folder}
        output_of(["sh", "-c", "nvidia-cuda-mps-control -d >/dev/null"], environment)
        try:
            yield environment
        finally:
            output_of(["sh", "-c", "echo quit | nvidia-cuda-mps-control"], environment)


def peer_runs(
    arguments: argparse.Namespace, ranks: int
) -> Iterator[tuple[str, list[str], list[Case], list[int]]]:
    if arguments.nccl:
        cases = [*ALL_REDUCES, *(case for case in OTHERS if case.buffers == "plain")]
        yield "NCCL", ["--library", str(arguments.nccl)], cases, SIZES
    if arguments.mscclpp:
        # With 8 ranks, a longer message gets more blocks than one GPU holds, and they wait for each other.
        sizes = [size for size in SIZES if ranks <= 4 or size <= 16 << 10]
        cases = [case for case in ALL_REDUCES if case.buffers == "plain"]
        yield "MSCCL++", ["--library", str(arguments.mscclpp)], cases, sizes
    if importlib.util.find_spec("torch"):
        yield "PyTorch", [], [case for case in ALL_REDUCES if case.buffers == "symmetric"], SIZES


def peer_launch(
    peerloom: Path, name: str, ranks: int, server: dict[str, str], words: Sequence[str]
) -> Contender:
    environment = server | {
        "NCCL_MULTI_RANK_GPU_ENABLE": "1",
        "NCCL_NVLS_ENABLE": "0",
        "NCCL_MAX_CTAS": str(128 // ranks),
        "TORCH_SYMM_MEM_ALLOW_OVERLAPPING_DEVICES": "1",
        **dict.fromkeys(("NCCL_SOCKET_IFNAME", "MSCCLPP_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME"), "lo"),
    }
    rank = [sys.executable, str(Path(__file__).with_name("cuda_peer.py"))]
    return Contender(name, [program(peerloom), "run", "-n", str(ranks), "--", *rank, *words], environment)


def time_peers(arguments: argparse.Namespace, ranks: int, server: dict[str, str], results: Results) -> None:
    for name, options, cases, sizes in peer_runs(arguments, ranks):
        words = [f"{case.collective}:{case.type}:{case.buffers}:{size}" for case in cases for size in sizes]
        peer = peer_launch(arguments.peerloom, name, ranks, server, [*options, *words])
        take_turns([peer], arguments.launches)
        times = iter(peer.times_us())
        for case in cases:
            results[case][f"{name}, {case.buffers}"] = {size: next(times) for size in sizes}


def time_peerloom(arguments: argparse.Namespace, ranks: int) -> Results:
    bench = [program(arguments.peerloom), "bench", "-n", str(ranks), "--backend", "cuda", "--json"]
    bench += ["-b", str(SIZES[0]), "-e", str(SIZES[-1]), "-f", "4"]
    ours = {case: Contender("Peerloom", [*bench, *case.options()]) for case in (*ALL_REDUCES, *OTHERS)}
    take_turns(list(ours.values()), arguments.launches)
    return {case: {"Peerloom": contender.curve()} for case, contender in ours.items()}


def with_plain_peers(results: Results, case: Case) -> dict[str, Curve]:
    """What a peer does on plain buffers it can do on any."""
    return {**results[case._replace(buffers="plain")], **results[case]}


def against_peers(ranks: int, results: Results) -> Iterator[Target]:
    for case in results:
        peers = with_plain_peers(results, case)
        print_curves(f"{ranks} ranks, {case}", peers)
        ours = peers.pop("Peerloom")
        what = f"{ranks} ranks, {case}"
        if case.collective == "all_reduce" and (ratios := speed_ups(ours, list(peers.values()))):
            yield no_slower(f"{what}, against the fastest peer", ratios)
            yield at_least(f"{what}, against the fastest peer", ratios, 1.3)
        if default := peers.get("NCCL, plain"):
            yield at_least(f"{what}, against default NCCL", speed_ups(ours, [default]), 2)


def against_floors(ranks: int, results: Results, floors: Contender) -> Iterator[Target]:
    copy_gbs = statistics.median(report["copy_gbs"] for report in floors.reports)
    (packet_us,) = floors.times_us()
    print(f"\n{ranks} ranks: a hand-written kernel, {packet_us:.2f} us at 1 KiB; a copy, {copy_gbs:.0f} GB/s")
    for case, curves in results.items():
        ours = curves["Peerloom"]
        growth = ours[256 << 20] / ours[16 << 20] / 16
        yield Target(
            f"{ranks} ranks, {case}, time per byte at 256 MiB over 16 MiB",
            f"{growth:.2f}x",
            "<= 1.10x",
            growth <= 1.1,
        )
        if case.buffers == "plain":
            continue
        # Each rank's input is read once and its output written once, all through the one GPU's memory.
        passes = 2 * ranks if case.collective == "all_reduce" else ranks + 1
        share = min(passes * size / copy_gbs / 1e3 / ours[size] for size in SIZES[-2:])
        yield Target(
            f"{ranks} ranks, {case}, share of the floor from 64 MiB", f"{share:.1%}", ">= 90%", share >= 0.9
        )


def host_cost(launches: int) -> Iterator[Target]:
    costs = Contender("cuda_host_cost", [program(BUILT / "cuda_host_cost")])
    take_turns([costs], launches)
    for buffers in ("plain", "symmetric"):
        more = statistics.median(report[f"{buffers}_us"] - report["bare_us"] for report in costs.reports)
        yield Target(
            f"A warm call, {buffers}, host time over a bare launch's", f"{more:.2f} us", "<= 1 us", more <= 1
        )


def save(path: Path, by_ranks: dict[int, Results]) -> None:
    charts = {
        f"{ranks} ranks, {case}": with_plain_peers(results, case)
        for ranks, results in by_ranks.items()
        for case in results
    }
    path.write_text(json.dumps(charts))


def main(words: Sequence[str]) -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--nccl", type=Path, metavar="LIBRARY", help="libnccl.so.2, of 2.30 or later")
    parser.add_argument("--mscclpp", type=Path, metavar="LIBRARY", help="libmscclpp_nccl.so")
    parser.add_argument("--ranks", type=int, nargs="+", choices=(2, 4, 8), default=(2, 4, 8))
    parser.add_argument("--save", type=Path, metavar="FILE", help="the curves, for plot.py")
    arguments = parser.parse_args(words)
    floors_program = program(BUILT / "cuda_floors", "cmake --build build --target cuda_floors")
    # With several GPUs in sight, Peerloom would spread its ranks over them.
    os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    print("All ranks share one GPU: no data crosses NVLink, and no multicast is used.", flush=True)

    by_ranks = {ranks: time_peerloom(arguments, ranks) for ranks in arguments.ranks}
    targets = list(host_cost(arguments.launches))
    for ranks, results in by_ranks.items():
        floors = Contender("cuda_floors", [floors_program, str(ranks)])
        take_turns([floors], arguments.launches)
        targets += against_floors(ranks, results, floors)
    with mps() as server:
        for ranks, results in by_ranks.items():
            time_peers(arguments, ranks, server, results)
            targets += against_peers(ranks, results)
    if arguments.save:
        save(arguments.save, by_ranks)
    return conclude(targets)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
