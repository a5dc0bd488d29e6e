import ast
import inspect
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import peerloom as pl

ROOT = Path(__file__).resolve().parents[2]


def output(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def declarations(stubs):
    tree = ast.parse(stubs)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = node.value.split()
    return [ast.dump(node) for node in tree.body if not isinstance(node, ast.Import | ast.ImportFrom)]


def test_the_stubs_are_those_of_the_module():
    stored = Path(pl.__file__).with_name("_core.pyi").read_text()
    assert declarations(stored) == declarations(output(sys.executable, ROOT / "scripts/stubs.py")), (
        "see scripts/stubs.py"
    )


def test_each_public_name_has_a_docstring():
    assert [name for name in pl.__all__ if not inspect.getdoc(getattr(pl, name))] == []


def test_the_wheel_of_the_sdist_works_in_a_clean_environment(tmp_path):
    variables = {
        name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PEERLOOM"))
    }
    output(sys.executable, "-m", "build", "--sdist", "--outdir", tmp_path, ROOT, env=variables)
    output(
        "tar",
        "xf",
        *tmp_path.glob("*.tar.gz"),
        "--one-top-level=source",
        "--strip-components=1",
        cwd=tmp_path,
    )
    # Laid out and configured as ./dev has it, so that ccache has the objects.
    source = tmp_path / "source"
    nanobind = output(sys.executable, "-m", "nanobind", "--cmake_dir").strip()
    settings = [
        "build-dir=build",
        "cmake.define.PEERLOOM_WARNINGS_AS_ERRORS=ON",
        f"cmake.define.nanobind_ROOT={nanobind}",
    ]
    build = [
        sys.executable,
        "-m",
        "build",
        "--wheel",
        "--outdir",
        tmp_path,
        *(f"-C{each}" for each in settings),
        source,
    ]
    # CMake's default is c++ and scikit-build-core's is g++, which ccache takes for another compiler.
    output(*build, env={"CXX": "c++"} | variables | {"CCACHE_BASEDIR": str(source)})
    (wheel,) = tmp_path.glob("*.whl")
    assert {"peerloom_symmmem.pth", "peerloom/py.typed", "peerloom/torch/csrc/signal_pads.cu"} <= set(
        zipfile.ZipFile(wheel).namelist()
    )
    output("rm", "-rf", source)

    output(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python, command = tmp_path / "venv/bin/python", tmp_path / "venv/bin/peerloom"
    output(sys.executable, "-m", "pip", "--python", python, "install", "--quiet", wheel, env=variables)
    script = """if True:
        import array, ctypes, importlib.util, re, peerloom as pl
        assert not importlib.util.find_spec("torch") and not importlib.util.find_spec("numpy")
        ctypes.CDLL(pl.get_library_dir() + "/libpeerloom_nccl.so")
        def rank(world):
            world.all_reduce(values := array.array("f", [world.rank + 1]))
            return values[0]
        print(pl.spawn(rank, 2))
        print(re.findall("/usr/.*lib(?:hwy|fmt)", open("/proc/self/maps").read()))
    """
    assert output(python, "-c", script, cwd=tmp_path, env=variables) == "[3.0, 3.0]\n[]\n"
    assert pl.__version__ in output(command, "--version", env=variables)
    assert '"wrong": 0' in output(
        command, "bench", "all_reduce", "-n", "2", "-e", "16", "--json", env=variables
    )
