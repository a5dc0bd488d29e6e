"""`peerloom info`. PEERLOOM_CLI is the path of the binary."""

import json
import os
import re
import subprocess
import unittest

CLI = os.environ["PEERLOOM_CLI"]


def call(*arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PEERLOOM_")}
    return subprocess.run(
        [CLI, *arguments], capture_output=True, text=True, timeout=120, env=environment | variables
    )


class Info(unittest.TestCase):
    def test_it_gives_the_version_and_the_host(self) -> None:
        result = call("info")
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        self.assertTrue(result.stdout.startswith(call("--version").stdout))
        self.assertRegex(result.stdout, r"cpu +device 0: \S.* free")

    def test_it_says_why_a_backend_is_unavailable(self) -> None:
        result = call("info", CUDA_VISIBLE_DEVICES="")
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stdout, r"cuda +unavailable: \w")

    def test_it_says_why_a_heap_is_unavailable(self) -> None:
        shown = call("info", CUDA_VISIBLE_DEVICES="").stdout
        self.assertRegex(shown, r"native +for every backend")
        self.assertRegex(shown, r"nvshmem +unavailable: \w")
        self.assertRegex(shown, r"ishmem +unavailable: .*peerloom/ishmem.hpp")

    def test_it_shows_the_settings_in_force(self) -> None:
        shown = call("info", PEERLOOM_TIMEOUT="12.5").stdout
        self.assertRegex(shown, r"PEERLOOM_TIMEOUT +'12.5'")
        self.assertRegex(shown, r"PEERLOOM_BACKEND +cpu \(default\)")

    def test_it_does_not_show_the_secret(self) -> None:
        shown = call("info", PEERLOOM_SECRET="swordfish").stdout
        self.assertRegex(shown, r"PEERLOOM_SECRET +\(set\)")
        self.assertNotIn("swordfish", shown)

    def test_a_bad_setting_is_an_error_that_hides_nothing(self) -> None:
        result = call("info", PEERLOOM_BACKEND="abacus")
        self.assertEqual(result.returncode, 2)
        self.assertRegex(result.stderr, r"PEERLOOM_BACKEND.*cpu, cuda")
        self.assertIn("Algorithms for", result.stdout)

    def test_bench_runs_every_algorithm_that_it_lists(self) -> None:
        sections = re.findall(r"Algorithms for (\w+)\n((?:  .*\n)+)", call("info").stdout)
        collectives = "all_reduce all_gather reduce_scatter all_to_all broadcast reduce gather scatter"
        self.assertEqual([name for name, _ in sections], collectives.split())
        for collective, lines in sections:
            for name in re.findall(r"^  (\w+)", lines, re.MULTILINE):
                result = call("bench", collective, "-n", "2", "-e", "256", "--algorithm", name, "--json")
                self.assertEqual((result.returncode, result.stderr), (0, ""), name)
                self.assertEqual({row["algorithm"] for row in json.loads(result.stdout)["rows"]}, {name})


if __name__ == "__main__":
    unittest.main()
