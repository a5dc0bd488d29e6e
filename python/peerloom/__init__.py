"""Symmetric memory and collectives for CPU, CUDA and SYCL."""

from ._core import __version__
from ._folders import get_include, get_library_dir

__all__ = ["__version__", "get_include", "get_library_dir"]
