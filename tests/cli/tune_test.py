"""`peerloom tune`, and `bench` with what it writes. PEERLOOM_CLI is the path of the binary."""

import json
import os
import signal
import subprocess
import tempfile
import unittest
from html.parser import HTMLParser
from pathlib import Path
from typing import Any

CLI = os.environ["PEERLOOM_CLI"]
COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter", "all_to_all")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PEERLOOM_BACKEND"}
HOSTILE = '</title><script>alert("x")</script>&'


class Page(HTMLParser):
    def __init__(self, path: Path) -> None:
        super().__init__()
        self.tags: list[str] = []
        self.attributes: set[str] = set()
        self.text = ""
        self.feed(path.read_text())

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data: str) -> None:
        self.text += data + "\n"


class TuneTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.file = self.folder / "t.json"

    def call(self, words: str, **variables: str) -> subprocess.CompletedProcess[str]:
        command = [CLI, *words.split()]
        environment = ENVIRONMENT | variables
        return subprocess.run(
            command, capture_output=True, text=True, timeout=500, env=environment, cwd=self.folder
        )

    def report(self, words: str, **variables: str) -> Any:
        result = self.call(f"{words} --json", **variables)
        self.assertEqual(result.returncode, 0, result.stderr)
        return json.loads(result.stdout)

    def tune(self, words: str, **variables: str) -> Any:
        return self.report(f"tune {words} -o t.json", **variables)

    def bench(self, words: str, **variables: str) -> Any:
        rows = self.report(f"bench {words}", PEERLOOM_TUNING="t.json", **variables)["rows"]
        self.assertEqual({row["wrong"] for row in rows}, {0})
        return rows

    def entries(self) -> Any:
        return json.loads(self.file.read_text())["entries"]

    def force(self, ranks: int, plans: tuple[Any, ...] = (), **fields: Any) -> None:
        """Writes a file with one entry, for every plain all-reduce."""
        device = self.report("bench all_reduce -e 16")["device"]
        entry = {"device": device, "backend": "cpu", "ranks_per_host": [ranks], "collective": "all_reduce"}
        entry |= {"type": "float32", "buffers": "plain", "min_bytes": 0, "max_bytes": 2**40, **fields}
        content = {"format": "peerloom-tuning", "version": 1, "entries": [entry], "plans": plans}
        self.file.write_text(json.dumps(content))

    def plan(self, algorithm: str, ranks: int, name: str) -> Any:
        self.assertEqual(self.call(f"plan all_reduce/{algorithm} -n {ranks} -o plan.json").returncode, 0)
        return json.loads((self.folder / "plan.json").read_text()) | {"name": name}


class Searching(TuneTest):
    def test_bench_runs_what_was_chosen_for_each_collective(self) -> None:
        sizes = "-n 2 -b 256 -e 256k -f 32"
        report = self.tune(f"{' '.join(COLLECTIVES)} {sizes} --time-limit 400")
        self.assertEqual((report["ending"], report["dropped"]), ("complete", []))
        for collective in COLLECTIVES:
            for buffers in ("plain", "symmetric"):
                ran = {row["bytes"]: row for row in self.bench(f"{collective} {sizes} --buffers {buffers}")}
                rows = [r for r in report["rows"] if (r["collective"], r["buffers"]) == (collective, buffers)]
                self.assertIn(256 << 10, [row["bytes"] for row in rows])
                for row in rows:
                    self.assertEqual(ran[row["bytes"]]["tuned"], row["tuned"] if row["replaced"] else None)
                    self.assertEqual(
                        row["default_us"] > row["tuned_us"] * (1 + row["margin"]), row["replaced"]
                    )

    def test_a_plan_that_fails_is_dropped_and_the_rest_compete(self) -> None:
        broken = self.plan("two_shot_direct", 3, "broken")
        broken["steps"][0] = [step for step in broken["steps"][0] if step["kind"] != "signal"]
        plans = (broken, self.plan("ring", 3, "round"), self.plan("two_shot_direct", 3, HOSTILE))
        for number, plan in enumerate(plans):
            (self.folder / f"{number}.json").write_text(json.dumps(plan))
        report = self.tune("-n 3 -b 96k -e 96k --plan 0.json --plan 1.json --plan 2.json --report r.html")
        self.assertRegex("\n".join(report["dropped"]), "^dropped broken.*unsound.*\ndropped round.*bits.*$")
        for row in report["rows"]:
            self.assertIn(f"{HOSTILE} [own]", [candidate["name"] for candidate in row["candidates"]])
        page = Page(self.folder / "r.html")
        self.assertIn(HOSTILE, page.text)
        self.assertEqual((page.tags.count("svg"), page.tags.count("script")), (4, 0))
        self.assertEqual(page.attributes & {"src", "href"}, set())

    def test_two_tuners_add_to_one_file(self) -> None:
        self.force(2, device="Abacus", algorithm="tree")
        commands = [[CLI, "tune", name, "-n2", "-e64", "-o", self.file] for name in COLLECTIVES[1:3]]
        tuners = [subprocess.Popen(words, stdout=subprocess.DEVNULL, env=ENVIRONMENT) for words in commands]
        self.assertEqual([tuner.wait(300) for tuner in tuners], [0, 0])
        self.assertEqual({entry["collective"] for entry in self.entries()}, set(COLLECTIVES[:3]))

    def test_an_interrupt_keeps_what_was_found(self) -> None:
        for ranks in ("processes", "threads"):
            self.file.unlink(missing_ok=True)
            words = (
                f"tune {' '.join(COLLECTIVES)} -n 2 -f 2 --ranks-as {ranks} -o t.json --report {ranks}.html"
            )
            with subprocess.Popen(
                [CLI, *words.split()],
                stdout=subprocess.PIPE,
                text=True,
                env=ENVIRONMENT,
                cwd=self.folder,
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            ) as tuner:
                next(line for line in tuner.stdout if not line.startswith("#"))
                tuner.send_signal(signal.SIGINT)
                self.assertIn("interrupted", tuner.stdout.read())
            self.assertEqual(tuner.returncode, -signal.SIGINT)
            self.assertEqual(self.entries()[0]["min_bytes"], 16)
            self.assertIn("interrupted", Page(self.folder / f"{ranks}.html").text)

    def test_the_time_limit_ends_it(self) -> None:
        self.assertEqual(self.tune("all_reduce -n 2 -e 1M --time-limit 0.01")["ending"], "out_of_time")

    def test_on_sycl(self) -> None:
        if self.call("bench all_gather -e 16 --backend sycl").returncode != 0 and "CI" not in os.environ:
            self.skipTest("there is no SYCL device")
        words = "all_to_all -n 2 -b 256k -e 256k --buffers plain --backend sycl"
        report = self.tune(f"{words} --time-limit 400")
        self.assertEqual(report["dropped"], [])
        self.assertGreater(len(report["rows"][0]["candidates"]), 2)
        self.assertEqual({entry["backend"] for entry in self.entries()}, {"sycl"})
        self.bench(words)

    def test_a_bad_call_says_what_would_be_right(self) -> None:
        self.plan("ring", 3, "")
        for words, phrase in (
            ("-n 2 -o t.json", "the collective is missing"),
            ("broadcast -n 2 -o t.json", "not for broadcast"),
            ("all_reduce -n 2", "-o is missing"),
            ("all_reduce -n 2 -o no/t.json", "cannot write no/t.json"),
            ("all_reduce -n 2 -o t.json --report no/r.html", "cannot write no/r.html"),
            ("all_reduce -n 2 -o t.json --report ./t.json", "the same file"),
            ("all_reduce -n 2 -o t.json --time-limit soon", "a positive number"),
            ("all_reduce -n 2 -o t.json -d f32,real", "'real' is not one of"),
            ("all_gather -n 8 -o t.json -e 16", "no size reaches the 32 bytes"),
            ("all_reduce -n 2 -o t.json --plan plan.json", "is for 3 ranks"),
            ("all_gather -n 3 -o t.json --plan plan.json", "not being tuned"),
            ("all_reduce -n 2 -o plan.json", "is no tuning file"),
        ):
            result = self.call(f"tune {words}")
            self.assertEqual((result.returncode, result.stderr.count("\n")), (2, 1), words)
            self.assertIn(phrase, result.stderr)

    def test_under_a_launcher_a_bad_report_is_refused_before_the_search(self) -> None:
        result = self.call(f"run -n 2 -- {CLI} tune all_reduce -e 16 -o t.json --report no/r.html")
        self.assertIn("cannot write no/r.html", result.stderr)
        self.assertFalse(self.file.exists())


class Loading(TuneTest):
    def test_a_plan_of_the_user_loads_from_the_file_alone(self) -> None:
        self.force(3, (self.plan("one_shot", 3, "mine"),), plan=0, piece_bytes=4096)
        (self.folder / "plan.json").unlink()
        self.assertEqual({row["algorithm"] for row in self.bench("all_reduce -n 3 -e 1M")}, {"mine"})
        table = self.call("bench all_reduce -n 3 -e 16", PEERLOOM_TUNING="t.json").stdout
        self.assertIn("mine (tuned: piece 4 KiB)", table)

    def test_an_unsound_plan_never_runs(self) -> None:
        plan = self.plan("one_shot", 2, "mine")
        plan["steps"][0] = [step for step in plan["steps"][0] if step["kind"] != "wait"]
        self.force(2, (plan,), plan=0)
        result = self.call("bench all_reduce -n 2 -e 16", PEERLOOM_TUNING="t.json")
        self.assertNotEqual(result.returncode, 0)
        self.assertIn("t.json: entries[0] cannot run: the plan is unsound", result.stderr)

    def test_what_is_ignored_gets_a_note(self) -> None:
        for fields, phrase in (
            ({"device": "Abacus"}, "other hardware"),
            ({}, "PEERLOOM_REDUCTION_ORDER=any"),
        ):
            self.force(3, algorithm="ring", **fields)
            result = self.call("bench all_reduce -n 3 -e 4k", PEERLOOM_TUNING="t.json")
            self.assertEqual((result.returncode, result.stderr.count(phrase)), (0, 1), result.stderr)
            self.assertNotIn("ring (", result.stdout)
        rows = self.bench("all_reduce -n 3 -e 4k", PEERLOOM_REDUCTION_ORDER="any")
        self.assertEqual({row["tuned"] for row in rows}, {"ring"})

    def test_a_damaged_file_is_an_error_with_its_place(self) -> None:
        self.file.write_text('{"format": "peerloom-tuning",\n "version": 1, ]')
        result = self.call("bench all_reduce -n 2", PEERLOOM_TUNING="t.json")
        self.assertEqual(result.returncode, 2)
        self.assertIn("t.json: line 2, column 16", result.stderr)

    def test_the_report_of_bench_has_every_algorithm(self) -> None:
        self.report("bench broadcast -n 3 --root 1 -b 0 -e 64k -f 128 --buffers symmetric --report r.html")
        page = Page(self.folder / "r.html")
        self.assertEqual(page.tags.count("svg"), 2)
        self.assertLessEqual({"direct", "staged", "ring", "tree", "Winner"}, set(page.text.splitlines()))
