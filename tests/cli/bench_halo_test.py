"""`peerloom bench halo`. PEERLOOM_CLI is the path of the binary."""

import json
import os
import subprocess
import unittest
from typing import Any


def call(words: str) -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if name != "PEERLOOM_BACKEND"}
    command = [os.environ["PEERLOOM_CLI"], *words.split()]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, env=environment)


class BenchHalo(unittest.TestCase):
    def report(self, words: str) -> Any:
        result = call(f"bench halo {words} --json")
        self.assertEqual((result.returncode, result.stderr), (0, ""), words)
        report = json.loads(result.stdout)
        self.assertEqual({row["wrong"] for row in report["rows"]}, {0})
        return report

    def test_the_table_has_a_line_for_each_face(self) -> None:
        result = call("bench halo -n 3 -e 16k")
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        rows = [line.split() for line in result.stdout.splitlines() if not line.startswith("#")]
        self.assertEqual([(row[0], row[3]) for row in rows], [("1024", "0"), ("4096", "0"), ("16384", "0")])

    def test_faces_come_in_the_runs_asked_for(self) -> None:
        (row,) = self.report("-n 3 -b 64k -e 64k --run 256 -d fp64 --buffers symmetric")["rows"]
        self.assertEqual((row["shape"], row["bytes"], row["halo_bytes"]), ([256, 6, 32], 65536, 131072))

    def test_a_shape_on_a_grid_with_every_boundary(self) -> None:
        for boundary in ("zero", "periodic", "reflect", "replicate", "keep"):
            for more in ("--layout channels_last", "--faces-only --ranks-as threads"):
                report = self.report(
                    f"-n 4 --shape 2x3x5x7 --grid 2x2 --width 2 --boundary {boundary} {more}"
                )
                self.assertIn(f"axis 3 over 2 ranks, widths 2 and 2, {boundary}", report["grid"])
                self.assertEqual(report["grid"].endswith("faces only"), "faces" in more)

    def test_bad_calls_say_what_would_be_right(self) -> None:
        for words, phrase in {
            "halo -n 4 --shape 8x8 --grid 2x3": "6 places, but the group has 4 ranks",
            "halo -n 2 --shape 8x": "such as 2x3",
            "halo -n 2 --shape 8x8 --axes 2": "has no axis 2",
            "halo -n 2 --shape 8x8 --axes 0,1": "--grid needs as many",
            "halo -n 2 --shape 2x8 --width 3": "needs an interior of 3",
            "halo -n 2 --shape 8x8 -b 1k": "either --shape",
            "halo -n 2 --grid 2": "need --shape",
            "halo -n 2 --boundary wrap": "periodic",
            "halo -n 2 --in-place": "bench halo does not take",
            "-n 2 halo": "'halo' comes first",
        }.items():
            result = call(f"bench {words}")
            self.assertEqual((result.returncode, result.stdout), (2, ""), words)
            self.assertIn(phrase, result.stderr)
