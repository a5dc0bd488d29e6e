"""The commands for matrix products. PEERLOOM_CLI is the path of the binary."""

import json
import os
import tempfile
import unittest
from pathlib import Path

from bench_halo_test import call


class BenchGemm(unittest.TestCase):
    def test_each_shape_has_a_row(self) -> None:
        words = "bench gemm -d bf16 --activation GELU --transposed --shape 33x65x17 0x4x4"
        report = json.loads(call(f"{words} --json").stdout)
        self.assertEqual((report["type"], report["activation"]), ("bfloat16", "gelu"))
        self.assertEqual([(row["m"], row["wrong"]) for row in report["rows"]], [(33, 0), (0, 0)])
        rows = [line.split() for line in call(words).stdout.splitlines() if not line.startswith("#")]
        self.assertEqual([row[:3] for row in rows], [["33", "65", "17"], ["0", "4", "4"]])

    def test_each_fused_call_is_timed_beside_its_parts(self) -> None:
        products = ("all_gather_matmul", "matmul_reduce_scatter", "matmul_all_reduce")
        for name, shapes in [
            *((name, "6x33x17 64x8x8") for name in products),
            ("all_reduce_rms_norm", "6x33 64x8"),
        ]:
            words = f"bench {name} -n 2 -d bf16 --shape {shapes}"
            report = json.loads(call(f"{words} --json").stdout)
            self.assertEqual((report["operation"], report["ranks"]), (name, 2))
            self.assertEqual([(row["m"], row["wrong"]) for row in report["rows"]], [(6, 0), (64, 0)])
            self.assertTrue(all(row[key] > 0 for row in report["rows"] for key in row if key.endswith("_us")))
            self.assertEqual(len(call(f"{words} --ranks-as threads").stdout.splitlines()), 6)
        self.assertIn("2 must divide it", call("bench all_gather_matmul -n 2 --shape 3x4x4").stderr)

    def test_the_tuner_adds_a_tile_for_each_shape(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / "tuning.json"
            self.assertIn("has no tiles", call(f"tune gemm -o {file}").stderr)
            self.assertFalse(file.exists())
            if "sycl  device 0" not in call("info").stdout and not os.environ.get("CI"):
                self.skipTest("there is no SYCL device")
            for shapes in ("40x24x8 8x8x8", "8x8x8"):
                result = call(f"tune gemm --backend sycl --shape {shapes} -o {file}")
                self.assertEqual(result.returncode, 0, result.stderr)
            products = json.loads(file.read_text())["products"]
            self.assertEqual([product["m"] for product in products], [8, 40])
            self.assertEqual(
                "{tile_rows}x{tile_columns}".format(**products[0]), result.stdout.splitlines()[2].split()[5]
            )

    def test_bad_arguments_say_what_would_be_right(self) -> None:
        for words, phrase in {
            "--shape 4x4": "MxNxK",
            "--shape 2000000000x2000000000x1": "this host has free",
            "--tile 32x32": "64 or 128 rows",
            "-d int8": "float32, float16 or bfloat16",
            "--activation swish": "silu",
        }.items():
            result = call(f"bench gemm {words}")
            self.assertEqual((result.returncode, result.stdout), (2, ""), words)
            self.assertIn(phrase, result.stderr)
