"""`python -m peerloom.torch` compiles the adapter ahead of time, and prints where it is."""

from ._build import build

print(build())
