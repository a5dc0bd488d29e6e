"""Symmetric memory and collectives for CPU, CUDA and SYCL.

import peerloom as pl

world = pl.init()
world.all_reduce(array)
"""

from ._core import (
    Array,
    Bundle,
    Chunk,
    Device,
    Finding,
    Gemm,
    Group,
    Halo,
    Kernel,
    PeerPool,
    Peers,
    Plan,
    Program,
    Report,
    Source,
    TunedSize,
    TuningResult,
    __version__,
    autotune,
    create_id,
)
from ._errors import (
    Aborted,
    CompileError,
    Error,
    GroupFailure,
    InvalidArgument,
    Mismatch,
    OutOfMemory,
    PeerLost,
    RankError,
    Timeout,
    Unavailable,
)
from ._folders import get_include, get_library_dir
from ._spawn import spawn
from ._start import Store, init

__all__ = [
    "Aborted",
    "Array",
    "Bundle",
    "Chunk",
    "CompileError",
    "Device",
    "Error",
    "Finding",
    "Gemm",
    "Group",
    "GroupFailure",
    "Halo",
    "InvalidArgument",
    "Kernel",
    "Mismatch",
    "OutOfMemory",
    "PeerLost",
    "PeerPool",
    "Peers",
    "Plan",
    "Program",
    "RankError",
    "Report",
    "Source",
    "Store",
    "Timeout",
    "TunedSize",
    "TuningResult",
    "Unavailable",
    "__version__",
    "autotune",
    "create_id",
    "get_include",
    "get_library_dir",
    "init",
    "spawn",
]

# So that tracebacks, pickles and `help` give the names that last.
for _name in __all__:
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
