"""Jobs under one real launcher, alone and nested. Exits with 77 if that launcher is not installed.

Usage: launchers_test.py peerloom|open_mpi|mpich. PEERLOOM_TEST_LAUNCHER may name another binary of that kind.
"""

import os
import shutil
import subprocess
import sys
import unittest

CLI = os.environ["PEERLOOM_CLI"]
PRINT_LAUNCH = os.environ["PEERLOOM_PRINT_LAUNCH"]
EXAMPLE = os.environ["PEERLOOM_EXAMPLE"]

NAME, PROGRAM, BEFORE, AFTER = {
    "peerloom": ("peerloom run", CLI, ["run"], ["--"]),
    "open_mpi": ("Open MPI", "mpirun.openmpi", ["--allow-run-as-root", "--oversubscribe"], []),
    "mpich": ("MPICH", "mpiexec.mpich", [], []),
}[sys.argv[1]]
PROGRAM = os.environ.get("PEERLOOM_TEST_LAUNCHER", PROGRAM)

BY_HAND = ["env", "RANK=0", "WORLD_SIZE=1", "LOCAL_RANK=0", "LOCAL_WORLD_SIZE=1", "MASTER_PORT=29500"]
LIKE_TORCHRUN = [*BY_HAND, "MASTER_ADDR=127.0.0.1", "TORCHELASTIC_RUN_ID=none"]
# A wrapper that stays as the command's parent, and closes the descriptors that it inherited.
WRAPPER = [sys.executable, "-c", "import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))"]


def launcher(ranks: int) -> list[str]:
    return [PROGRAM, *BEFORE, "-n", str(ranks), *AFTER]


def output(*command: str) -> str:
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, timeout=120)


class Launching(unittest.TestCase):
    def job(self, name: str, ranks: int, *command: str) -> str:
        """Checks that `command` starts one job of `ranks` ranks, and returns the job's name."""
        lines = [line.split("|") for line in output(*command, PRINT_LAUNCH).splitlines()]
        self.assertCountEqual(
            [line[:3] for line in lines], [[name, str(r), str(ranks)] for r in range(ranks)]
        )
        # Open MPI 5 numbers local ranks in another order when they outnumber the cores.
        self.assertCountEqual([int(line[3]) for line in lines], range(ranks))
        (job,) = {line[4] for line in lines}
        return job

    def test_each_job_has_a_name_of_its_own(self) -> None:
        self.assertNotEqual(self.job(NAME, 3, *launcher(3)), self.job(NAME, 3, *launcher(3)))

    def test_through_a_wrapper(self) -> None:
        self.job(NAME, 2, *launcher(2), *WRAPPER)

    def test_inside_another(self) -> None:
        for outer in ([CLI, "run", "-n", "1", "--"], LIKE_TORCHRUN, BY_HAND):
            with self.subTest(outer):
                self.job(NAME, 3, *outer, *launcher(3), *WRAPPER)

    def test_around_another(self) -> None:
        self.job("peerloom run", 3, *launcher(1), CLI, "run", "-n", "3", "--")
        self.job("torchrun", 1, *launcher(1), *WRAPPER, *LIKE_TORCHRUN)

    def test_example(self) -> None:
        self.assertNotEqual(output(*launcher(3), EXAMPLE), "")


if __name__ == "__main__":
    if not shutil.which(PROGRAM):
        print(f"{PROGRAM} is not installed")
        sys.exit(77)
    unittest.main(argv=[sys.argv[0], *sys.argv[2:]])
