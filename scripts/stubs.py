"""Prints the type stubs of the package's compiled module. After a change to python/binding:

build/venv/bin/python scripts/stubs.py >python/peerloom/_core.pyi
build/tools/bin/ruff check --config scripts/ruff.toml --fix python/peerloom/_core.pyi
build/tools/bin/ruff format --config scripts/ruff.toml python/peerloom/_core.pyi
"""

import importlib

from nanobind.stubgen import StubGen


def main() -> None:
    module = importlib.import_module("peerloom._core")
    # The package renames the classes, and StubGen would take them for imports.
    for value in vars(module).values():
        if isinstance(value, type):
            value.__module__ = module.__name__
    stubs = StubGen(module, include_private=True)
    stubs.put(module)
    text = stubs.get().replace("**options)", "**options: Any)")
    print(f"# scripts/stubs.py writes this file.\n\n{text}\n__version__: str")


if __name__ == "__main__":
    main()
