"""Compiles the C++ adapter against the installed PyTorch, whose interfaces change from release to release."""

import contextlib
import fcntl
import hashlib
import importlib.machinery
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
IN_MEMORY = Path("/proc/self/fd")


def _cache_folder() -> Path:
    if given := os.environ.get("PEERLOOM_CACHE_DIR", "").strip():
        return Path(given).absolute() / "torch"
    xdg = os.environ.get("XDG_CACHE_HOME", "")
    return (
        Path(xdg if os.path.isabs(xdg) else os.path.expanduser("~/.cache")).absolute() / "peerloom" / "torch"
    )


def _key_of_sources() -> str:
    """All that the binary depends on but the compiler. That is no path: it needs only loaded libraries."""
    digest = hashlib.sha256()
    parts = [
        __version__,
        str(torch.__version__),
        torch.version.git_version,
        sysconfig.get_config_var("SOABI"),
    ]
    digest.update(repr(parts).encode())
    headers = Path(get_include(), "peerloom")
    for path in sorted(SOURCES.glob("*pp")) + sorted([*headers.glob("*.hpp"), *headers.glob("detail/*.hpp")]):
        digest.update(path.read_bytes())
    digest.update(Path(__file__).read_bytes())
    return digest.hexdigest()[:24]


def _compiler() -> list[str]:
    words = shlex.split(os.environ.get("CXX", "")) or ["c++"]
    if not shutil.which(words[0]):
        raise Unavailable(
            f"peerloom.torch needs a C++20 compiler, and there is no {words[0]}: install g++, or set CXX"
        )
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise Unavailable("peerloom.torch needs Python's headers: install python3-dev, or the like")
    return words


def _key_of(compiler: list[str]) -> str:
    version = subprocess.run([*compiler, "--version"], capture_output=True, env=os.environ | {"LC_ALL": "C"})
    return hashlib.sha256(repr(compiler).encode() + version.stdout).hexdigest()[:12]


def _say(message: str) -> None:
    print(f"peerloom: {message}", file=sys.stderr, flush=True)


def _run(command: list[str]) -> None:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        raise CompileError(
            f"peerloom.torch does not compile against PyTorch {torch.__version__}:\n{result.stderr[-8000:]}"
        )


def _compile(compiler: list[str]) -> bytes:
    flags = ["-std=c++20", "-O1", "-DNDEBUG", "-fPIC", "-fvisibility=hidden", "-w", "-I", get_include()]
    for folder in (TORCH / "include", sysconfig.get_path("include")):
        flags += ["-isystem", str(folder)]
    # PyTorch's headers take most of the time, so the files are compiled in two lots.
    sources = sorted(SOURCES.glob("*.cpp"))
    first = [source for source in sources if source.stem in ("module", "symmetric_memory", "team")]
    lots = [first, [source for source in sources if source not in first]]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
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
        linked = os.path.join(scratch, f"{NAME}.so")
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
        return Path(linked).read_bytes()


def _is_whole(library: Path) -> bool:
    """An entry ends with its own digest, since loading one that is cut short would end in SIGBUS."""
    try:
        entry = library.read_bytes()
    except OSError:
        return False
    return hashlib.sha256(entry[:-32]).digest() == entry[-32:]


def _keep(binary: bytes, library: Path) -> Path:
    try:
        with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
            draft = Path(scratch, library.name)
            draft.write_bytes(binary + hashlib.sha256(binary).digest())
            return draft.replace(library)
    except OSError as error:
        _say(
            f"cannot keep its adapter in {library.parent} ({error.strerror}), so every process compiles it: "
            "set PEERLOOM_CACHE_DIR"
        )
    # It stays open, since the loader would take a later file of the same number for this one.
    descriptor = os.memfd_create(NAME)
    with open(descriptor, "wb", closefd=False) as file:
        file.write(binary)
    return IN_MEMORY / str(descriptor)


def build() -> Path:
    """The adapter's binary. Of the processes that find none, one compiles it and the others wait."""
    if torch.__version__ < OLDEST_TORCH:
        raise Unavailable(f"peerloom.torch needs PyTorch {OLDEST_TORCH} or later, not {torch.__version__}")
    folder, stem = _cache_folder(), f"{NAME}-{_key_of_sources()}"
    try:
        compiler = _compiler()
    except Unavailable:
        # An image or a compute node may have the cache, but not the tools that filled it.
        with contextlib.suppress(OSError, StopIteration):
            return next(filter(_is_whole, sorted(folder.glob(f"{stem}-*.so"))))
        raise
    library = folder / f"{stem}-{_key_of(compiler)}.so"
    if _is_whole(library):
        return library
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            fcntl.flock(held.enter_context(open(library.with_suffix(".lock"), "w")), fcntl.LOCK_EX)
        if _is_whole(library):
            return library
        _say(f"compiling its adapter for PyTorch {torch.__version__}, once, for {folder}")
        return _keep(_compile(compiler), library)


def load() -> ModuleType:
    loader = importlib.machinery.ExtensionFileLoader(NAME, str(build()))
    spec = importlib.util.spec_from_loader(NAME, loader)
    assert spec is not None
    try:
        module = importlib.util.module_from_spec(spec)
    except ImportError as error:
        raise Unavailable(
            f"peerloom.torch cannot load its adapter; delete it to have it compiled again: {error}"
        ) from error
    loader.exec_module(module)
    return module
