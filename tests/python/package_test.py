import subprocess
import sys
from pathlib import Path

import peerloom as pl


def test_the_package_holds_the_headers_and_the_library() -> None:
    assert (Path(pl.get_include()) / "peerloom/peerloom.hpp").is_file()
    assert (Path(pl.get_library_dir()) / "libpeerloom.so").is_file()


def test_the_command_has_the_package_s_version() -> None:
    assert pl.__version__ in subprocess.check_output([sys.executable, "-m", "peerloom", "--version"], text=True)
