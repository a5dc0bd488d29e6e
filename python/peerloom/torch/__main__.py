"""`python -m peerloom.torch` compiles the adapter ahead of time, and prints where it is."""

import sys
from pathlib import Path

from . import _adapter
from ._build import IN_MEMORY

if Path(str(_adapter.__file__)).parent == IN_MEMORY:
    sys.exit("peerloom: the adapter was compiled, but not kept")
print(_adapter.__file__)
