"""Compiles the C++ adapter against the installed PyTorch, whose interfaces change from release to release."""

import fcntl
import hashlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import torch

from .._core import __version__
from .._errors import CompileError, Unavailable
from .._folders import get_include, get_library_dir

NAME = "peerloom_torch"
SOURCES = Path(__file__).parent / "csrc"
TORCH = Path(torch.__file__).parent
OLDEST_TORCH = "2.11"


def _cache_folder() -> Path:
    if given := os.environ.get("PEERLOOM_CACHE_DIR", "").strip():
        return Path(given).absolute() / "torch"
    xdg = os.environ.get("XDG_CACHE_HOME", "")
    return (
        Path(xdg if os.path.isabs(xdg) else os.path.expanduser("~/.cache")).absolute() / "peerloom" / "torch"
    )


def _library_name() -> str:
    """It names all that the binary depends on, which is no path: it needs only loaded libraries."""
    digest = hashlib.sha256()
    parts = [
        __version__,
        str(torch.__version__),
        torch.version.git_version,
        sysconfig.get_config_var("SOABI"),
    ]
    digest.update(repr(parts).encode())
    for path in sorted(SOURCES.glob("*pp")) + sorted(Path(get_include(), "peerloom").glob("*.hpp")):
        digest.update(path.read_bytes())
    digest.update(Path(__file__).read_bytes())
    return f"{NAME}-{digest.hexdigest()[:24]}.so"


def _compiler() -> list[str]:
    words = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if not shutil.which(words[0]):
        raise Unavailable(
            f"peerloom.torch needs a C++20 compiler, and there is no {words[0]}: install g++, or set CXX"
        )
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise Unavailable("peerloom.torch needs Python's headers: install python3-dev, or the like")
    return words


def _run(command: list[str]) -> None:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise CompileError(
            f"peerloom.torch does not compile against PyTorch {torch.__version__}:\n{result.stderr[-8000:]}"
        )


def _compile(library: Path) -> None:
    compiler = _compiler()
    print(
        f"peerloom: compiling its adapter for PyTorch {torch.__version__}, once, in {library.parent}",
        file=sys.stderr,
        flush=True,
    )
    flags = ["-std=c++20", "-O1", "-DNDEBUG", "-fPIC", "-fvisibility=hidden", "-w", "-I", get_include()]
    for folder in (TORCH / "include", sysconfig.get_path("include")):
        flags += ["-isystem", str(folder)]
    # PyTorch's headers take most of the time, so the files are compiled in two lots.
    sources = sorted(SOURCES.glob("*.cpp"))
    first = [source for source in sources if source.stem in ("module", "symmetric_memory", "team")]
    lots = [first, [source for source in sources if source not in first]]
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch, ThreadPoolExecutor() as pool:
        objects = [os.path.join(scratch, f"{index}.o") for index in range(len(lots))]
        commands = [
            [
                *compiler,
                *flags,
                *(word for other in lot[1:] for word in ("-include", str(other))),
                "-c",
                str(lot[0]),
                "-o",
                target,
            ]
            for lot, target in zip(lots, objects, strict=True)
        ]
        list(pool.map(_run, commands))
        linked = os.path.join(scratch, library.name)
        libraries = ["-lpeerloom", "-ltorch_python", "-ltorch_cpu", "-lc10"]
        _run(
            [
                *compiler,
                "-shared",
                "-s",
                *objects,
                "-L",
                get_library_dir(),
                "-L",
                str(TORCH / "lib"),
                *libraries,
                "-o",
                linked,
            ]
        )
        with open(linked, "rb") as file:
            os.fsync(file.fileno())
        os.replace(linked, library)


def build() -> Path:
    """The adapter's binary. Of the processes that find none, one compiles it and the others wait."""
    if torch.__version__ < OLDEST_TORCH:
        raise Unavailable(f"peerloom.torch needs PyTorch {OLDEST_TORCH} or later, not {torch.__version__}")
    library = _cache_folder() / _library_name()
    if library.exists():
        return library
    try:
        library.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with open(library.with_suffix(".lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not library.exists():
                _compile(library)
    except OSError as error:
        raise Unavailable(
            f"peerloom.torch cannot keep its adapter in {library.parent} ({error}): set PEERLOOM_CACHE_DIR"
        ) from error
    return library


def load() -> ModuleType:
    library = build()
    spec = importlib.util.spec_from_file_location(NAME, library)
    assert spec is not None and spec.loader is not None
    try:
        module = importlib.util.module_from_spec(spec)
    except ImportError as error:
        raise Unavailable(
            f"peerloom.torch cannot load its adapter; delete it to have it compiled again: {error}"
        ) from error
    spec.loader.exec_module(module)
    return module
