"""Where the package keeps the C++ library, its headers and the command."""

import os

_PACKAGE = os.path.dirname(os.path.abspath(__file__))
COMMAND = os.path.join(_PACKAGE, "bin", "peerloom")


def get_include() -> str:
    """The folder that holds `peerloom/peerloom.hpp`, for a compiler's `-I`."""
    return os.path.join(_PACKAGE, "include")


def get_library_dir() -> str:
    """The folder that holds libpeerloom and its plug-ins, for a linker's `-L` and `-rpath`."""
    return os.path.join(_PACKAGE, "lib")
