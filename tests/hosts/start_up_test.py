"""Every way of starting a job across hosts, and what is said when it cannot start."""

import os
import shutil
import socket
import subprocess
import sys
import time
import unittest
from collections.abc import Sequence
from pathlib import Path

from cluster import Cluster
from jobs import CLI, LAYOUTS, MEMBER, POSING, HostsCase, Job, hosts_of, listening, needs_namespaces

MPIRUN = os.environ.get("PEERLOOM_TEST_MPIRUN") or shutil.which("mpirun.openmpi")
TORCHRUN = shutil.which("torchrun", path=f"{Path(CLI).parents[1]}/venv/bin:{os.environ['PATH']}")


class PeerloomRun(HostsCase):
    def test_every_layout(self) -> None:
        for layout in LAYOUTS:
            with self.subTest(layout):
                self.assert_joins(self.launch(layout, MEMBER, "environment"), hosts_of(layout))

    def test_a_running_job_shows_no_secret_and_has_closed_its_doors(self) -> None:
        done = self.folder() / "done"
        job = self.launch((2, 1), MEMBER, "environment", "idle", str(done), PEERLOOM_LOG="debug")
        secret = job.variables.get("PEERLOOM_SECRET", "none while posing")
        for pid in [report["pid"] for report in job.members(3)] + [process.pid for process in job.processes]:
            self.assertEqual(listening(pid), [])
            self.assertNotIn(secret.encode(), Path(f"/proc/{pid}/cmdline").read_bytes())
        done.touch()
        self.assert_succeeds(job)
        self.assertNotIn(secret, job.text)

    def test_a_job_on_one_host_does_not_listen_even_while_it_starts(self) -> None:
        with socket.create_server(("127.0.0.1", 0)):
            self.assertNotEqual(listening(os.getpid()), [])
        for way in (["environment"], ["store", str(self.folder())]):
            late = self.folder() / "late"
            script = f'echo pid $$; while [ $RANK = 1 -a ! -e {late} ]; do sleep 0.05; done; exec "$@"'
            job = self.job(PEERLOOM_SECRET="unused")
            job.start(CLI, "run", "-n", "2", "--", "sh", "-c", script, "sh", MEMBER, *way)
            pids = [int(line.split()[1]) for _, line in job.await_lines("pid", 2)]
            waiting = [
                pid for pid in pids if b"\0RANK=0\0" in b"\0" + Path(f"/proc/{pid}/environ").read_bytes()
            ]
            time.sleep(0.5)
            self.assertEqual([listening(pid) for pid in (*waiting, job.processes[0].pid)], [[], []])
            late.touch()
            self.assert_joins(job, [0, 0])

    def test_ranks_that_never_arrive_are_listed_on_all_that_came(self) -> None:
        script = 'case $RANK in 1|4) exit 0;; esac; exec "$@"'
        job = self.launch((2, 3), "sh", "-c", script, "sh", MEMBER, "environment", PEERLOOM_TIMEOUT="3")
        for error in job.errors(3):
            self.assertIn("ranks 1 and 4, which did not arrive", error)


class Launchers(HostsCase):
    """The launchers' own meeting, over loopback."""

    def setUp(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]

    def host(self, job: Job, own: int, ranks: int, hosts: int = 2, **variables: str) -> Job:
        place = ["--hosts", str(hosts), "--host-rank", str(own), "--master", f"127.0.0.1:{self.port}"]
        script = "echo rank $RANK $WORLD_SIZE $LOCAL_RANK $LOCAL_WORLD_SIZE $PEERLOOM_STORE"
        return job.start(CLI, "run", *place, "-n", str(ranks), "--", "sh", "-c", script, **variables)

    def stranger(self) -> socket.socket:
        for _ in range(1000):
            try:
                connection = socket.create_connection(("127.0.0.1", self.port))
            except ConnectionRefusedError:
                time.sleep(0.02)
                continue
            self.addCleanup(connection.close)
            return connection
        self.fail("host 0 does not listen")

    def test_strangers_and_a_wrong_secret_do_not_stall_them(self) -> None:
        job = self.host(self.job(PEERLOOM_SECRET="right"), 0, 2)
        for junk in (b"", b"GET / HTTP/1.1\r\n\r\n", b"\0" * 3, b"\xff" * 1000):
            self.stranger().sendall(junk)
        wrong = self.host(self.job(PEERLOOM_SECRET="wrong"), 1, 1)
        self.assertEqual(wrong.wait(), [2])
        self.assertIn("same PEERLOOM_SECRET", wrong.text)
        self.assert_succeeds(self.host(job, 1, 1))
        store = f"127.0.0.1:{self.port}"
        self.assertCountEqual(
            job.text.splitlines(), [f"rank {place} {store}" for place in ("0 3 0 2", "1 3 1 2", "2 3 0 1")]
        )

    def test_missing_hosts_are_listed(self) -> None:
        job = self.job(PEERLOOM_SECRET="s", PEERLOOM_TIMEOUT="2")
        self.host(self.host(job, 0, 1, hosts=4), 2, 1, hosts=4)
        self.assertEqual(job.wait(), [1, 1])
        self.assertEqual(job.text.count("hosts 1 and 3, which did not arrive"), 2, job.text)

    def test_too_many_ranks_in_all(self) -> None:
        job = self.host(self.host(self.job(PEERLOOM_SECRET="s"), 0, 64), 1, 1)
        self.assertEqual(job.wait(), [2, 2])
        self.assertEqual(job.text.count("65 together"), 2, job.text)

    def test_bad_calls(self) -> None:
        environment = {name: value for name, value in os.environ.items() if name != "PEERLOOM_SECRET"}
        for options, phrase in (
            (f"--hosts 2 --host-rank 0 --master 127.0.0.1:{self.port}", "needs PEERLOOM_SECRET"),
            ("--hosts 2 --host-rank 0", "--master is missing"),
            ("--hosts 2 --host-rank 2 --master 127.0.0.1:1", "from 0 to 1, not '2'"),
            ("--hosts 0 --host-rank 0 --master 127.0.0.1:1", "from 1 to 64, not '0'"),
            ("--hosts 2 --host-rank 0 --master 127.0.0.1", "ADDRESS:PORT"),
        ):
            command = [CLI, "run", *options.split(), "-n", "1", "--", "true"]
            result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)
            self.assertEqual(result.returncode, 2, options)
            self.assertIn(phrase, result.stderr)


class OtherWays(HostsCase):
    def by_hand(self, hosts: Sequence[int], *arguments: str, **variables: str) -> Job:
        """`hosts` has the host of each rank."""
        job = self.job(WORLD_SIZE=str(len(hosts)), **variables)
        if POSING:
            job.variables["PEERLOOM_POSE_HOSTS"] = ",".join(str(hosts.count(host)) for host in set(hosts))
        for rank, host in enumerate(hosts):
            job.start(*([] if POSING else self.cluster.hosts[host].enter), MEMBER, *arguments, RANK=str(rank))
        return job

    def test_from_a_store_or_an_id(self) -> None:
        hosts = [0, 0, 1, 2] if POSING else [0, 1, 0, 2, 1]
        for way in ("store", "id-for-hosts"):
            with self.subTest(way):
                self.assert_joins(self.by_hand(hosts, way, str(self.folder())), hosts)

    @needs_namespaces
    def test_by_variables(self) -> None:
        master = {"MASTER_ADDR": self.cluster.addresses[0], "MASTER_PORT": "29500"}
        self.assert_joins(self.by_hand([0, 1, 0], "environment", PEERLOOM_SECRET="s", **master), [0, 1, 0])
        job = self.by_hand([0, 1], "environment", PEERLOOM_TIMEOUT="2", **master)
        self.assertEqual(job.wait(), [1, 1])
        self.assertIn("set PEERLOOM_SECRET", job.text)

    @needs_namespaces
    def test_an_id_for_one_host_is_refused_on_another(self) -> None:
        job = self.by_hand([0, 1], "id", str(self.folder()))
        self.assertIn("Id::create_for_hosts", job.errors(1)[0])

    @needs_namespaces
    def test_addresses_that_lead_nowhere_or_to_the_wrong_host(self) -> None:
        with Cluster(2) as cluster:
            for number, host in enumerate(cluster.hosts):
                # One address that both have, and one to which the other's packets vanish.
                host.ip("address add 10.78.0.1/24 dev lo", f"address add 10.79.{number}.1/32 dev lo")
                host.ip("route add 10.79.0.0/16 via 10.77.0.200")
            job = self.job(PEERLOOM_SECRET="s")
            for launcher in cluster.launchers(CLI, (2, 2)):
                job.start(*launcher, MEMBER, "environment")
            self.assert_joins(job, [0, 0, 1, 1])

    @needs_namespaces
    @unittest.skipUnless(MPIRUN, "Open MPI is not installed")
    def test_under_mpirun_with_and_without_mpi(self) -> None:
        for way in ("environment", "mpi-first", "mpi-last"):
            with self.subTest(way):
                job = self.job().start(*self.cluster.mpirun(MPIRUN, (2, 1)), MEMBER, way)
                self.assert_joins(job, [0, 0, 1])

    @needs_namespaces
    @unittest.skipUnless(MPIRUN, "Open MPI is not installed")
    def test_under_mpirun_a_missing_rank_is_listed(self) -> None:
        script = '[ $OMPI_COMM_WORLD_RANK = 2 ] && exec sleep 60; "$@"; exec sleep 60'
        job = self.job(PEERLOOM_TIMEOUT="2")
        job.start(*self.cluster.mpirun(MPIRUN, (2, 2)), "sh", "-c", script, "sh", MEMBER, "environment")
        for error in job.errors(3):
            self.assertIn("for rank 2, which did not arrive", error)

    @needs_namespaces
    def test_under_torchrun(self) -> None:
        """Where PyTorch is not installed, with the variables that it would set."""
        job = self.job(PEERLOOM_SECRET="s")
        master = self.cluster.addresses[0]
        for number, host in enumerate(self.cluster.hosts[:2]):
            if TORCHRUN:
                options = f"--nnodes=2 --node-rank={number} --nproc-per-node=2 --master-addr={master}"
                job.start(*host.enter, TORCHRUN, *options.split(), "--no-python", MEMBER, "environment")
                continue
            print("torchrun is not installed, so its variables stand in for it", file=sys.stderr)
            for local in range(2):
                variables = f"RANK={2 * number + local} LOCAL_RANK={local} WORLD_SIZE=4 LOCAL_WORLD_SIZE=2"
                variables += f" MASTER_ADDR={master} MASTER_PORT=29500 TORCHELASTIC_RUN_ID=none"
                job.start(*host.enter, "env", *variables.split(), MEMBER, "environment")
        self.assert_joins(job, [0, 0, 1, 1])
