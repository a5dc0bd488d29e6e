"""`peerloom bench gemm`. PEERLOOM_CLI is the path of the binary."""

import json
import unittest

from bench_halo_test import call


class BenchGemm(unittest.TestCase):
    def test_each_shape_has_a_row(self) -> None:
        words = "bench gemm -d bf16 --activation GELU --transposed --shape 33x65x17 0x4x4"
        report = json.loads(call(f"{words} --json").stdout)
        self.assertEqual((report["type"], report["activation"]), ("bfloat16", "gelu"))
        self.assertEqual([(row["m"], row["wrong"]) for row in report["rows"]], [(33, 0), (0, 0)])
        rows = [line.split() for line in call(words).stdout.splitlines() if not line.startswith("#")]
        self.assertEqual([row[:3] for row in rows], [["33", "65", "17"], ["0", "4", "4"]])

    def test_bad_arguments_say_what_would_be_right(self) -> None:
        for words, phrase in {
            "--shape 4x4": "MxNxK",
            "--tile 32x32": "64 or 128 rows",
            "-d int8": "float32, float16 or bfloat16",
            "--activation swish": "silu",
        }.items():
            result = call(f"bench gemm {words}")
            self.assertEqual((result.returncode, result.stdout), (2, ""), words)
            self.assertIn(phrase, result.stderr)
