"""Runs one file of unittest cases, and reports its skips as GoogleTest does, for scripts/report_skips.py.

Usage: run_module.py FILE REPORT
"""

import sys
import unittest
from pathlib import Path
from xml.etree import ElementTree


def main(module: Path, report: Path) -> int:
    result = unittest.TextTestRunner().run(unittest.defaultTestLoader.discover(module.parent, module.name))
    suite = ElementTree.Element("testsuite")
    cases = [ElementTree.SubElement(suite, "testcase") for _ in range(result.testsRun)]
    for case, (_, reason) in zip(cases, result.skipped, strict=False):
        ElementTree.SubElement(case, "skipped", message=reason)
    report.parent.mkdir(exist_ok=True)
    ElementTree.ElementTree(suite).write(report)
    return 0 if result.wasSuccessful() and cases else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
