"""The project's own checks, on small trees made for the purpose."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def run_script(script: str, files: dict[str, str]) -> subprocess.CompletedProcess[str]:
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        command = [sys.executable, ROOT / "scripts" / script, folder]
        return subprocess.run(command, capture_output=True, text=True)


class Layers(unittest.TestCase):
    def check(self, source: str, include: str) -> subprocess.CompletedProcess[str]:
        headers = [f"src/{layer}/x.hpp" for layer in ("base", "plan", "group", "tune", "api")]
        headers += [f"include/peerloom/{name}.hpp" for name in ("types", "group", "device", "device/x")]
        headers += ["src/api/internals.hpp", "cli/x.hpp", "tests/support/x.hpp"]
        files = dict.fromkeys(headers, "") | {"CMakeLists.txt": (ROOT / "CMakeLists.txt").read_text()}
        return run_script("check_layers.py", files | {source: f"\n#include {include}\n"})

    def test_accepts(self) -> None:
        for source, include in [
            ("src/plan/a.cpp", '"base/x.hpp"'),
            ("src/plan/deep/a.cpp", '"plan/x.hpp"'),
            ("src/base/a.cpp", '"peerloom/types.hpp"'),
            ("src/base/a.cpp", "<vector>"),
            ("src/backend/sycl/plugin/a.cpp", "<sycl/queue.hpp>"),
            ("src/group/a.cpp", '"peerloom/device/x.hpp"'),
            ("src/api/a.cpp", '"peerloom/group.hpp"'),
            ("cli/a.cpp", '"tune/x.hpp"'),
            ("cli/a.cpp", '"api/internals.hpp"'),
            ("cli/a.cpp", '"x.hpp"'),
        ]:
            with self.subTest(source=source, include=include):
                result = self.check(source, include)
                self.assertEqual((result.returncode, result.stdout), (0, ""))

    def test_catches(self) -> None:
        for source, include in [
            ("src/base/a.cpp", '"plan/x.hpp"'),
            ("src/base/a.hpp", "<plan/x.hpp>"),
            ("src/plan/a.cpp", '"../group/x.hpp"'),
            ("src/tune/a.cpp", '"peerloom/group.hpp"'),
            ("src/group/a.cpp", '"peerloom/device.hpp"'),
            ("src/api/a.cpp", '"../../cli/x.hpp"'),
            ("src/api/a.cpp", '"support/x.hpp"'),
            ("cli/a.cpp", '"group/x.hpp"'),
            ("cli/a.cpp", '"api/x.hpp"'),
            ("include/peerloom/a.hpp", '"base/x.hpp"'),
            ("include/peerloom/device/a.hpp", '"peerloom/types.hpp"'),
            ("examples/a.cpp", '"base/x.hpp"'),
            ("src/backend/sycl/a.cpp", "<sycl/queue.hpp>"),
            ("src/ops/a.cpp", "<backend/sycl/plugin/queues.hpp>"),
        ]:
            with self.subTest(source=source, include=include):
                result = self.check(source, include)
                self.assertEqual(result.returncode, 1)
                self.assertIn(f"{source}:2: includes", result.stdout)

    def test_catches_a_folder_that_is_no_layer(self) -> None:
        self.assertIn("is in no layer", self.check("src/extra/a.cpp", "<vector>").stdout)


class Skips(unittest.TestCase):
    def test_are_counted_by_reason(self) -> None:
        skipped = '<testcase><skipped message="tests/a.cpp:12&#x0A;no GPU&#x0A;"/></testcase>'
        result = run_script(
            "report_skips.py", {"api.xml": f"<testsuites><testcase/>{2 * skipped}</testsuites>"}
        )
        self.assertEqual(
            result.stdout, "Within those tests, 1 cases ran, 2 skipped\n  2 skipped in api: no GPU\n"
        )


class Dependencies(unittest.TestCase):
    def test_a_missing_one_names_the_system_packages(self) -> None:
        with tempfile.TemporaryDirectory() as build:
            options = ["-DCMAKE_DISABLE_FIND_PACKAGE_hwy=ON", "-DPEERLOOM_FETCH=OFF"]
            command = [os.environ["PEERLOOM_CMAKE"], "-S", ROOT, "-B", build, *options]
            result = subprocess.run(command, capture_output=True, text=True)
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("libhwy-dev", result.stderr)


if __name__ == "__main__":
    unittest.main()
