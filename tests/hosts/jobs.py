"""What the tests across hosts share. PEERLOOM_CLI is the path of the binary."""

import contextlib
import json
import os
import queue
import subprocess
import tempfile
import threading
import time
import unittest
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cluster import Cluster, why_no_cluster

CLI = os.environ["PEERLOOM_CLI"]
MEMBER = str(Path(CLI).with_name("hosts_member"))
LAYOUTS = ((2, 2), (4, 4), (3, 1), (1, 1, 1, 1))
LIMIT_S = 120

POSING = bool(os.environ.get("PEERLOOM_TEST_POSING") or why_no_cluster())
needs_namespaces = unittest.skipIf(POSING, why_no_cluster() or "PEERLOOM_TEST_POSING is set")


class Job:
    """Processes whose lines of output are read together, each with the time at which it came."""

    def __init__(self, **variables: str) -> None:
        self.variables = {**os.environ, "PEERLOOM_TIMEOUT": "60", **variables}
        self.processes: list[subprocess.Popen[str]] = []
        self.lines: list[tuple[float, str]] = []
        self._new: queue.Queue[tuple[float, str]] = queue.Queue()
        self._readers: list[threading.Thread] = []

    def start(self, *command: str, **variables: str) -> "Job":
        process = subprocess.Popen(
            command,
            env={**self.variables, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.processes.append(process)
        self._readers.append(threading.Thread(target=self._read, args=(process,), daemon=True))
        self._readers[-1].start()
        return self

    def _read(self, process: subprocess.Popen[str]) -> None:
        with process.stdout:
            for line in process.stdout:
                self._new.put((time.monotonic(), line))

    def await_lines(self, prefix: str, count: int) -> list[tuple[float, str]]:
        deadline = time.monotonic() + LIMIT_S
        while len(found := [entry for entry in self.lines if entry[1].startswith(prefix)]) < count:
            ended = not any(reader.is_alive() for reader in self._readers)
            try:
                self.lines.append(self._new.get(timeout=0.1))
            except queue.Empty:
                if ended or time.monotonic() > deadline:
                    raise AssertionError(f"fewer than {count} lines of {prefix!r} in:\n{self.text}") from None
        return found

    def members(self, count: int) -> list[dict[str, Any]]:
        """What `hosts_member` says once it has joined, by rank."""
        reports = [json.loads(line) for _, line in self.await_lines('{"rank"', count)]
        return sorted(reports, key=lambda report: report["rank"])

    def errors(self, count: int) -> list[str]:
        return [line for _, line in self.await_lines("error: ", count)]

    def wait(self) -> list[int]:
        codes = [process.wait(LIMIT_S) for process in self.processes]
        for reader in self._readers:
            reader.join(LIMIT_S)
        while not self._new.empty():
            self.lines.append(self._new.get())
        return codes

    @property
    def text(self) -> str:
        return "".join(line for _, line in self.lines)

    def end(self) -> None:
        for process in self.processes:
            process.terminate()  # Unlike a kill, this lets any launcher end its ranks.
        for process in self.processes:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(15)
            process.kill()


class HostsCase(unittest.TestCase):
    """Four hosts, which are posed where there can be no namespaces."""

    cluster: Cluster

    @classmethod
    def setUpClass(cls) -> None:
        if not POSING:
            cls.cluster = Cluster(4)
            cls.addClassCleanup(cls.cluster.__exit__)

    def folder(self) -> Path:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        return Path(folder.name)

    def job(self, **variables: str) -> Job:
        job = Job(**variables)
        self.addCleanup(job.end)
        return job

    def launch(self, layout: Sequence[int], *command: str, port: int = 29400, **variables: str) -> Job:
        """Starts `command` under `peerloom run`, host 0 last."""
        if POSING:
            job = self.job(PEERLOOM_POSE_HOSTS=",".join(map(str, layout)), **variables)
            return job.start(CLI, "run", "-n", str(sum(layout)), "--", *command)
        job = self.job(PEERLOOM_SECRET=self.cluster.secret, **variables)
        for launcher in reversed(self.cluster.launchers(CLI, layout, port)):
            job.start(*launcher, *command)
        return job

    def assert_succeeds(self, job: Job) -> None:
        self.assertEqual(set(job.wait()), {0}, job.text)

    def assert_joins(self, job: Job, hosts: Sequence[int]) -> None:
        """`hosts` has the host of each rank."""
        self.assert_succeeds(job)
        for rank, report in enumerate(job.members(len(hosts))):
            self.assertEqual((report["rank"], report["hosts"]), (rank, list(hosts)))
            self.assertEqual(report["mates"], list(range(rank % 2, len(hosts), 2)))
            if not POSING:
                self.assertEqual(report["local_rank"], list(hosts[:rank]).count(hosts[rank]))


def hosts_of(layout: Sequence[int]) -> list[int]:
    return [host for host, ranks in enumerate(layout) for _ in range(ranks)]


def listening(pid: int) -> list[str]:
    """The TCP sockets on which a process listens, and its UDP sockets, as /proc spells their addresses."""
    own = {fd.resolve().name for fd in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [Path(f"/proc/{pid}/net/{name}") for name in ("tcp", "tcp6", "udp", "udp6")]
    rows = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()[1:]]
    return [row[1] for row in rows if row[3] in ("0A", "07") and f"socket:[{row[9]}]" in own]
