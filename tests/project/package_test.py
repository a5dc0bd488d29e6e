"""What `cmake --install` gives a user."""

import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

CMAKE = os.environ["PEERLOOM_CMAKE"]


def output(*command: str | Path) -> str:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300)
    if result.returncode != 0:
        raise AssertionError(f"{command} failed:\n{result.stdout}")
    return result.stdout


class Package(unittest.TestCase):
    @classmethod
    def setUpClass(cls) -> None:
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        output(CMAKE, "--install", os.environ["PEERLOOM_BUILD_DIR"], "--prefix", cls.folder / "first")
        cls.prefix = (cls.folder / "first").rename(cls.folder / "moved")
        (cls.library,) = cls.prefix.rglob("libpeerloom.so")

    def test_another_project_builds_and_runs(self) -> None:
        build = self.folder / "build"
        source = Path(__file__).with_name("consumer")
        output(CMAKE, "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={self.prefix}")
        output(CMAKE, "--build", build)
        printed = output(self.prefix / "bin/peerloom", "run", "-n", "3", "--", build / "consumer")
        self.assertEqual(printed, "6\n6\n6\n")

    def test_only_the_public_api_is_exported(self) -> None:
        headers = "".join(path.read_text() for path in self.prefix.glob("include/peerloom/*.hpp"))
        public = re.findall(r"(?:class|struct) PEERLOOM_API (\w+)", headers)
        public += re.findall(r"^PEERLOOM_API .*?(\w+)\(", headers, re.MULTILINE)
        public.append("detail::offer_ishmem")  # What peerloom/ishmem.hpp calls.
        public += ["detail::show_wait", "detail::time_out"]  # What the PyTorch adapter calls.
        # A public name, or one of its own members: not one of a nested class, such as Group::State.
        member = r"(::[^:(]+|::\w+\[abi:\w+\])?"
        allowed = re.compile(rf"([a-z ]+ for )?peerloom::({'|'.join(public)}){member}(\(|$)")
        table = output("nm", "--dynamic", "--defined-only", "--demangle", self.library)
        symbols = [line.split(" ", 2)[2] for line in table.splitlines()]
        self.assertIn("peerloom::Group::rank() const", symbols)
        self.assertEqual([symbol for symbol in symbols if not allowed.match(symbol)], [])

    def test_nothing_links_to_cuda_or_sycl(self) -> None:
        for binary in (self.library, self.prefix / "bin/peerloom"):
            needed = re.findall(r"\(NEEDED\).*\[(.*)\]", output("readelf", "--dynamic", binary))
            self.assertIn("libc.so.6", needed)
            optional = ("libcu", "libnv", "libnccl", "libsycl", "libOpenCL", "libze")
            self.assertEqual([name for name in needed if name.startswith(optional)], [])

    def test_the_sycl_plug_in_is_found_when_installed_and_missed_when_gone(self) -> None:
        def sycl_line(peerloom: Path) -> str:
            return re.findall(r"^  sycl +(\w+ ?\d*):", output(peerloom, "info"), re.MULTILINE)[0]

        built = sycl_line(Path(os.environ["PEERLOOM_CLI"]))
        self.assertEqual(sycl_line(self.prefix / "bin/peerloom"), built)
        alone = shutil.copy(self.prefix / "bin/peerloom", self.folder)
        self.assertRegex(output(alone, "info"), r"sycl +unavailable: .*no libpeerloom_sycl\.so")

    def test_the_library_has_a_versioned_name(self) -> None:
        self.assertRegex(output("readelf", "--dynamic", self.library), r"\(SONAME\).*\[libpeerloom\.so\.\d")


if __name__ == "__main__":
    unittest.main()
