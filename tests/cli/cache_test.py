"""`peerloom cache`. PEERLOOM_CLI is the path of the binary."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

CLI = os.environ["PEERLOOM_CLI"]


class Cache(unittest.TestCase):
    def setUp(self) -> None:
        temporary = tempfile.TemporaryDirectory()
        self.addCleanup(temporary.cleanup)
        self.folder = Path(temporary.name) / "kernels"

    def call(self, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        environment = os.environ | {"PEERLOOM_CACHE_DIR": str(self.folder)} | variables
        return subprocess.run([CLI, *arguments], capture_output=True, text=True, timeout=300, env=environment)

    def test_a_folder_that_is_not_there_is_empty_and_is_not_made(self) -> None:
        self.assertEqual(
            self.call("cache", "list").stdout, f"{self.folder}: 0 entries, 0 B of at most 256 MiB\n"
        )
        self.assertEqual(self.call("cache", "clear").stdout, f"{self.folder}: removed 0 entries\n")
        self.assertFalse(self.folder.exists())

    def test_it_shows_a_damaged_entry_and_clears_only_its_own_files(self) -> None:
        self.folder.mkdir()
        (self.folder / f"{'ab' * 16}.kernel").write_text("cut")
        (self.folder / "notes.txt").write_text("mine")
        self.assertRegex(
            self.call("cache", "LIST").stdout, r"1 entry.*\n.*\nabababababab .* 3 B +\(damaged\)\n"
        )
        self.assertIn("removed 1 entry", self.call("cache", "clear").stdout)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["notes.txt"])

    def test_a_bad_call_says_what_would_be_right(self) -> None:
        for arguments, variables, advice in (
            (["cache"], {}, "ACTION"),
            (["cache", "purge"], {}, "list, clear"),
            (["cache", "list"], {"PEERLOOM_CACHE_BYTES": "-1"}, "takes a size in bytes"),
            (
                ["cache", "list"],
                {"PEERLOOM_CACHE_DIR": "", "XDG_CACHE_HOME": "", "HOME": ""},
                "PEERLOOM_CACHE_DIR",
            ),
        ):
            result = self.call(*arguments, **variables)
            self.assertEqual(result.returncode, 2, arguments)
            self.assertIn(advice, result.stderr)

    def test_a_folder_that_cannot_be_read_is_a_failure(self) -> None:
        self.folder.write_text("a file")
        result = self.call("cache", "list")
        self.assertEqual(result.returncode, 1)
        self.assertIn(str(self.folder), result.stderr)


if __name__ == "__main__":
    unittest.main()
