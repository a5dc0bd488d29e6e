"""Collectives across hosts, run and checked by `peerloom bench`."""

import json
import os
import signal
import subprocess
import sys
import time
import unittest
from collections.abc import Sequence
from pathlib import Path

from cluster import Cluster
from jobs import CLI, LAYOUTS, HostsCase, Job, listening, needs_namespaces

ROOTED = ("broadcast", "reduce", "gather", "scatter")
COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all", *ROOTED)
STRANGER = str(Path(__file__).with_name("stranger.py"))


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


def start_all_reduces(case: HostsCase, layout: Sequence[int], sizes: str) -> tuple[Job, dict[int, int]]:
    """Returns the job and each rank's pid, once the first size is done."""
    bench = [CLI, "bench", "all_reduce", "--backend", "cpu", *sizes.split()]
    job = case.launch(layout, "sh", "-c", 'echo pid $RANK $$; exec "$@"', "sh", *bench)
    rows = [line.split() for _, line in job.await_lines("pid", sum(layout))]
    job.await_lines(" ", 1)  # The first row of the table.
    return job, {int(rank): int(pid) for _, rank, pid in rows}


class WrongInterface(HostsCase):
    @needs_namespaces
    def test_start_up_ends_by_the_timeout_and_says_what_to_set(self) -> None:
        bench = [CLI, "bench", "all_reduce", "--backend", "cpu", "-b", "16", "-e", "16"]
        for packets_vanish, phrase in ((False, "cannot be made"), (True, "timed out")):
            with self.subTest(phrase), Cluster(2) as cluster:
                for number, host in enumerate(cluster.hosts):
                    host.ip("link add name loose up type veth peer name end", "link set end up")
                    host.ip(f"address add 10.80.0.{number + 1}/24 dev loose")
                    if packets_vanish:
                        host.ip(f"neighbour add 10.80.0.{2 - number} lladdr 02:00:00:00:00:09 dev loose")
                timeout = "4" if packets_vanish else "60"
                job = self.job(PEERLOOM_SECRET="s", PEERLOOM_TIMEOUT=timeout, UCX_NET_DEVICES="loose")
                start = time.monotonic()
                for launcher in cluster.launchers(CLI, (1, 1)):
                    job.start(*launcher, *bench)
                self.assertEqual(job.wait(), [1, 1])
                self.assertLess(time.monotonic() - start, 30)
                self.assertRegex(job.text, f"{phrase}.*set UCX_NET_DEVICES")


class Strangers(HostsCase):
    @needs_namespaces
    def test_junk_and_silence_on_the_ports_of_ucx_neither_end_nor_stall_the_job(self) -> None:
        job, pids = start_all_reduces(self, (1, 1), "-b 16 -e 4M -f 4")
        # So that the job cannot end before the strangers have come.
        os.kill(pids[0], signal.SIGSTOP)
        strangers = self.job()
        try:
            for rank, pid in pids.items():
                # The group's own doors are shut by now, so these are UCX's.
                doors = [door for door in listening(pid) if len(door) == len("0100007F:1F90")]
                self.assertNotEqual(doors, [])
                strangers.start(*self.cluster.hosts[rank].enter, sys.executable, STRANGER, *doors)
            strangers.await_lines("connected", 2)
        finally:
            os.kill(pids[0], signal.SIGCONT)
        self.assert_succeeds(job)
        self.assertEqual([process.poll() for process in strangers.processes], [None, None], strangers.text)


class AmidCollectives(HostsCase):
    def setUp(self) -> None:
        # Far more sizes than any test waits for.
        self.running, self.pids = start_all_reduces(self, (2, 2), "-b 1M -e 1G -f 2")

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
