"""Collectives across hosts, run and checked by `peerloom bench`."""

import json
import os
import signal
import subprocess
import time
import unittest
from collections.abc import Sequence
from pathlib import Path

from jobs import CLI, LAYOUTS, HostsCase, needs_namespaces

ROOTED = ("broadcast", "reduce", "gather", "scatter")
COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", *ROOTED)


def has_sycl() -> bool:
    command = [CLI, "info"]
    lines = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout.splitlines()
    return any(line.split()[:1] == ["sycl"] and "unavailable" not in line for line in lines)


def shared_files(pid: int) -> set[str]:
    """The inodes of the shared memory that a process has mapped."""
    rows = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    return {row[4] for row in rows if row[1].endswith("s")}


class Collectives(HostsCase):
    def bench(self, layout: Sequence[int], words: str) -> None:
        with self.subTest(layout=layout, words=words):
            job = self.launch(layout, CLI, "bench", *words.split(), "--json")
            self.assert_succeeds(job)
            report = json.JSONDecoder().raw_decode(job.text, job.text.index("{"))[0]
            self.assertEqual(report["ranks"], sum(layout))
            self.assertEqual({row["wrong"] for row in report["rows"]}, {0})

    def test_every_collective_on_every_layout(self) -> None:
        for row, layout in enumerate(LAYOUTS):
            for column, collective in enumerate(COLLECTIVES):
                buffers = ("plain", "symmetric")[(row + column) % 2]
                self.bench(layout, f"{collective} --backend cpu --buffers {buffers} -b 256 -e 1M -f 4096")

    def test_a_rank_on_each_of_two_hosts(self) -> None:
        self.bench((1, 1), "all_reduce --backend cpu -b 16 -e 16M -f 1024")

    @unittest.skipUnless(has_sycl(), "there is no SYCL device")
    def test_on_sycl(self) -> None:
        for layout, collective in zip(LAYOUTS, COLLECTIVES, strict=False):
            self.bench(layout, f"{collective} --backend sycl -b 4k -e 4k")


class AmidCollectives(HostsCase):
    def setUp(self) -> None:
        # Far more sizes than any test waits for.
        bench = [CLI, "bench", "all_reduce", "--backend", "cpu", "-b", "1M", "-e", "1G", "-f", "2"]
        self.running = self.launch((2, 2), "sh", "-c", 'echo pid $RANK $$; exec "$@"', "sh", *bench)
        rows = [line.split() for _, line in self.running.await_lines("pid", 4)]
        self.pids = {int(rank): int(pid) for _, rank, pid in rows}
        self.running.await_lines(" ", 1)  # The first row of the table.

    def test_ranks_share_memory_only_within_their_host(self) -> None:
        files = [shared_files(self.pids[rank]) - shared_files(os.getpid()) for rank in range(4)]
        self.assertTrue(files[0] & files[1] and files[2] & files[3])
        self.assertEqual((files[0] | files[1]) & (files[2] | files[3]), set())

    def test_a_killed_rank_is_named_within_a_second(self) -> None:
        os.kill(self.pids[3], signal.SIGKILL)
        killed = time.monotonic()
        for when, _ in self.running.await_lines("peerloom: rank 3 died", 3):
            self.assertLess(when - killed, 1)

    @needs_namespaces
    def test_a_cut_link_ends_the_job_in_time(self) -> None:
        self.cluster.cut(1)
        self.addCleanup(self.cluster.mend, 1)
        cut = time.monotonic()
        self.assertEqual(self.running.wait(), [1, 1])
        self.assertLess(time.monotonic() - cut, 30)
        self.assertEqual(self.running.text.count("lost its link to rank"), 4, self.running.text)
