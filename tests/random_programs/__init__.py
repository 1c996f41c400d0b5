"""Seeded random JAX programs, checked against NumPy.

A program is Python source that runs unchanged on JAX and on NumPy. Its integers wrap and its
floats are small whole numbers, so any order of evaluation gives the same bits. The few inexact
operations carry a bound on their error.
"""

from . import products  # noqa: F401  (It registers its operations.)
from .checking import find_mismatch, shrink
from .control import generate_control
from .operations import generate

__all__ = ["find_mismatch", "generate", "generate_control", "shrink"]
