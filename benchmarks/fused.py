#!/usr/bin/env python3
"""Fused calls in bfloat16, with 4 ranks on one GPU, at the shapes that Llama-3-70B's layers then have.

The peers are those of cuda_collectives.py, each after or before cuBLAS. Exits with 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

from comparison import Contender, Target, at_least, conclude, make_parser, program, take_turns
from cuda_collectives import mps, peer_launch, peer_runs
from gemm import LAYERS, Shape, time_replays

RANKS = 4
ROWS = (16, 512, 4096)
BY_COLUMNS = [(m, n // RANKS, k) for m in ROWS for n, k in LAYERS[0::2]]
BY_DEPTH = [(m, n, k // RANKS) for m in ROWS for n, k in LAYERS[1::2]]
PRODUCTS = {
    "all_gather": ("all_gather_matmul", BY_COLUMNS),
    "reduce_scatter": ("matmul_reduce_scatter", BY_DEPTH),
    "all_reduce": ("matmul_all_reduce", BY_DEPTH),
}
NORMS = [(1 << power, 8192) for power in range(7)]


def word_for(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def bytes_of(collective: str, shape: Shape) -> int:
    m, n, k = shape
    return 2 * m * (k if collective == "all_gather" else n)


def ours(arguments: argparse.Namespace, name: str, *options: str) -> list[dict[str, float]]:
    """For each shape, the row of the launch with the median time."""
    command = [
        program(arguments.peerloom),
        "bench",
        name,
        "-n",
        str(RANKS),
        "--backend",
        "cuda",
        "-d",
        "bfloat16",
    ]
    own = Contender("Peerloom", [*command, "--json", *options])
    take_turns([own], arguments.launches)
    by_shape = zip(*(report["rows"] for report in own.reports), strict=True)
    return [sorted(rows, key=lambda row: row["time_us"])[len(rows) // 2] for rows in by_shape]


def time_peers(arguments: argparse.Namespace) -> dict[tuple[str, Shape], tuple[float, str]]:
    """The fastest for each collective and shape, and its name."""
    best: dict[tuple[str, Shape], tuple[float, str]] = {}
    with mps() as server:
        for name, options, cases, _ in peer_runs(arguments, RANKS):
            kinds = sorted({(case.collective, case.buffers) for case in cases})
            runs = [(*kind, shape) for kind in kinds for shape in PRODUCTS[kind[0]][1]]
            words = [
                f"{collective}:bfloat16:{buffers}:{bytes_of(collective, shape)}:{word_for(shape)}"
                for collective, buffers, shape in runs
            ]
            peer = peer_launch(arguments.peerloom, name, RANKS, server, [*options, *words])
            take_turns([peer], arguments.launches)
            for (collective, _, shape), taken in zip(runs, peer.times_us(), strict=True):
                best[collective, shape] = min(best.get((collective, shape), (taken, name)), (taken, name))
    return best


def time_add_and_norm(rows: int, width: int) -> float:
    import torch

    sums, residual, weight = (
        torch.randn(n, width, dtype=torch.bfloat16, device="cuda") for n in (rows, rows, 1)
    )
    return time_replays(lambda: torch.rms_norm(residual.add_(sums), (width,), weight[0], 1e-6))


def norms(arguments: argparse.Namespace) -> Iterator[Target]:
    rows = ours(arguments, "all_reduce_rms_norm", "--shape", *map(word_for, NORMS))
    print("\nall_reduce_rms_norm; microseconds. Three steps are our all-reduce, and PyTorch's add and norm.")
    print(f"{'Rows':>6}{'Fused':>10}{'3 steps':>10}{'Our 2':>10}")
    leads = []
    for shape, row in zip(NORMS, rows, strict=True):
        steps = row["collective_us"] + time_add_and_norm(*shape)
        leads.append(steps / row["time_us"])
        print(f"{shape[0]:6}{row['time_us']:10.2f}{steps:10.2f}{row['separate_us']:10.2f}", flush=True)
    least = min(leads)
    yield Target(
        "all_reduce_rms_norm, least lead over three steps", f"{least:.2f}x", ">= 1.40x", least >= 1.4
    )


def products(arguments: argparse.Namespace) -> Iterator[Target]:
    own = {
        collective: ours(arguments, name, "--transposed", "--shape", *map(word_for, shapes))
        for collective, (name, shapes) in PRODUCTS.items()
    }
    peers = time_peers(arguments)
    for collective, (name, shapes) in PRODUCTS.items():
        print(f"\n{name}; microseconds")
        print(f"{'M, N, K':>20}{'Fused':>10}{'Product':>10}{'Collective':>11}{'Peer':>10}")
        leads = []
        for shape, row in zip(shapes, own[collective], strict=True):
            fused, product, alone = row["time_us"], row["compute_us"], row["collective_us"]
            peer, who = peers.get((collective, shape), (0, "none"))
            print(f"{shape!s:>20}{fused:10.1f}{product:10.1f}{alone:11.1f}{peer:10.1f}  {who}")
            leads += [peer / fused] if peer else []
            if shape[0] == ROWS[-1]:
                share = (fused - product) / alone
                what = f"{name} {word_for(shape)}, collectives beyond the product"
                yield Target(what, f"{share:.2f}", "<= 0.50", share <= 0.5)
        what = f"{name}, over cuBLAS and the fastest peer"
        yield (
            at_least(what, leads, 1)
            if len(leads) == len(shapes)
            else Target(what, "no peer", ">= 1.00x", False)
        )


def main() -> int:
    parser = make_parser(__doc__)
    parser.add_argument("--nccl", type=Path, help="libnccl.so.2, of a release that lets ranks share a GPU")
    parser.add_argument("--mscclpp", type=Path, help="libmscclpp_nccl.so")
    arguments = parser.parse_args()
    return conclude([*norms(arguments), *products(arguments)])


if __name__ == "__main__":
    sys.exit(main())
