"""Counts the cases in a folder of GoogleTest's XML reports, and says how many were skipped and why."""

import re
import sys
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree


def main(folder: Path) -> None:
    cases = 0
    skips: Counter[tuple[str, str]] = Counter()
    for report in sorted(folder.glob("*.xml")):
        for case in ElementTree.parse(report).iter("testcase"):
            cases += 1
            if (skip := case.find("skipped")) is not None:
                reason = re.sub(r"^.*:\d+\s*", "", skip.get("message", ""), count=1)
                skips[report.stem, " ".join(reason.split()) or "no reason given"] += 1
    if cases:
        print(f"Within those tests, {cases - skips.total()} cases ran, {skips.total()} skipped")
    for (executable, reason), count in skips.items():
        print(f"  {count} skipped in {executable}: {reason}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
