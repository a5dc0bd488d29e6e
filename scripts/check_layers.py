"""Checks from the includes that each part of the tree uses only what lies below it.

Usage: check_layers.py [ROOT]
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')
SOURCES = {".cpp", ".hpp", ".h", ".inc", ".cu", ".cuh"}
PARTS = ("include", "src", "cli", "nccl", "python", "examples", "tests", "benchmarks")

# The public classes whose bodies are in src/api. The other public headers hold value types.
API_HEADERS = {
    f"include/peerloom/{name}.hpp"
    for name in [
        "autotune",
        "bundle",
        "device",
        "fused",
        "gemm",
        "group",
        "halo",
        "peer_pool",
        "peerloom",
        "plan",
        "program",
        "symmetric",
    ]
}
CLI_MAY_USE = (
    "cli/",
    "include/",
    "src/base/",
    "src/plan/file/",
    "src/plan/halo/",
    "src/plan/show/",
    "src/plan/limits.hpp",
    "src/plan/collective.hpp",
    "src/group/environment.hpp",
    "src/ops/tuning/file.hpp",
    "src/tune/",
    "src/group/hosts/",
    "src/group/shmem/api.hpp",
    "src/algorithms/catalog.hpp",
    "src/backend/device.hpp",
    "src/kernel/disk_cache.hpp",
    "src/execute/device/emit.hpp",
    "src/api/internals.hpp",
)
# Beyond the public API, the other front ends use only tables of names, and the reading of variables.
FRONT_ENDS_MAY_USE = {
    "cli": CLI_MAY_USE,
    "nccl": ("nccl/", "include/", "src/base/", "src/group/environment.hpp"),
    "python": (
        "python/",
        "include/",
        "src/base/activation.hpp",
        "src/base/names.hpp",
        "src/plan/halo/grid.hpp",
        "src/plan/verify.hpp",
    ),
}
# The only code that may need DPC++ or Level Zero, which the library is built and run without.
PLUGIN = "src/backend/sycl/plugin/"
PLUGIN_ONLY = ("backend/sycl/plugin/", "sycl/", "CL/", "level_zero/")


def read_layers(root: Path) -> list[str]:
    match = re.search(r"set\(PEERLOOM_LAYERS ([^)]+)\)", (root / "CMakeLists.txt").read_text())
    if not match:
        sys.exit("CMakeLists.txt does not set PEERLOOM_LAYERS")
    return match[1].split()


def resolve(root: Path, source: Path, name: str) -> str | None:
    """The project's file that an include names, or None for anyone else's."""
    for folder in (source.parent, root / "include", root / "src", root / "tests", root):
        path = os.path.relpath(folder / name, root)
        if path.split("/")[0] in PARTS and (root / path).is_file():
            return path
    return None


def rule_broken(layers: list[str], source: str, header: str) -> str | None:
    if source.startswith("include/peerloom/device/") and not header.startswith("include/peerloom/device/"):
        return "device headers are embedded on their own, so they use only each other"
    if source.startswith(("include/", "examples/")):
        public = header.startswith(("include/", source.split("/")[0]))
        return None if public else "public headers and examples use only the public API"
    if usable := FRONT_ENDS_MAY_USE.get(source.split("/")[0]):
        return None if header.startswith(usable) else f"{usable[0]} uses only {', '.join(usable[1:])}"
    layer = source.split("/")[1]
    if header.startswith("include/"):
        return "only src/api uses the public classes" if header in API_HEADERS and layer != "api" else None
    allowed = tuple(f"src/{name}/" for name in layers[: layers.index(layer) + 1])
    return None if header.startswith(allowed) else f"src/{layer} uses only itself and the layers below it"


def violations(root: Path) -> Iterator[str]:
    layers = read_layers(root)
    for part in ("include", "src", "cli", "nccl", "python", "examples"):
        for path in sorted(path for path in (root / part).rglob("*") if path.suffix in SOURCES):
            source = path.relative_to(root).as_posix()
            if part == "src" and source.split("/")[1] not in layers:
                yield f"{source}: is in no layer; PEERLOOM_LAYERS in CMakeLists.txt lists them"
                continue
            for number, line in enumerate(path.read_text().splitlines(), 1):
                match = INCLUDE.match(line)
                if match and match[1].startswith(PLUGIN_ONLY) and part != "examples":
                    if not source.startswith(PLUGIN):
                        yield f"{source}:{number}: includes {match[1]}, but only {PLUGIN} may"
                    continue
                header = resolve(root, path, match[1]) if match else None
                if header and (rule := rule_broken(layers, source, header)):
                    yield f"{source}:{number}: includes {header}, but {rule}"


def main() -> int:
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent
    found = list(violations(root.resolve()))
    for violation in found:
        print(violation)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
