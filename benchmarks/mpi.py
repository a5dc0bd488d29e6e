"""Finding the installed MPI libraries, and building and launching a benchmark with each."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from comparison import Contender, fail, output_of


@dataclass
class Mpi:
    name: str
    launcher: str
    benchmark: str

    @property
    def is_open_mpi(self) -> bool:
        return self.name.startswith("Open MPI")

    def contender(self, ranks: int, arguments: Sequence[str]) -> Contender:
        # The program pins its own ranks, to the cores that Peerloom's get.
        command = [self.launcher, "-n", str(ranks), "--bind-to", "none"]
        environment = {}
        if self.is_open_mpi:
            # Its transports are left as installed: naming any would replace the site's own exclusions, and
            # an idle one that is then polled makes small messages several times slower.
            environment = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
            if ranks > 2:
                # It counts the machine's cores, not the two that it is given here.
                command.append("--oversubscribe")
                environment["OMPI_MCA_mpi_yield_when_idle"] = "1"
        return Contender(self.name, [*command, self.benchmark, *arguments], environment)


def installations(prefixes: Sequence[Path]) -> list[tuple[str, str]]:
    """Pairs of compiler and launcher. Debian tells its two apart by a suffix."""
    found: list[tuple[str, str]] = []
    for suffixes in ((".openmpi", ".mpich"), ("",)):
        pairs = [(shutil.which(f"mpicc{suffix}"), shutil.which(f"mpiexec{suffix}")) for suffix in suffixes]
        found = found or [(compiler, launcher) for compiler, launcher in pairs if compiler and launcher]
    for prefix in prefixes:
        compiler, launcher = prefix.absolute() / "bin" / "mpicc", prefix.absolute() / "bin" / "mpiexec"
        if not compiler.is_file() or not launcher.is_file():
            fail(f"--mpi: {prefix} has no bin/mpicc and bin/mpiexec", 2)
        found.append((str(compiler), str(launcher)))
    return found


def build(compiler: str, launcher: str, benchmark: Path, source_name: str = "mpi_collectives.c") -> Mpi:
    source = Path(__file__).with_name(source_name)
    libraries = Path(compiler).parent.parent / "lib"
    command = [compiler, "-O2", str(source), "-o", str(benchmark), f"-Wl,-rpath,{libraries}"]
    # A wrapper may remember a compiler that only the machine it was packaged on had.
    output_of(command, dict.fromkeys(("OMPI_CC", "MPICH_CC"), os.environ.get("CC", "cc")))
    about = output_of([launcher, "--version"])
    version = re.search(r"\d+\.\d+(\.\d+)?", about)
    family = "Open MPI" if re.search(r"Open ?(MPI|RTE)", about) else "MPICH"
    return Mpi(f"{family} {version.group() if version else launcher}", launcher, str(benchmark))


def keep_to_two_cores() -> list[int]:
    """Restricts this process and its children to one hardware thread on each of two cores."""
    by_core: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        by_core.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    cpus = list(by_core.values())[:2] if len(by_core) > 1 else sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        fail("this benchmark needs two cores", 2)
    os.sched_setaffinity(0, cpus)
    return cpus
