"""One SHMEM heap, under its launcher. Exits with 77 if NVSHMEM has no GPU.

Usage: heaps_test.py openshmem|nvshmem API_TESTS PROGRAM [OSHRUN] [-- UNITTEST_OPTION...]
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import unittest

CLI = os.environ["PEERLOOM_CLI"]
SPLIT = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
HEAP, API_TESTS, PROGRAM, *OSHRUN = sys.argv[1:SPLIT]
ON_CPU = HEAP == "openshmem"
BACKEND = "cpu" if ON_CPU else "cuda"

# What the heap has no part in, or PEs cannot do: to die, to fork, or to be threads.
LEFT_OUT = [
    # A track has the launcher's number, and these ranks are in the opposite order to their PEs.
    "Traces.HaveATrack*",
    "Traces.ShowACall*",
    "*Killed*",
    "Shrink*Death*",
    "Fork.*",
    "Containment.*",
    "AnotherUser.*",
    "Strangers.*",
    "*StartUp.*",
    "EarlyReturn.*",
    "TooMuchHostMemory.*",
]
# Processes take turns on a GPU, so each call takes milliseconds.
ON_GPU = ["Basics", "SymmetricMemory", "OneSided", "Ring", "AMessage", "Split", "OverlappingWindows"]
ON_GPU += ["TooMuchMemory", "DeviceApi"]


def plainly(ranks: int) -> list[str]:
    return [CLI, "run", "-n", str(ranks), "--"]


def launcher(ranks: int) -> list[str]:
    if not ON_CPU:
        return plainly(ranks)
    options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "btl", "self,sm"]
    return [*OSHRUN, *options, "-n", str(ranks)]


class Job(unittest.TestCase):
    def output(self, *command: str, code: int = 0, **variables: str) -> str:
        settings = {"PEERLOOM_HEAP": HEAP, "PEERLOOM_BACKEND": BACKEND, "PEERLOOM_TIMEOUT": "60"}
        settings |= {"GTEST_BRIEF": "1", "GTEST_COLOR": "no"}
        result = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=400,
            env=os.environ | settings | variables,
        )
        self.assertEqual(result.returncode, code, result.stdout + result.stderr)
        return result.stdout if code == 0 else result.stderr

    def suite(self, name: str, start: list[str], survivors: int) -> tuple[int, int]:
        """Runs a suite of the program's. Returns how many PEs Peerloom initialised, and finalised."""
        printed = self.output(*start, PROGRAM, f"--gtest_filter={name}.*")
        self.assertEqual(len(re.findall(r"PASSED  \] [1-9]", printed)), survivors, printed)
        return printed.count("Peerloom called init"), printed.count("Peerloom called finalize")


class Program(Job):
    def test_what_the_program_starts_is_left_to_it(self) -> None:
        self.assertEqual(self.suite("StartedByTheProgram", launcher(3), 3), (0, 0))

    def test_the_program_finalises_first(self) -> None:
        self.assertEqual(self.suite("FinalisedByTheProgram", launcher(2), 2), (0, 0))

    def test_what_peerloom_starts_it_finalises_once(self) -> None:
        self.assertEqual(self.suite("StartedByPeerloom", launcher(3), 3), (3, 3))

    if ON_CPU:

        def test_a_part_of_the_job(self) -> None:
            self.assertEqual(self.suite("NotStarted", launcher(2), 2), (0, 0))

        def test_the_example_of_the_manual(self) -> None:
            self.assertEqual(self.suite("Manual", launcher(2), 2), (0, 0))

        def test_started_on_one_rank(self) -> None:
            self.assertEqual(self.suite("StartedOnOneRank", plainly(2), 2), (0, 0))

    else:

        def test_a_dead_pe_holds_up_no_other(self) -> None:
            # At exit NVSHMEM finds its lock held by the call that never returned, and changes the status.
            any_status = [*launcher(2), "sh", "-c", '"$@"; true', "sh"]
            self.assertEqual(self.suite("DeathInTheLibrary", any_status, 1), (2, 0))
            self.assertEqual(self.suite("DeathBeforeExit", launcher(2), 1), (2, 0))


class Command(Job):
    """The command links no SHMEM library, so it has to load one."""

    BENCH = (CLI, "bench", "all_reduce", "-b", "1M", "-e", "1M", "--buffers", "symmetric", "--json")

    def test_info_names_the_library(self) -> None:
        self.assertRegex(self.output(CLI, "info"), rf"{HEAP} +for {BACKEND}, from \S+shmem\S*\.so")

    if ON_CPU:

        def test_bench(self) -> None:
            (row,) = json.loads(self.output(*launcher(2), *self.BENCH))["rows"]
            self.assertEqual((row["wrong"], row["algorithm"]), (0, "two_shot_direct"))

        def test_another_launcher_is_an_error(self) -> None:
            self.assertIn("not PEs of one OpenSHMEM job", self.output(*plainly(2), *self.BENCH, code=1))

        def test_a_library_that_does_not_load_is_an_error(self) -> None:
            with tempfile.TemporaryDirectory() as folder, open(f"{folder}/liboshmem.so.40", "w"):
                error = self.output(*plainly(2), *self.BENCH, code=1, LD_LIBRARY_PATH=folder)
                self.assertIn("cannot load OpenSHMEM", error)
                shown = self.output(CLI, "info", LD_LIBRARY_PATH=folder)
                self.assertRegex(shown, r"openshmem +unavailable: cannot load OpenSHMEM")


class Api(Job):
    """The API's own tests: see tests/support/pes.hpp."""

    def test_suite(self) -> None:
        chosen = ["*/cpu_processes"] if ON_CPU else [f"{suite}.*/cuda_threads" for suite in ON_GPU]
        selection = f"--gtest_filter={':'.join(chosen)}-{':'.join(LEFT_OUT)}"
        for ranks in (1, 2, 3, 4, 8) if ON_CPU else (2, 3, 4):
            with self.subTest(ranks=ranks), tempfile.TemporaryDirectory() as folder:
                self.output(*launcher(ranks), API_TESTS, selection, API_TESTS_PES=folder)
                jobs = len(os.listdir(folder))
                print(f"{jobs} jobs of {ranks} ranks", flush=True)
                self.assertGreater(jobs, 0)


if __name__ == "__main__":
    if not ON_CPU:
        subprocess.run([PROGRAM, "--gtest_brief=1", "--gtest_filter=Abi.*"], check=True)
        if not re.search(r"cuda +device 0", subprocess.check_output([CLI, "info"], text=True)):
            print("NVSHMEM's declarations are right, but there is no GPU to run it")
            sys.exit(77)
    unittest.main(argv=[sys.argv[0], *sys.argv[SPLIT + 1 :]])
