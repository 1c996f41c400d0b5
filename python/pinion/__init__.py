"""Pinion: a compiler and GPU runtime that JAX loads in place of XLA:GPU.

JAX finds the plugin by itself, so a program imports this package only for `explain` and
`pinion.memory`.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pinion.report import Report, explain

__all__ = ["Report", "explain"]


def __getattr__(name: str) -> Any:
    """Imports JAX only when it is needed, so that the command line starts at once."""
    if name == "memory":
        return importlib.import_module("pinion.memory")
    if name in __all__:
        return getattr(importlib.import_module("pinion.report"), name)
    raise AttributeError(f"module 'pinion' has no attribute {name!r}")
