"""Runs clang-tidy on C++ files, and remembers outside the checkout which inputs were clean.

Usage: tidy.py LLVM_VERSION BUILD_FOLDER FILE...

A verdict is filed under a hash of the tool's version, its configuration, the compiler's flags, and every file
that the preprocessor reads, comments and all. A header is checked with the sources that include it, or alone.
"""

import functools
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "peerloom-dev" / "tidy"


@dataclass(frozen=True)
class Unit:
    path: Path
    flags: list[str]
    inputs: list[Path] | None
    """None if a header is missing."""


@functools.cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@functools.cache
def standard_library_flags(compiler: str) -> list[str]:
    """Clang would take the newest GCC's standard library, which may not be the build's, or be absent."""
    libgcc = subprocess.check_output([compiler, "-print-libgcc-file-name"], text=True).strip()
    return [f"--gcc-install-dir={Path(libgcc).parent}"] if libgcc.endswith("libgcc.a") else []


def read_flags(build: Path) -> dict[Path, list[str]]:
    flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        compiler, *words = shlex.split(entry["command"])
        words = [word for word in words[: words.index("-o")] if word != "-Werror"]
        flags[Path(entry["file"]).resolve()] = words + standard_library_flags(compiler)
    return flags


class Tidy:
    def __init__(self, version: str, build: Path) -> None:
        self.tidy = [f"clang-tidy-{version}", "--quiet", f"--config-file={ROOT / '.clang-tidy'}"]
        self.clang = f"clang++-{version}"
        self.build = build
        self.tool = subprocess.check_output([self.clang, "--version"], text=True) + digest(
            ROOT / ".clang-tidy"
        )

    def scan(self, path: Path, flags: list[str]) -> Unit:
        result = subprocess.run([self.clang, *flags, "-M", path], capture_output=True, text=True)
        names = shlex.split(result.stdout.replace("\\\n", " "))[1:]
        return Unit(path, flags, [Path(name).resolve() for name in names] if result.returncode == 0 else None)

    def verdict_file(self, unit: Unit) -> Path:
        text = "\n".join([self.tool, *unit.flags, *(f"{path} {digest(path)}" for path in unit.inputs or [])])
        # Without the checkout's own place, so that all checkouts share verdicts.
        text = text.replace(str(self.build), "<build>").replace(str(ROOT), "<root>")
        return CACHE / hashlib.sha256(text.encode()).hexdigest()

    def check(self, unit: Unit) -> bool:
        verdict = self.verdict_file(unit)
        if unit.inputs and verdict.exists():
            return True
        result = subprocess.run([*self.tidy, unit.path, "--", *unit.flags], capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, flush=True)
            return False
        try:
            CACHE.mkdir(parents=True, exist_ok=True)
            verdict.touch()
        except OSError as error:
            print(f"cannot remember that {unit.path} is clean: {error}")
        return True


def needs_more_than_a_compiler(unit: Unit) -> bool:
    """Whether a file that the build leaves out needs CUDA, or a library that is not installed."""
    return unit.inputs is None or unit.path.is_relative_to(ROOT / "include/peerloom/device")


def main(version: str, build: Path, files: list[Path]) -> int:
    tidy = Tidy(version, build)
    flags = read_flags(build)
    usual_flags = [
        "-xc++",
        *next(words for path, words in flags.items() if path.is_relative_to(ROOT / "src")),
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        units = list(pool.map(lambda path: tidy.scan(path, flags[path]), [f for f in files if f in flags]))
        reached = {path for unit in units for path in unit.inputs or [unit.path]}
        for unit in pool.map(
            lambda path: tidy.scan(path, usual_flags), [f for f in files if f not in reached]
        ):
            if needs_more_than_a_compiler(unit):
                print(f"format only, as it needs CUDA or another library: {os.path.relpath(unit.path, ROOT)}")
            else:
                units.append(unit)
        # The slowest first, so that no core idles at the end.
        units.sort(key=lambda unit: -len(unit.inputs or []))
        failures = list(pool.map(tidy.check, units)).count(False)
    print(f"clang-tidy: findings in {failures} of {len(units)} files")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2]).resolve(), [Path(name).resolve() for name in sys.argv[3:]]))
