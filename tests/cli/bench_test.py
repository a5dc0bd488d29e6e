"""`peerloom bench`. PEERLOOM_CLI is the path of the binary."""

import itertools
import json
import os
import subprocess
import unittest
from typing import Any

CLI = os.environ["PEERLOOM_CLI"]
ROOTED = ("broadcast", "reduce", "gather", "scatter")
COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", *ROOTED)


def call(words: str, *more: str, **variables: str) -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if name != "PEERLOOM_BACKEND"}
    return subprocess.run(
        [CLI, *words.split(), *more], capture_output=True, text=True, timeout=300, env=environment | variables
    )


class BenchTest(unittest.TestCase):
    def report(self, words: str, *more: str) -> Any:
        """The JSON of a run that must succeed."""
        result = call(words, *more, "--json")
        self.assertEqual((result.returncode, result.stderr), (0, ""), words)
        report = json.loads(result.stdout)
        self.assertEqual({row["wrong"] for row in report["rows"]}, {0})
        return report

    def sizes(self, words: str, *more: str) -> list[int]:
        return [row["bytes"] for row in self.report(f"bench {words}", *more)["rows"]]


class Running(BenchTest):
    def test_the_table_has_a_line_for_each_size(self) -> None:
        result = call("bench all_reduce -n 2 -e 4k")
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertEqual(result.stdout.count("2 ranks as processes on cpu"), 1)
        rows = [line.split() for line in result.stdout.splitlines() if not line.startswith("#")]
        expected = [("16", "4", "0"), ("256", "64", "0"), ("4096", "1024", "0")]
        self.assertEqual([(row[0], row[1], row[5]) for row in rows], expected)

    def test_every_collective_in_every_kind_of_buffer(self) -> None:
        for collective, buffers, place in itertools.product(
            COLLECTIVES, ("plain", "symmetric"), ("", "--in-place")
        ):
            report = self.report(f"bench {collective} -n 3 -b 0 -e 5M -f 1024 --buffers {buffers} {place}")
            shown = (report["collective"], report["buffers"], report["in_place"], report["ranks"])
            self.assertEqual(shown, (collective, buffers, bool(place), 3))

    def test_bandwidths_follow_from_size_and_time(self) -> None:
        for collective, factor in zip(COLLECTIVES, (1.5, 0.75, 0.75, 0.75, 1, 1, 0.75, 0.75), strict=True):
            (row,) = self.report(f"bench {collective} -n 4 -b 4k -e 4k")["rows"]
            self.assertAlmostEqual(row["algbw_gbs"], 4096 / row["time_us"] / 1e3)
            self.assertAlmostEqual(row["busbw_gbs"], row["algbw_gbs"] * factor)

    def test_any_rank_may_be_the_root(self) -> None:
        for collective, place in itertools.product(ROOTED, ("", "--in-place")):
            self.assertEqual(self.report(f"bench {collective} -n 3 -e 64k --root 2 {place}")["root"], 2)
        self.assertEqual(self.report("bench gather -e 16")["root"], 0)
        self.assertIsNone(self.report("bench all_gather -e 16")["root"])

    def test_pre_multiplied_sums(self) -> None:
        for words in ("all_reduce -d e4m3", "reduce -d i32", "reduce_scatter -d bf16 --algorithm ring"):
            report = self.report(f"bench {words} -n 3 -e 64k -o premul_sum")
            self.assertEqual((report["op"], report["pre_multiplied"]), ("sum", True))

    def test_ranks_are_threads_on_request(self) -> None:
        self.assertEqual(self.report("bench all_reduce -n 2 -e 16 --ranks-as threads")["ranks_as"], "threads")

    def test_sycl_runs_processes_or_says_why_it_cannot(self) -> None:
        words = "bench all_reduce -n 2 --backend sycl -b 1k -e 1M -f 1024"
        if "sycl  unavailable" in call("info").stdout:
            result = call(words)
            self.assertEqual(result.returncode, 1)
            self.assertRegex(result.stderr, "SYCL|DPC")
        else:
            report = self.report(words)
            self.assertEqual((report["backend"], report["ranks_as"]), ("sycl", "processes"))

    def test_without_a_count_it_joins_the_job(self) -> None:
        self.assertEqual(self.report("run -n 3 --", CLI, "bench", "all_reduce", "-e", "16")["ranks"], 3)
        self.assertEqual(self.report("bench all_reduce -e 16")["ranks"], 1)

    def test_launched_ranks_get_every_option(self) -> None:
        report = self.report(
            "bench all_reduce -n 2 -b 6 -e 60 -f 3 -d bf16 -o avg --algorithm Two-Shot-Direct"
        )
        self.assertEqual(
            (report["type"], report["op"], report["buffers"]), ("bfloat16", "average", "symmetric")
        )
        rows = [(row["bytes"], row["algorithm"]) for row in report["rows"]]
        self.assertEqual(rows, [(size, "two_shot_direct") for size in (6, 18, 54)])

    def test_a_size_beyond_memory_fails_cleanly(self) -> None:
        result = call("bench all_reduce -n 2 --ranks-as threads -b 100T")
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertRegex(result.stderr, r"needs 200 TiB of memory")

    def test_an_unavailable_backend_is_reported_once(self) -> None:
        for kind in ("threads", "processes"):
            result = call(f"bench all_reduce -n 4 --backend cuda --ranks-as {kind}", CUDA_VISIBLE_DEVICES="")
            self.assertEqual((result.returncode, len(result.stderr.splitlines())), (1, 1), result.stderr)

    def test_on_a_gpu(self) -> None:
        if "cuda  device 0" not in call("info").stdout:
            self.skipTest("there is no CUDA device")
        for collective, options in itertools.product(COLLECTIVES, ("", "--in-place --buffers symmetric")):
            report = self.report(f"bench {collective} -n 3 --backend cuda -b 1k -e 16M -f 128 {options}")
            self.assertEqual((report["backend"], report["ranks_as"]), ("cuda", "threads"))
        self.report("bench reduce -n 3 --backend cuda -b 1k -e 16M -f 128 --root 1 -d e4m3 -o premul_sum")
        self.report("bench all_reduce -n 2 --backend cuda --ranks-as processes -b 1k -e 1k")


class Spelling(BenchTest):
    def test_sizes(self) -> None:
        for text in ("4096", "4k", "4K", "4KB", "4KiB", "4 kib", "4Ki", "4096B", " 4.0k ", "0.00390625M"):
            self.assertEqual(self.sizes("all_reduce", "-b", text, "-e", text), [4096], text)
        self.assertEqual(self.sizes("all_reduce -b 1.5M -e 1.5M"), [3 << 19])

    def test_sizes_are_rounded_down_to_whole_elements_per_rank(self) -> None:
        self.assertEqual(self.sizes("all_reduce -n 3 -b 7 -e 30 -f 4"), [4, 28])
        self.assertEqual(self.sizes("all_gather -n 3 -b 7 -e 30 -f 4"), [0, 24])
        self.assertEqual(self.sizes("all_to_all -n 3 -b 7 -e 30 -f 4"), [0, 24])
        self.assertEqual(self.sizes("broadcast -n 3 -b 7 -e 30 -f 4"), [4, 28])

    def test_the_range_has_defaults_that_give_way(self) -> None:
        self.assertEqual(self.sizes("all_reduce"), [16 << shift for shift in range(0, 21, 4)])
        self.assertEqual(self.sizes("all_reduce -e 8"), [8])
        self.assertEqual(self.sizes("all_reduce -b 17M"), [17 << 20])
        self.assertEqual(self.sizes("all_reduce -b 0 -e 0"), [0])
        self.assertEqual(self.sizes("all_reduce -e 1k -f 18446744073709551615"), [16])

    def test_names(self) -> None:
        for words, meant in {
            "allreduce -d fp16 -o prod": ("all_reduce", "float16", "product"),
            "all-reduce -d float -o MAX --backend CPU": ("all_reduce", "float32", "max"),
            "ReduceScatter -d double -o mean": ("reduce_scatter", "float64", "average"),
            "allgather -d UInt8": ("all_gather", "uint8", None),
            "alltoall -d fp8 -o mulsum": ("all_to_all", "float8_e4m3", None),
            "Reduce -d f8e5m2 -o min": ("reduce", "float8_e5m2", "min"),
        }.items():
            report = self.report(f"bench {words} -e 16")
            self.assertEqual((report["collective"], report["type"], report["op"]), meant)


class BadCalls(unittest.TestCase):
    def refused(self, words: str, advice: str, **variables: str) -> None:
        result = call(f"bench {words}", **variables)
        self.assertEqual((result.returncode, result.stdout), (2, ""), words)
        self.assertEqual(len(result.stderr.splitlines()), 1, result.stderr)
        self.assertIn(advice, result.stderr)

    def test_each_gets_one_line_that_says_what_would_be_right(self) -> None:
        self.refused("-n 4", "all_reduce, all_gather, reduce_scatter")
        self.refused("gossip -n 4", "all_reduce, all_gather, reduce_scatter")
        self.refused("all_to_all -n 4 --algorithm direct --in-place", "cannot run with --in-place")
        self.refused("scatter -n 4 --root 4", "from 0 to 3")
        self.refused("scatter --root -1", "from 0 to 0")
        self.refused("all_reduce --ranks-as threads", "needs -n")
        self.refused("all_reduce -n 4", "PEERLOOM_TIMEOUT", PEERLOOM_TIMEOUT="soon")
        for options, advice in {
            "-n 0": "from 1 to 64",
            "-n 65": "from 1 to 64",
            "-n two": "from 1 to 64",
            "-b 4x": "4096, 4k, 4KiB or 1.5M",
            "-b -4": "4096, 4k, 4KiB or 1.5M",
            "-b 1.5": "4096, 4k, 4KiB or 1.5M",
            "-e nan": "4096, 4k, 4KiB or 1.5M",
            "-e 99999999999999999999999": "up to 1 PiB",
            "-b 2M -e 1M": "must not be above",
            "-f 1": "from 2 up",
            "-d float8": "float64, float32",
            "-o xor": "sum, product",
            "--backend tpu": "cpu, cuda",
            "--buffers pinned": "plain, symmetric",
            "--ranks-as fibers": "processes, threads",
            "--algorithm magic": "one_shot",
            "--algorithm two_shot_direct --buffers plain": "--buffers symmetric",
            "--root 1": "for broadcast, reduce",
            "--in-place --out-of-place": "not both",
            "--fast": "--in-place",
        }.items():
            self.refused(f"all_reduce -n 4 {options}", advice)


if __name__ == "__main__":
    unittest.main()
