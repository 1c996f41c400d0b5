"""FFI handlers in C++, as users write them."""

from pathlib import Path

import jax

import child


def build(name, folder, *flags):
    """Compiles NAME.cc against jaxlib's header, and returns the library's path."""
    source, library = Path(__file__).with_name(f"{name}.cc"), folder / f"{name}.so"
    options = "-std=c++17", "-shared", "-fPIC", "-w", "-fno-gnu-unique", *flags
    child.run("c++", *options, f"-I{jax.ffi.include_dir()}", source, "-o", library)
    return library
