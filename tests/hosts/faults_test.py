"""A rank that dies or stops, and a link that is cut."""

import os
import signal
import time

from jobs import MEMBER, HostsCase, needs_namespaces


class Faults(HostsCase):
    def test_a_killed_rank_is_named_on_all_hosts_within_a_second(self) -> None:
        for layout, victim, mode in (((2, 2), 3, "busy"), ((3, 1), 3, "idle"), ((1, 1, 1, 1), 0, "busy")):
            with self.subTest(layout):
                job = self.launch(layout, MEMBER, "environment", mode, str(self.folder() / "never"))
                os.kill(job.members(4)[victim]["pid"], signal.SIGKILL)
                killed = time.monotonic()
                for when, error in job.await_lines("error: ", 3):
                    self.assertIn(f"error: rank {victim} died", error)
                    self.assertLess(when - killed, 1)
                self.assertEqual(set(job.wait()), {1})
                self.assertIn(f"peerloom: rank {victim} (pid", job.text)

    @needs_namespaces
    def test_a_cut_link_is_found_in_time_and_a_rank_stopped_for_longer_harms_nothing(self) -> None:
        done = self.folder() / "done"
        patient = self.launch((1, 1), MEMBER, "environment", "busy", str(done))
        stopped = patient.members(2)[1]["pid"]
        cut_jobs = [
            self.launch((2, 1, 1), MEMBER, "environment", mode, str(done), port=port)
            for mode, port in (("busy", 29401), ("idle", 29402))
        ]
        for job in cut_jobs:
            job.members(4)

        os.kill(stopped, signal.SIGSTOP)
        self.cluster.cut(2)
        self.addCleanup(self.cluster.mend, 2)
        cut = time.monotonic()
        for job in cut_jobs:
            errors = job.await_lines("error: ", 4)
            self.assertLess(max(when for when, _ in errors) - cut, 30)
            for _, error in errors:
                self.assertRegex(error, "rank [012] lost its link to rank 3|rank 3 lost its link to rank")
        time.sleep(2)
        os.kill(stopped, signal.SIGCONT)
        done.touch()
        self.assert_succeeds(patient)
