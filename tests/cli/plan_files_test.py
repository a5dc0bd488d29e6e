"""`peerloom plan`, `verify` and `show`. PEERLOOM_CLI is the path of the binary."""

import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

CLI = os.environ["PEERLOOM_CLI"]
ROOT = Path(__file__).resolve().parents[2]
SAMPLE = ROOT / "tests/plan/samples/version_1.json"
MSCCLPP = Path(os.environ.get("PEERLOOM_MSCCLPP_PLANS", ROOT.parent / "shared/mscclpp"))


def call(*arguments: object) -> subprocess.CompletedProcess[str]:
    return subprocess.run([CLI, *map(str, arguments)], capture_output=True, text=True, timeout=120)


def findings_in(path: Path) -> list[dict]:
    result = call("verify", path, "--json")
    findings = json.loads(result.stdout)["findings"]
    assert result.returncode == (1 if findings else 0), result
    return findings


class Commands(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.file = Path(folder.name) / "plan.json"
        self.svg = Path(folder.name) / "plan.svg"
        self.plan = json.loads(SAMPLE.read_text())

    def save(self) -> Path:
        self.file.write_text(json.dumps(self.plan))
        return self.file

    def draw(self) -> ElementTree.Element:
        self.assertEqual(call("show", self.save(), "--svg", self.svg).returncode, 0)
        return ElementTree.parse(self.svg).getroot()

    def test_every_algorithm_that_info_lists_is_written_and_verifies(self) -> None:
        sections = re.findall(r"Algorithms for (\w+)\n((?:  .*\n)+)", call("info").stdout)
        self.assertTrue(sections)
        for collective, lines in sections:
            for name in re.findall(r"^  (\w+)", lines, re.MULTILINE):
                result = call("plan", f"{collective}/{name}", "-n", 4, "--ranks-per-host", 2, "-o", self.file)
                self.assertEqual((result.returncode, result.stderr), (0, ""), name)
                self.assertEqual(json.loads(self.file.read_text())["hosts"], [0, 0, 1, 1])
                self.assertEqual(findings_in(self.file), [], name)

    def test_a_plan_of_mscclpp_is_told_by_its_content(self) -> None:
        self.assertEqual(findings_in(SAMPLE.with_name("mscclpp.json")), [])
        self.assertIn(": all_to_all on 2 ranks", call("show", SAMPLE.with_name("mscclpp.json")).stdout)

    def test_a_root_goes_into_the_file_and_the_listing(self) -> None:
        self.assertEqual(call("plan", "gather/staged", "-n", 3, "--root", 2, "-o", self.file).returncode, 0)
        self.assertEqual(findings_in(self.file), [])
        self.assertIn("gather on 3 ranks, root 2", call("show", self.file).stdout)
        self.plan = json.loads(self.file.read_text()) | {"root": 1}
        self.assertEqual({finding["kind"] for finding in findings_in(self.save())}, {"bounds"})

    def test_a_name_that_several_collectives_have_says_which_was_taken(self) -> None:
        result = call("plan", "one_shot_packets", "-n", 2, "-o", self.file)
        self.assertEqual(result.returncode, 0)
        self.assertIn("taking all_reduce/one_shot_packets", result.stderr)

    def test_a_bad_call_or_file_exits_with_2_and_writes_nothing(self) -> None:
        for words, arguments in {
            "all_reduce/one_shot": ["plan", "spiral", "-n", 2, "-o", self.file],
            "1 to 1024": ["plan", "all_reduce/one_shot", "-n", 0, "-o", self.file],
            "all_reduce has no root": ["plan", "all_reduce/ring", "-n", 2, "--root", 1, "-o", self.file],
            "from 0 to 2": ["plan", "reduce/tree", "-n", 3, "--root", 3, "-o", self.file],
            f"cannot read {self.file}": ["verify", self.file],
            "line 1, column 1": ["show", ROOT / "dev", "--svg", self.file],
            "0 to 1": ["show", SAMPLE, "--kernel", "--rank", 2],
        }.items():
            result = call(*arguments)
            self.assertEqual((result.returncode, result.stdout), (2, ""), arguments)
            self.assertIn(words, result.stderr)
        self.assertFalse(self.file.exists())

    def test_a_finding_has_its_place_and_is_marked_and_red(self) -> None:
        self.assertNotIn("#d1242f", [node.get("fill") for node in self.draw().iter()])
        self.plan["steps"][1][1]["destinations"] = [[1, "output", 9]]
        [finding] = findings_in(self.save())
        self.assertEqual(finding["kind"], "bounds")
        self.assertEqual(finding["places"], [{"rank": 1, "worker": 0, "step": 1}])
        self.assertRegex(call("show", self.file).stdout, r"\n! +1 .*reduce packets\[0\] \+ input\[0\]")
        self.assertIn("#d1242f", [node.get("fill") for node in self.draw().findall(".//{*}rect")])
        refused = call("show", self.file, "--kernel")
        self.assertEqual((refused.returncode, refused.stdout), (1, ""))

    def test_the_picture_has_a_lane_per_worker_and_an_arrow_per_transfer(self) -> None:
        self.plan["workers"] = 2
        self.plan["steps"][0][1]["worker"] = 1
        classes = [node.get("class") for node in self.draw().iter()]
        self.assertEqual((classes.count("lane"), classes.count("packets")), (3, 2))

    def test_a_name_is_only_text(self) -> None:
        kernel = call("show", SAMPLE, "--kernel").stdout
        self.assertIn("run_plan", kernel)
        self.plan["name"] = '</text><script>&"*/\n#error\x1b\x00\uffff' + "é" * 60
        picture = self.draw()
        self.assertEqual(picture.findall(".//{*}script"), [])
        self.assertIn("</text><script>&", "".join(picture.itertext()))
        self.assertNotIn("\x1b", call("show", self.file).stdout)
        self.assertEqual(call("show", self.file, "--kernel").stdout, kernel)


@unittest.skipUnless(MSCCLPP.is_dir(), "PEERLOOM_MSCCLPP_PLANS names no folder of MSCCL++ plans")
class GeneratedPlans(unittest.TestCase):
    def test_each_collective_verifies_or_has_its_known_race(self) -> None:
        races = {
            "exec-reduce_nvls": "only a relaxed signal",
            "exec-reduce_nvls_pipeline": "only a relaxed signal",
            "single-allgather_nvls_zero_copy": "only a relaxed signal",
            "default-reducescatter_2x4_tbg1": "only a packet",
            "default-reducescatter_2x8_tbg1": "only a packet",
        }
        paths = sorted(MSCCLPP.glob("plans/*.json"))
        self.assertTrue(paths)
        for path in paths:
            with self.subTest(path.stem):
                findings = findings_in(path)
                kinds = {finding["kind"] for finding in findings}
                if path.stem.startswith("unit-"):
                    self.assertLessEqual(kinds, {"deadlock", "unbalanced", "race"})
                elif path.stem in races:
                    self.assertEqual(kinds, {"race"})
                    self.assertIn(races[path.stem], str(findings))
                else:
                    self.assertEqual(findings, [])

    def test_each_unsound_plan_is_refused_for_the_reason_in_its_name(self) -> None:
        paths = sorted(MSCCLPP.glob("unsound/*.json"))
        self.assertTrue(paths)
        for path in paths:
            self.assertIn(path.stem.split("-")[0], [finding["kind"] for finding in findings_in(path)], path)


if __name__ == "__main__":
    unittest.main()
