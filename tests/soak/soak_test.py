"""Short runs of the soak and of the kills. PEERLOOM_CLI is the path of the command."""

import os
import signal
import subprocess
import time
import unittest
from pathlib import Path

import kills
from cluster import why_no_cluster

CLI = os.environ["PEERLOOM_CLI"]
SOAK = str(Path(CLI).with_name("soak"))


class Soak(unittest.TestCase):
    def check(self, *command, **variables):
        result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("calls on each of", result.stdout)

    def test_threads(self):
        self.check(SOAK, "30000", "1", "3")

    def test_processes(self):
        self.check(CLI, "run", "-n", "5", "--", SOAK, "10000", "2", "0")

    def test_across_hosts(self):
        self.check(SOAK, "3000", "3", "4", PEERLOOM_POSE_HOSTS="2")

    def test_ranks_that_are_stopped_and_continued_harm_nothing(self):
        job = {"PEERLOOM_JOB": f"soak-{os.getpid()}", "WORLD_SIZE": "3", "LOCAL_WORLD_SIZE": "3"}
        job |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29399"}
        for more in ({}, {"PEERLOOM_POSE_HOSTS": "2"}):
            ranks = [
                subprocess.Popen([SOAK, "4000", "4", "0"], env=os.environ | job | more | {"RANK": str(rank)})
                for rank in range(3)
            ]
            stops = 0
            while all(rank.poll() is None for rank in ranks):
                ranks[stops % 3].send_signal(signal.SIGSTOP)
                time.sleep(1.2 if stops == 5 else 0.03)
                ranks[stops % 3].send_signal(signal.SIGCONT)
                time.sleep(0.03)
                stops += 1
            self.assertEqual([rank.wait() for rank in ranks], [0, 0, 0])

    def test_killed_ranks_are_named(self):
        kills.main([SOAK, "20"])

    @unittest.skipIf(why_no_cluster(), why_no_cluster())
    def test_killed_ranks_are_named_across_hosts(self):
        kills.main([SOAK, "4", "--hosts", "2"])
