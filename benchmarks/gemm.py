#!/usr/bin/env python3
"""Matrix products on one device. Run it with build/venv/bin/python. Exits with 1 if a target is missed.

sycl  float32 on the CPU, beside a kernel with one element for each work-item, and the system's BLAS
cuda  bfloat16, beside cuBLAS as PyTorch calls it
"""

import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from comparison import Contender, Target, at_least, conclude, fail, make_parser, program

Shape = tuple[int, int, int]
SQUARES = [(side, side, side) for side in (4096, 8192)]
LAYERS = [(10240, 8192), (8192, 8192), (57344, 8192), (8192, 28672)]
"""N and K of Llama-3-70B: queries, keys and values; attention's output; gate and up; down."""
LLAMA = [(m, n, k) for m in (16, 512, 4096) for n, k in LAYERS]

NAIVE = """
#include "peerloom/device/kernel.hpp"
using namespace peerloom::device;

PEERLOOM_ENTRY void naive(const float* a, const float* b, float* d, long side) {
  const long column = block_index(0) * long{thread_count(0)} + thread_index(0);
  const long row = block_index(1) * long{thread_count(1)} + thread_index(1);
  float sum = 0;
  for (long k = 0; k < side; ++k) sum += a[row * side + k] * b[k * side + column];
  d[row * side + column] = sum;
}
"""


def ours(peerloom: str, shapes: Sequence[Shape], *options: str) -> Contender:
    words = ["x".join(map(str, shape)) for shape in shapes]
    return Contender("Peerloom", [peerloom, "bench", "gemm", "--json", *options, "--shape", *words])


def median_us(run: Callable[[], object], turns: int) -> float:
    """The first turn is not counted."""
    times = []
    for _ in range(turns + 1):
        start = time.perf_counter()
        run()
        times.append((time.perf_counter() - start) * 1e6)
    return statistics.median(times[1:])


def time_naive(side: int) -> float:
    import peerloom as pl

    device = pl.Device("sycl")
    kernel = pl.Bundle.build(pl.Source(NAIVE), [device]).kernel("naive")
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, side, side)).astype("float32")
    d = np.empty_like(a)
    arguments = (a, b, d, np.int64(side))
    taken = median_us(lambda: kernel.launch(device, (side // 16, side // 16), (16, 16), arguments), 3)
    if not np.allclose(d, a @ b, atol=1e-3):
        fail("the naive kernel gave wrong results")
    return taken


def on_sycl(peerloom: str, launches: int) -> Iterator[Target]:
    side = 1024
    tiled, blas = (ours(peerloom, [(side, side, side)], "--backend", name) for name in ("sycl", "cpu"))
    naive = []
    for _ in range(launches):
        naive.append(time_naive(side))
        for contender in (tiled, blas):
            contender.reports.append(contender.launch())
    times = {"Naive": statistics.median(naive), "Tiled": tiled.times_us()[0], "BLAS": blas.times_us()[0]}
    for name, taken in times.items():
        print(f"{name:<6}{taken / 1e3:9.1f} ms{2e-3 * side**3 / taken:8.1f} GFLOP/s")
    lead = times["Naive"] / times["Tiled"]
    yield Target("float32, 1024^3, lead over the naive kernel", f"{lead:.1f}x", ">= 5x", lead >= 5)


def time_replays(call: Callable[[], object]) -> float:
    """A call of PyTorch's, timed as `peerloom bench gemm` times."""
    import torch

    def finish(_: object) -> None:
        torch.cuda.synchronize()

    calls = max(2, min(200, int(20_000 / median_us(lambda: finish(call()), 1))))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(calls):
            call()
    replay: Callable[[], object] = graph.replay
    return median_us(lambda: finish(replay()), 7) / calls


def time_cublas(m: int, n: int, k: int) -> float:
    """On data like that of `peerloom bench gemm`."""
    import torch

    a = torch.empty(m, k, dtype=torch.bfloat16, device="cuda").uniform_(-1, 1)
    weights = torch.empty(n, k, dtype=torch.bfloat16, device="cuda").uniform_(-(k**-0.5), k**-0.5)
    d = a @ weights.T
    return time_replays(lambda: torch.mm(a, weights.T, out=d))


def on_cuda(peerloom: str, launches: int) -> Iterator[Target]:
    shapes = [*SQUARES, *LLAMA]
    own = ours(peerloom, shapes, "--backend", "cuda", "-d", "bfloat16", "--transposed")
    peers = []
    for _ in range(launches):
        own.reports.append(own.launch())
        peers.append([time_cublas(*shape) for shape in shapes])
    shares = {}
    print(f"On {own.reports[0]['device']}; microseconds\n{'M, N, K':>22}{'Peerloom':>10}{'cuBLAS':>10}")
    for shape, mine, theirs in zip(shapes, own.times_us(), zip(*peers, strict=True), strict=True):
        shares[shape] = statistics.median(theirs) / mine
        print(f"{shape!s:>22}{mine:10.1f}{statistics.median(theirs):10.1f}")
    for shape in SQUARES:
        yield Target(
            f"{shape[0]}^3, against cuBLAS", f"{shares[shape]:.2f}x", ">= 0.90x", shares[shape] >= 0.9
        )
    yield at_least("Llama-3-70B's layers, against cuBLAS", [shares[shape] for shape in LLAMA], 0.85)


def main() -> int:
    choices = {"sycl": on_sycl, "cuda": on_cuda}
    parser = make_parser(__doc__)
    parser.add_argument("backend", choices=choices)
    arguments = parser.parse_args()
    return conclude(list(choices[arguments.backend](program(arguments.peerloom), arguments.launches)))


if __name__ == "__main__":
    sys.exit(main())
