"""`peerloom run`, and how the command answers a bad call. PEERLOOM_CLI is the path of the binary."""

import contextlib
import fcntl
import os
import pty
import signal
import socket
import subprocess
import sys
import tempfile
import termios
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

CLI = os.environ["PEERLOOM_CLI"]
PATIENCE = 60

# A rank that writes down each signal that it gets, and ends at SIGUSR2.
RECORDER = """
import os, signal
wanted = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
with open(f"signals{os.environ['RANK']}", "w", buffering=1) as log:
    os.write(1, b"0\\n")
    while (got := signal.sigwait(wanted)) != signal.SIGUSR2:
        print(got.name, file=log)
"""


def call(*arguments: str, **options: Any) -> subprocess.CompletedProcess[str]:
    return subprocess.run([CLI, *arguments], capture_output=True, text=True, timeout=PATIENCE, **options)


def run(ranks: int, script: str, **options: Any) -> subprocess.CompletedProcess[str]:
    return call("run", "-n", str(ranks), "--", "sh", "-c", script, **options)


def state(pid: int) -> str:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return "Z"


def eventually(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError("what was awaited never happened")
        time.sleep(0.005)


def await_state(wanted: str, *pids: int) -> None:
    eventually(lambda: all(state(pid) in wanted for pid in pids))


class Starting(unittest.TestCase):
    def test_each_rank_learns_its_place(self) -> None:
        for ranks in (1, 3, 64):
            result = run(ranks, "echo $RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $MASTER_ADDR")
            self.assertEqual((result.returncode, result.stderr), (0, ""))
            expected = [f"{rank} {rank} {ranks} {ranks} 127.0.0.1" for rank in range(ranks)]
            self.assertCountEqual(result.stdout.splitlines(), expected)

    def test_the_others_can_be_left_to_go_on_after_a_failure(self) -> None:
        script = '[ "$RANK" = 0 ] && exit 3; sleep 1.6; echo done; exit 7'
        result = call("run", "-n", "2", "--keep-going", "--", "sh", "-c", script)
        self.assertEqual((result.returncode, result.stdout), (1, "done\n"))
        self.assertRegex(result.stderr, r"rank 0 .* status 3\n.*rank 1 .* status 7")

    def test_each_job_has_its_own_secret(self) -> None:
        first, second = (set(run(3, "echo $PEERLOOM_JOB").stdout.split()) for _ in range(2))
        self.assertEqual((len(first), len(second), len(first | second)), (1, 1, 2))

    def test_arguments_arrive_untouched(self) -> None:
        words = ["[a,b]", "", "-n", "3", "--", "--help", "++", "two words", "bench", "--version"]
        result = call("run", "-n", "1", "--", "printf", "%s\\n", *words)
        self.assertEqual(result.stdout.splitlines(), words)

    def test_a_command_without_options_needs_no_dashes(self) -> None:
        self.assertEqual(call("run", "-n", "2", "echo", "a").stdout, "a\na\n")

    def test_only_rank_0_reads_input(self) -> None:
        result = run(3, '[ $RANK = 0 ] && sleep 0.1; echo "$RANK:$(cat)"', input="text")
        self.assertCountEqual(result.stdout.split(), ["0:text", "1:", "2:"])

    def test_ranks_inherit_no_descriptor_or_blocked_signal(self) -> None:
        for command in (["ls", "/proc/self/fd"], ["grep", "SigBlk", "/proc/self/status"]):
            alone = subprocess.check_output(command, text=True)
            self.assertEqual(call("run", "-n", "2", "--", *command).stdout, 2 * alone)

    def test_sigchld_may_be_left_ignored(self) -> None:
        result = run(1, "exit 3", preexec_fn=lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN))
        self.assertIn("exited with status 3", result.stderr)


class BadCalls(unittest.TestCase):
    def refused(self, arguments: list[str], *phrases: str) -> None:
        with self.subTest(arguments):
            result = call(*arguments)
            self.assertEqual((result.returncode, result.stdout, result.stderr.count("\n")), (2, "", 1))
            for phrase in phrases:
                self.assertIn(phrase, result.stderr)

    def test_command(self) -> None:
        self.refused([], "info, run, bench")
        self.refused(["rum"], "rum", "info, run, bench")
        self.refused(["--colour"], "--colour", "--help")

    def test_option(self) -> None:
        self.refused(["bench", "all_reduce", "--colour"], "--colour", "--backend")
        self.refused(["run", "--colour", "-n", "2", "--", "true"], "--colour", "-n N -- COMMAND")
        self.refused(["run", "-n"], "peerloom run --help")
        self.refused(["run", "--", "true"], "-n is missing")
        self.refused(["run", "-n", "2"], "command is missing")
        self.refused(["run", "-n", "2", "--"], "command is missing")

    def test_number_of_ranks(self) -> None:
        for ranks in ("0", "65", "-1", "two", "2.5", "4294967298", "1\n2"):
            self.refused(["run", "-n", ranks, "--", "true"], "from 1 to 64")

    def test_command_that_cannot_run(self) -> None:
        self.refused(["run", "-n", "8", "--", "no-such-program"], "no-such-program", "PATH")
        self.refused(["run", "-n", "8", "--", "./no-such-program"], "No such file")
        self.refused(["run", "-n", "8", "--", "/"], "Permission denied")

    def test_help_and_version_are_no_errors(self) -> None:
        self.assertRegex(call("--version", check=True).stdout, r"^peerloom \d+\.\d+\.\d+\n$")
        self.assertIn("COMMAND", call("run", "--help", check=True).stdout)


class Failing(unittest.TestCase):
    def test_names_the_rank_and_ends_the_rest(self) -> None:
        result = run(3, "[ $RANK = 1 ] && exit 7; sleep 600")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, r"rank 1 \(pid \d+\) exited with status 7\n.*0 and 2 with SIGTERM\n$")

    def test_peers_may_report_and_are_not_blamed(self) -> None:
        result = run(2, "[ $RANK = 1 ] && kill -9 $$; sleep 0.5; echo lost; exit 5")
        self.assertEqual((result.returncode, result.stdout), (1, "lost\n"))
        self.assertRegex(
            result.stderr, r"^peerloom: rank 1 \(pid \d+\) was killed by signal 9 \(SIGKILL\)\n$"
        )

    def test_kills_a_rank_that_ignores_sigterm(self) -> None:
        result = run(2, "trap '' TERM; [ $RANK = 0 ] && exit 1; sleep 600")
        self.assertEqual(result.returncode, 1)
        self.assertIn("rank 1 with SIGKILL", result.stderr)

    def test_success_of_one_rank_ends_no_other(self) -> None:
        result = run(2, "[ $RANK = 0 ] && exit; sleep 1.6; echo done")
        self.assertEqual((result.returncode, result.stdout), (0, "done\n"))

    def test_ends_what_ranks_leave_running(self) -> None:
        result = run(1, "sleep 600 & echo $!; (sleep 0.2; echo flushed) &")
        pid, late = result.stdout.split()
        self.assertEqual((result.returncode, late, state(int(pid))), (0, "flushed", "Z"))


class Running(unittest.TestCase):
    def setUp(self) -> None:
        self.cleanup = contextlib.ExitStack()
        self.addCleanup(self.cleanup.close)
        self.folder = Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))

    def start(
        self, ranks: int, *command: str, prepare: Callable[[], object] = os.setpgrp, stdin: int | None = None
    ) -> list[int]:
        """Starts a job whose ranks each print a number when they are ready, and returns those numbers."""

        def set_up() -> None:
            for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTSTP):
                signal.signal(number, signal.SIG_DFL)
            prepare()

        self.job = subprocess.Popen(
            [CLI, "run", "-n", str(ranks), "--", *command],
            cwd=self.folder,
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=set_up,
        )
        self.cleanup.enter_context(self.job)
        self.cleanup.callback(self.job.kill)
        return [int(self.job.stdout.readline()) for _ in range(ranks)]

    def record(self, **options: Any) -> None:
        self.start(2, sys.executable, "-c", RECORDER, **options)

    def signals(self) -> list[list[str]]:
        return [(self.folder / f"signals{rank}").read_text().split() for rank in range(2)]

    def finish_recording(self) -> list[list[str]]:
        self.job.send_signal(signal.SIGUSR2)
        self.assertEqual(self.job.wait(PATIENCE), 0)
        return self.signals()

    def signal_paused_launcher(self, send: Callable[[], object], expected: list[str]) -> None:
        """With the launcher stopped, a signal that reached the ranks directly cannot merge with its copy."""
        self.job.send_signal(signal.SIGSTOP)
        await_state("T", self.job.pid)
        send()
        time.sleep(0.1)
        self.job.send_signal(signal.SIGCONT)
        eventually(lambda: all(len(seen) >= len(expected) for seen in self.signals()))

    def test_master_port_is_free(self) -> None:
        (port,) = set(self.start(2, "sh", "-c", "echo $MASTER_PORT; sleep 600"))
        with socket.socket() as server:
            server.bind(("127.0.0.1", port))

    def test_signals_to_the_group_arrive_once(self) -> None:
        self.record()
        sent = []
        for number in (signal.SIGUSR1, signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
            sent.append(number.name)
            self.signal_paused_launcher(lambda number=number: os.killpg(self.job.pid, number), sent)
        self.assertEqual(self.finish_recording(), [sent, sent])

    def terminal(self) -> tuple[int, dict[str, Any]]:
        def attach() -> None:
            os.setsid()
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

        keyboard, line = pty.openpty()
        self.cleanup.callback(os.close, keyboard)
        self.cleanup.callback(os.close, line)
        return keyboard, {"prepare": attach, "stdin": line}

    def test_ctrl_c_arrives_once(self) -> None:
        keyboard, options = self.terminal()
        self.record(**options)
        self.signal_paused_launcher(lambda: os.write(keyboard, b"\x03"), ["SIGINT"])
        self.assertEqual(self.finish_recording(), [["SIGINT"], ["SIGINT"]])

    def test_rank_0_reads_the_terminal(self) -> None:
        keyboard, options = self.terminal()
        self.start(1, "sh", "-c", "echo 0; head -n 1", **options)
        os.write(keyboard, b"typed\n")
        self.assertEqual(self.job.communicate(timeout=PATIENCE)[0], "typed\n")

    def test_nohup_holds(self) -> None:
        self.record(prepare=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
        self.job.send_signal(signal.SIGHUP)
        self.assertEqual(self.finish_recording(), [[], []])

    def test_ctrl_z_stops_the_ranks_too(self) -> None:
        pids = self.start(2, "sh", "-c", "echo $$; exec sleep 600")
        self.job.send_signal(signal.SIGTSTP)
        await_state("T", self.job.pid, *pids)
        self.job.send_signal(signal.SIGCONT)
        await_state("S", self.job.pid, *pids)

    def test_ends_by_the_signal_that_ended_the_ranks(self) -> None:
        pids = self.start(2, "sh", "-c", "sleep 600 & echo $!; wait")
        self.job.terminate()
        self.assertEqual(self.job.wait(PATIENCE), -signal.SIGTERM)
        self.assertEqual(([state(pid) for pid in pids], self.job.stderr.read()), (["Z", "Z"], ""))

    def test_an_ignored_interrupt_ends_the_job_all_the_same(self) -> None:
        self.record()
        self.job.terminate()
        self.assertEqual(self.job.wait(PATIENCE), -signal.SIGTERM)
        self.assertIn("ranks 0 and 1 with SIGKILL", self.job.stderr.read())

    def test_sigkill_leaves_nothing(self) -> None:
        # `timeout` moves to a process group of its own.
        pids = self.start(3, "sh", "-c", "timeout 600 sh -c 'echo $$; exec sleep 600'; true")
        os.killpg(self.job.pid, signal.SIGKILL)
        await_state("ZX", *pids)
        self.job.communicate(timeout=PATIENCE)  # Returns once no process is left to hold the pipes.

    def blamed(self, *deaths: tuple[int, signal.Signals]) -> str:
        """The report when ranks die in this order, all before the launcher has seen any."""
        self.start(3, "sh", "-c", "ulimit -c 0; echo $$ > $RANK; echo 0; exec sleep 600")
        self.job.send_signal(signal.SIGSTOP)
        await_state("T", self.job.pid)
        for rank, number in deaths:
            pid = int((self.folder / str(rank)).read_text())
            os.kill(pid, number)
            await_state("Z", pid)
        self.job.send_signal(signal.SIGCONT)
        return self.job.communicate(timeout=PATIENCE)[1]

    def test_blames_the_earliest(self) -> None:
        report = self.blamed((2, signal.SIGABRT), (0, signal.SIGABRT), (1, signal.SIGABRT))
        self.assertRegex(report, r"^peerloom: rank 2 .*SIGABRT\)\n$")

    def test_blames_a_crash_before_an_uncaught_error_of_the_same_moment(self) -> None:
        report = self.blamed((0, signal.SIGABRT), (1, signal.SIGSEGV), (2, signal.SIGABRT))
        self.assertRegex(report, r"^peerloom: rank 1 .*SIGSEGV\)\n$")


if __name__ == "__main__":
    unittest.main()
