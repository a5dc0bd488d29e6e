"""The device API under the user's own compiler.

Usage: compilers_test.py nvcc|icpx PATH. It exits with 77 if there is no such program.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LIBRARIES = Path(os.environ["PEERLOOM_BUILD_DIR"]) / "lib"


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, timeout=500).stdout


def main(kind: str, compiler: str) -> int:
    if not os.access(compiler, os.X_OK):
        print(f"{kind} is not installed")
        return 77
    flags = ["-std=c++20", "-O2", f"-I{ROOT / 'include'}"]
    if kind == "nvcc":
        flags += ["-arch=sm_80", "-Werror=all-warnings", "-Xcompiler=-Wall,-Wextra,-Werror"]
        only_check = ["-ptx"]
    else:
        flags += ["-fsycl", "-Wall", "-Wextra", "-Werror", "-xc++"]
        only_check = ["-fsyntax-only"]
    runtime = Path(compiler).resolve().parents[1] / "lib"
    link = [f"-L{LIBRARIES}", f"-L{runtime}", "-lpeerloom", "-Xlinker", f"-rpath={LIBRARIES}:{runtime}"]
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "program"
        output(compiler, *flags, *only_check, ROOT / "tests/api/kernels/talk.cu", "-o", program)
        output(compiler, *flags, ROOT / "tests/project/own_kernel.cu", *link, "-o", program)
        printed = sorted(output(os.environ["PEERLOOM_CLI"], "run", "-n", "2", "--", program).splitlines())
    if kind == "nvcc" and printed == ["no device"] * 2:
        print("compiled, but there is no GPU to run it")
        return 77
    print(printed)
    return 0 if printed == ["0:10", "1:6"] else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
