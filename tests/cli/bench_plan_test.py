"""`peerloom bench --plan`. PEERLOOM_CLI is the path of the binary."""

import itertools
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

CLI = os.environ["PEERLOOM_CLI"]
ROOT = Path(__file__).resolve().parents[2]
MSCCLPP = Path(os.environ.get("PEERLOOM_MSCCLPP_PLANS", ROOT.parent / "shared/mscclpp"))
# None is a power of two, and they run from less than an element per rank to many rounds.
ODD_SIZES = "-b 28 -e 1M -f 181"
PLACEMENTS = [
    f"--buffers {buffers} {place}"
    for buffers, place in itertools.product(("plain", "symmetric"), ("--in-place", "--out-of-place"))
]


def call(words: str, *more: object, text: str = "") -> subprocess.CompletedProcess[str]:
    environment = {name: value for name, value in os.environ.items() if name != "PEERLOOM_BACKEND"}
    command = [CLI, *words.split(), *map(str, more)]
    return subprocess.run(command, input=text, capture_output=True, text=True, timeout=300, env=environment)


def has_gpu() -> bool:
    return "cuda  device 0" in call("info").stdout


def move(kind: str, sources: list[list[Any]], destination: list[Any], part: int) -> dict[str, Any]:
    return {"kind": kind, "sources": sources, "destinations": [destination], "extent": [0, "input", part]}


def neighbour_sums(ranks: int = 3, split: int = 3) -> dict[str, Any]:
    """Output block 0 is the next rank's input, and block 1, in place the input, is the sum of both."""
    steps: list[list[Any]] = [[] for _ in range(ranks)]
    result = []
    for rank in range(ranks):
        before, after = (rank - 1) % ranks, (rank + 1) % ranks
        for part in range(split):
            steps[rank].append(move("copy", [[rank, "input", part]], [before, "packets", part], part))
        for part in range(split):
            theirs = [rank, "output", part]
            steps[rank].append(move("copy", [[rank, "packets", part]], theirs, part))
            steps[rank].append(
                move("reduce", [[rank, "input", part], theirs], [rank, "output", split + part], part)
            )
        copies = [[[after, "input", part]] for part in range(split)]
        result.append(copies + [[[rank, "input", part], [after, "input", part]] for part in range(split)])
    in_place = [[-1] * split + list(range(split))] * ranks
    collective = {
        "name": "neighbours",
        "input_blocks": 1,
        "output_blocks": 2,
        "in_place": in_place,
        "result": result,
    }
    return {
        "format": "peerloom-plan",
        "version": 1,
        "name": "pass on",
        "collective": collective,
        "split": split,
        "packet_chunks": split,
        "steps": steps,
    }


def running_total(blocks: int) -> dict[str, Any]:
    """One rank adds up its input blocks from the last to the first, rounding each time."""
    total = [0, "output", 0]
    inputs = [[0, "input", block] for block in reversed(range(blocks))]
    steps = [move("copy", inputs[:1], total, 0)] + [
        move("reduce", [total, term], total, 0) for term in inputs[1:]
    ]
    collective = {"name": "total", "input_blocks": blocks, "output_blocks": 1, "result": [[inputs]]}
    return {
        "format": "peerloom-plan",
        "version": 1,
        "name": "fold",
        "collective": collective,
        "steps": [steps],
    }


class PlanTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.file = Path(folder.name) / "a plan.json"

    def write(self, words: str) -> None:
        self.assertEqual(call(f"plan {words} -o", self.file).returncode, 0, words)

    def save(self, plan: dict[str, Any]) -> None:
        self.file.write_text(json.dumps(plan))

    def report(self, words: str) -> Any:
        """The JSON of a run that must succeed."""
        result = call(f"bench {words} --json --plan", self.file)
        self.assertEqual((result.returncode, result.stderr), (0, ""), words)
        report = json.loads(result.stdout)
        self.assertEqual({row["wrong"] for row in report["rows"]}, {0 if report["checked"] else None})
        return report

    def refused(self, words: str, advice: str, exit_code: int = 2) -> None:
        result = call(f"bench {words} --plan", self.file)
        self.assertEqual((result.returncode, result.stdout), (exit_code, ""), words)
        self.assertEqual(result.stderr.count("peerloom: "), 1, result.stderr)
        self.assertIn(advice, result.stderr)


class BuiltInCollectives(PlanTest):
    ALGORITHMS = (
        "all_reduce/two_shot_direct",
        "all_reduce/ring",
        "all_gather/direct",
        "reduce_scatter/one_shot_packets",
        "all_to_all/direct",
        "broadcast/direct --root 1",
        "reduce/tree --root 2",
        "gather/direct --root 1",
        "scatter/staged --root 2",
    )

    def run_in_every_placement(self, algorithms: tuple[str, ...], backend: str) -> None:
        for algorithm in algorithms:
            self.write(f"{algorithm} -n 3")
            for placement in PLACEMENTS:
                with self.subTest(f"{algorithm} {placement}"):
                    report = self.report(f"{ODD_SIZES} -d bf16 --backend {backend} {placement}")
                    self.assertTrue(report["checked"])

    def test_each_runs_in_every_placement(self) -> None:
        self.run_in_every_placement(self.ALGORITHMS, "cpu")

    @unittest.skipUnless(has_gpu(), "there is no CUDA device")
    def test_on_a_gpu(self) -> None:
        self.run_in_every_placement(self.ALGORITHMS[::2], "cuda")

    def test_the_plan_gives_what_the_arguments_leave_out(self) -> None:
        self.write("gather/direct -n 3 --root 2")
        self.save(json.loads(self.file.read_text()) | {"name": "mine"})
        for words in ("", "Gather -n 3 --root 2", "--ranks-as threads"):
            report = self.report(f"{words} -e 16")
            shown = [report[key] for key in ("collective", "ranks", "root", "buffers", "in_place")]
            self.assertEqual(shown, ["gather", 3, 2, "symmetric", False])
            self.assertEqual(report["rows"][0]["algorithm"], "mine")

    def test_every_operation_is_checked_in_any_order(self) -> None:
        self.write("all_reduce/ring -n 6")
        for op, kind in itertools.product(("prod", "avg", "premul_sum"), ("float32", "e5m2")):
            self.report(f"-b 3000 -e 3000 -o {op} -d {kind}")

    def test_it_joins_a_job_of_the_plans_size(self) -> None:
        self.write("all_reduce/ring -n 2")
        result = call("run -n 2 --", CLI, "bench", "-e", "16", "--plan", self.file)
        self.assertEqual((result.returncode, result.stdout.count("2 ranks as processes")), (0, 1))
        result = call("run -n 3 --", CLI, "bench", "--plan", self.file)
        self.assertEqual(result.returncode, 1)
        self.assertIn("the plan is for 2 ranks, but the job has 3", result.stderr)


class CustomCollectives(PlanTest):
    def run_in_every_placement(self, backend: str) -> None:
        self.save(neighbour_sums())
        for placement in PLACEMENTS:
            report = self.report(f"{ODD_SIZES} -d bf16 --backend {backend} {placement}")
            self.assertEqual((report["collective"], report["checked"]), ("neighbours", True))
            row = report["rows"][1]
            self.assertEqual((row["bytes"], row["count"]), (5068, 1267))
            self.assertAlmostEqual(row["busbw_gbs"], row["algbw_gbs"] / 2)

    def test_one_is_checked_in_every_placement(self) -> None:
        self.run_in_every_placement("cpu")

    @unittest.skipUnless(has_gpu(), "there is no CUDA device")
    def test_on_a_gpu(self) -> None:
        self.run_in_every_placement("cuda")

    def test_many_roundings_are_checked_while_the_type_holds_the_sums(self) -> None:
        self.save(running_total(12))
        for words in ("-d bf16", "-d e4m3", "-d e5m2 -o prod", "-d i8", "-d f64 -o max"):
            self.report(f"-b 50k -e 50k {words}")
        self.refused("-d e5m2", "sums 12 chunks")

    def test_with_no_stated_result_nothing_is_called_right(self) -> None:
        plan = neighbour_sums()
        for result in (None, [[[]] * 6] * 3):
            plan["collective"]["result"] = result
            self.save(plan)
            self.assertFalse(self.report("-e 4k")["checked"])
            table = call("bench -b 4k -e 4k --plan", self.file).stdout
            self.assertIn("its output is not checked", table)
            self.assertEqual(table.splitlines()[-1].split()[5], "N/A")

    def test_names_are_only_text(self) -> None:
        plan = neighbour_sums() | {"name": '{}"\x1b[2J\n*/'}
        plan["collective"]["name"] = "a\nb"
        self.save(plan)
        self.assertEqual(self.report("-e 16")["rows"][0]["algorithm"], plan["name"])
        table = call("bench -e 16 --plan", self.file).stdout
        self.assertNotIn("\x1b", table)
        self.assertEqual(sum(not line.startswith("#") for line in table.splitlines()), 1)

    def test_a_plan_needs_no_name(self) -> None:
        self.save(running_total(2) | {"name": ""})
        self.assertEqual(self.report("-e 16")["rows"][0]["algorithm"], "unnamed")

    def test_calls_that_it_does_not_have_are_refused(self) -> None:
        plan = running_total(3)
        self.save(plan)
        self.refused("-o avg", "sum, product, min or max")
        self.refused("-o premul_sum", "sum, product, min or max")
        self.refused("--root 0", "not for 'total'")
        self.refused("--in-place", "no rule")
        plan["collective"] |= {"output_blocks": 2, "result": None, "in_place": [[2, 0]]}
        self.save(plan | {"steps": [[]]})
        self.refused("--in-place", "no rule")


class Refusals(PlanTest):
    def test_an_unsound_plan_gets_its_findings(self) -> None:
        plan = neighbour_sums()
        del plan["steps"][1][-1]
        self.save(plan)
        self.refused("", "a plan.json: wrong_result: ", exit_code=1)

    def test_an_unreadable_one_is_a_bad_call(self) -> None:
        self.refused("", "a plan.json")
        self.file.write_text(json.dumps(neighbour_sums())[:100])
        self.refused("", "cut off")

    def test_arguments_must_agree_with_it(self) -> None:
        self.write("reduce/tree -n 3 --root 1")
        self.refused("all_reduce", "for the collective 'reduce'")
        self.refused("-n 4", "for 3 ranks, but -n asks for 4")
        self.refused("--root 0", "for root 1")
        self.refused("--algorithm tree", "not both")
        self.write("broadcast/tree -n 65")
        self.refused("", "up to 64 ranks")

    def test_a_pipe_serves_only_threads(self) -> None:
        text = json.dumps(neighbour_sums())
        self.assertEqual(call("bench -e 16 --plan /dev/stdin --ranks-as threads", text=text).returncode, 0)
        result = call("bench --plan /dev/stdin", text=text)
        self.assertEqual(result.returncode, 2)
        self.assertIn("--ranks-as threads", result.stderr)


@unittest.skipUnless(MSCCLPP.is_dir(), "PEERLOOM_MSCCLPP_PLANS names no folder of MSCCL++ plans")
class GeneratedPlans(PlanTest):
    def run_each_that_verifies(self, pattern: str, backend: str, most_ranks: int) -> None:
        checked = 0
        for self.file in sorted(MSCCLPP.glob(pattern)):
            verdict = json.loads(call("verify --json", self.file).stdout)
            if not verdict["sound"] or verdict["ranks"] > most_ranks:
                continue
            with self.subTest(self.file.stem):
                sizes = ODD_SIZES if verdict["states_result"] else "-b 5068 -e 5068"
                report = self.report(f"{sizes} --backend {backend}")
                self.assertEqual(report["checked"], verdict["states_result"])
                if verdict["states_result"]:
                    checked += 1
                    place = "--out-of-place" if report["in_place"] else "--in-place"
                    self.report(f"-b 300004 -e 300004 --backend {backend} --buffers plain {place}")
        self.assertGreater(checked, 0)

    def test_each_that_verifies_runs_exactly(self) -> None:
        self.run_each_that_verifies("plans/*.json", "cpu", 64)

    @unittest.skipUnless(has_gpu(), "there is no CUDA device")
    def test_on_a_gpu(self) -> None:
        self.run_each_that_verifies("plans/[!u]*.json", "cuda", 8)

    def test_no_unsound_one_runs(self) -> None:
        paths = sorted(MSCCLPP.glob("unsound/*.json"))
        self.assertTrue(paths)
        for self.file in paths:
            self.refused("", self.file.stem.split("-")[0] + ": ", exit_code=1)


if __name__ == "__main__":
    unittest.main()
