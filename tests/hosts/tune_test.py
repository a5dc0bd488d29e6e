"""Tuning across hosts, and then running and checking what was chosen."""

import json
from typing import Any

from jobs import CLI, HostsCase, Job

COLLECTIVES = ("all_reduce", "all_gather", "reduce_scatter")
SIZES = ("--backend", "cpu", "-b", "1k", "-e", "256k", "-f", "256")
LAYOUT = (2, 2)


class Tuning(HostsCase):
    def report(self, job: Job) -> Any:
        self.assert_succeeds(job)
        return json.JSONDecoder().raw_decode(job.text, job.text.index("{"))[0]

    def bench(self, collective: str, file: str) -> list[str | None]:
        """The tuned choices that ran. Only rank 0 is told of the file."""
        tell = 'if [ $RANK = 0 ]; then export PEERLOOM_TUNING="$0"; fi; exec "$@"'
        job = self.launch(LAYOUT, "sh", "-c", tell, file, CLI, "bench", collective, *SIZES, "--json")
        rows = self.report(job)["rows"]
        self.assertEqual({row["wrong"] for row in rows}, {0})
        return [row["tuned"] for row in rows]

    def test_three_collectives_are_tuned_and_stay_right(self) -> None:
        file = self.folder() / "tuning.json"
        tune = (CLI, "tune", *COLLECTIVES, *SIZES, "-o", str(file), "--time-limit", "100", "--json")
        report = self.report(self.launch(LAYOUT, *tune))
        self.assertEqual((report["ending"], report["hosts"], report["dropped"]), ("complete", 2, []))
        for collective in COLLECTIVES:
            rows = [row for row in report["rows"] if row["collective"] == collective]
            self.assertGreater(min(len(row["candidates"]) for row in rows), 1)
            chosen = [row["tuned"] if row["replaced"] else None for row in rows]
            self.assertEqual(self.bench(collective, str(file)), chosen)

        # Whichever won, a tuned plan must be seen to run, and one with other bits not to.
        content = json.loads(file.read_text())
        entry = next(entry for entry in content["entries"] if entry["collective"] == "all_reduce")
        self.assertEqual(entry["ranks_per_host"], list(LAYOUT))
        entry.pop("protocol", None)
        for algorithm, ran in (("hierarchical", "hierarchical (piece 16 KiB)"), ("one_shot", None)):
            forced = entry | {"max_bytes": 2**30, "algorithm": algorithm, "piece_bytes": 16384}
            file.write_text(json.dumps(content | {"entries": [forced]}))
            self.assertEqual(self.bench("all_reduce", str(file)), [ran, ran])
