#!/usr/bin/env python3
"""One rank of a peer's run on a GPU: a library with NCCL's ABI, or PyTorch's symmetric memory.

Each case is COLLECTIVE:TYPE:BUFFERS:BYTES. Rank 0 prints a row for each, as `peerloom bench --json` does.
With :MxNxK after it, the collective feeds or follows that product by cuBLAS. Its time is then the lesser of
the two in turn and the sum of each alone, since a waiting rank takes multiprocessors from the others.
"""

import argparse
import ctypes
import json
import os
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
import torch.distributed as dist
from torch.distributed import _symmetric_memory as symmetric

Call = Callable[[], object]
TYPES = {"float32": (torch.float32, 7), "bfloat16": (torch.bfloat16, 9)}
"""PyTorch's name for a type, and NCCL's number."""


@dataclass
class Case:
    collective: str
    type: str
    buffers: str
    bytes: int
    shape: list[int]

    @classmethod
    def parse(cls, text: str) -> "Case":
        collective, type_name, buffers, size, *shape = text.split(":")
        sides = [int(side) for words in shape for side in words.split("x")]
        return cls(collective, type_name, buffers, int(size), sides)

    def views(self, memory: tuple[torch.Tensor, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        """The input and the output, of which the longer has the case's size."""
        block = self.bytes // dist.get_world_size()
        given = block if self.collective == "all_gather" else self.bytes
        taken = block if self.collective == "reduce_scatter" else self.bytes
        return memory[0][:given].view(TYPES[self.type][0]), memory[1][:taken].view(TYPES[self.type][0])


class Id(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_byte * 128),)


class Nccl:
    def __init__(self, path: str, most_bytes: int) -> None:
        # PyTorch has an NCCL of its own, whose symbols must not stand in for this one's.
        self.library = ctypes.CDLL(path, mode=os.RTLD_DEEPBIND)
        self.most_bytes = most_bytes
        self.memory: dict[str, tuple[torch.Tensor, torch.Tensor]] = {}
        own = Id()
        if dist.get_rank() == 0:
            self.call("GetUniqueId", ctypes.byref(own))
        ids = [bytes(own)]
        dist.broadcast_object_list(ids)
        self.group = ctypes.c_void_p()
        shared = Id.from_buffer_copy(ids[0])
        self.call("CommInitRank", ctypes.byref(self.group), dist.get_world_size(), shared, dist.get_rank())

    def call(self, name: str, *arguments: object) -> None:
        if status := getattr(self.library, f"nccl{name}")(*arguments):
            raise RuntimeError(f"nccl{name} returned {status}")

    def allocate(self, buffers: str) -> torch.Tensor:
        if buffers == "plain":
            return torch.empty(self.most_bytes, dtype=torch.uint8, device="cuda")
        start, window, size = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_size_t(self.most_bytes)
        self.call("MemAlloc", ctypes.byref(start), size)
        self.call("CommWindowRegister", self.group, start, size, ctypes.byref(window), 1)
        interface = {
            "shape": (self.most_bytes,),
            "typestr": "|u1",
            "data": (start.value, False),
            "version": 3,
        }
        return torch.as_tensor(type("Window", (), {"__cuda_array_interface__": interface})(), device="cuda")

    def ways(self, case: Case) -> Iterator[tuple[torch.Tensor, torch.Tensor, Call]]:
        if case.buffers not in self.memory:
            self.memory[case.buffers] = self.allocate(case.buffers), self.allocate(case.buffers)
        given, taken = case.views(self.memory[case.buffers])
        arguments = [
            ctypes.c_void_p(given.data_ptr()),
            ctypes.c_void_p(taken.data_ptr()),
            ctypes.c_size_t(min(given.numel(), taken.numel())),
            TYPES[case.type][1],
            *([] if case.collective == "all_gather" else [0]),
            self.group,
            ctypes.c_void_p(torch.cuda.current_stream().cuda_stream),
        ]
        name = case.collective.title().replace("_", "")
        yield given, taken, lambda: self.call(name, *arguments)


class TorchSymmetricMemory:
    def __init__(self, most_bytes: int) -> None:
        self.group = dist.distributed_c10d._get_default_group().group_name
        given = symmetric.empty(most_bytes, dtype=torch.uint8, device=torch.device("cuda"))
        symmetric.rendezvous(given, self.group)
        self.memory = given, torch.empty_like(given)

    def ways(self, case: Case) -> Iterator[tuple[torch.Tensor, torch.Tensor, Call]]:
        given, taken = case.views(self.memory)
        calls = torch.ops.symm_mem
        yield given, taken, lambda: calls.one_shot_all_reduce_out(given, "sum", self.group, taken)
        # Its blocks wait for each other, and each takes a multiprocessor: one per 16 KiB, up to 24 a rank.
        blocks = min(case.bytes >> 14, 24 * dist.get_world_size())
        if blocks <= torch.cuda.get_device_properties().multi_processor_count:
            yield given, taken, lambda: calls.two_shot_all_reduce_out(given, "sum", self.group, taken)


def count_wrong(case: Case, given: torch.Tensor, taken: torch.Tensor, run: Call, salt: int) -> int:
    """Runs on new data, of whole numbers so small that bfloat16 sums them exactly in any order."""
    rank, ranks = dist.get_rank(), dist.get_world_size()
    pattern = (torch.arange(given.numel(), dtype=torch.int32, device="cuda") + salt) % 13
    given.copy_(pattern + rank)
    taken.fill_(-1)
    torch.cuda.synchronize()
    dist.barrier()
    run()
    torch.cuda.synchronize()
    dist.barrier()
    if case.collective == "all_gather":
        expected = torch.cat([pattern + peer for peer in range(ranks)])
    else:
        sums = pattern * ranks + sum(range(ranks))
        expected = sums.chunk(ranks)[rank] if case.collective == "reduce_scatter" else sums
    return int((taken != expected).sum())


def captured(call: Call, calls: int) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin(capture_error_mode="relaxed")
    for _ in range(calls):
        call()
    graph.capture_end()
    return graph


def time_us(call: Call, calls: int) -> float:
    """The slowest rank's time for a call in the median replay of a graph."""
    graph = captured(call, calls)
    # The first replay only lines the ranks up.
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(6)]
    dist.barrier()
    for mark in marks:
        graph.replay()
        mark.record()
    torch.cuda.synchronize()
    times = torch.tensor([a.elapsed_time(b) for a, b in zip(marks, marks[1:], strict=False)])
    dist.all_reduce(times, dist.ReduceOp.MAX)
    return float(statistics.median(times.tolist())) * 1e3 / calls


def time_with_product(
    case: Case, given: torch.Tensor, taken: torch.Tensor, call: Call, alone_us: float
) -> float:
    m, n, k = case.shape
    gathers = case.collective == "all_gather"
    given.uniform_(-1, 1)
    a = (taken.view(m, k) if gathers else given.new_empty(m, k)).uniform_(-1, 1)
    weights = given.new_empty(n, k).uniform_(-(k**-0.5), k**-0.5)
    d = given.new_empty(m, n) if gathers else given.view(m, n)

    def multiply() -> None:
        torch.mm(a, weights.T, out=d)

    multiply()
    calls = max(2, min(100, int(20_000 / time_us(multiply, 2))))
    first, second = (call, multiply) if gathers else (multiply, call)
    return min(time_us(multiply, calls) + alone_us, time_us(lambda: (first(), second()), calls))


def measure(case: Case, given: torch.Tensor, taken: torch.Tensor, call: Call) -> tuple[float, int]:
    """Its time, and the most wrong elements on any rank."""
    wrong = count_wrong(case, given, taken, call, 0)
    # PyTorch's two-shot sums into its input, so only a graph of one call has a known result.
    most_wrong = torch.tensor(wrong + count_wrong(case, given, taken, captured(call, 1).replay, 5))
    dist.all_reduce(most_wrong, dist.ReduceOp.MAX)
    alone = time_us(call, max(8, min(100, (2 << 30) // case.bytes)))
    return time_with_product(case, given, taken, call, alone) if case.shape else alone, int(most_wrong)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", help="without it, PyTorch's symmetric memory")
    parser.add_argument("cases", type=Case.parse, nargs="+")
    arguments = parser.parse_args()
    dist.init_process_group("gloo")
    torch.cuda.set_stream(torch.cuda.Stream())
    most_bytes = max(case.bytes for case in arguments.cases)
    peer = Nccl(arguments.library, most_bytes) if arguments.library else TorchSymmetricMemory(most_bytes)
    rows = []
    for case in arguments.cases:
        times, wrongs = zip(*(measure(case, *way) for way in peer.ways(case)), strict=True)
        rows.append({"bytes": case.bytes, "time_us": min(times), "wrong": max(wrongs)})
    if dist.get_rank() == 0:
        print(json.dumps({"rows": rows}), flush=True)
    dist.barrier()
    os._exit(0)  # Some peers wait at exit for graphs that Python has yet to destroy.


if __name__ == "__main__":
    main()
