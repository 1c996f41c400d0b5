"""Other processes: Python, for tests that need JAX to start afresh, and the `pinion` command."""

import os
import subprocess
import sys
import textwrap

from pinion import library

COMMAND = library.PATH.with_name("pinion")
PRELUDE = "import jax, jax.numpy as jnp, numpy as np\n"


def finish(*command, status=0, stdin="", cwd=None, timeout=600, **variables):
    """Runs a command that must end with `status`. A variable set to None is removed."""
    env = {name: value for name, value in (os.environ | variables).items() if value is not None}
    options = {"cwd": cwd, "env": env, "timeout": timeout, "input": stdin}
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == status, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def run(*command, **options):
    return finish(*command, **options).stdout


def library_path(first=None):
    """An LD_LIBRARY_PATH: the folder `first`, and then where JAX would find vendor libraries."""
    folders = [first, *library.wheel_folders(), os.environ.get("LD_LIBRARY_PATH")]
    return ":".join(str(folder) for folder in folders if folder)


def pinion(line, status=0, libraries=None, **options):
    """Runs the command, which looks for vendor libraries in the folder `libraries` first."""
    path = library_path(libraries)
    return finish(
        COMMAND, *line.split(), status=status, timeout=120, LD_LIBRARY_PATH=path, **options
    )


def run_jax(code, python=sys.executable, **options):
    """Runs `code` with jax, jnp and np imported, and returns the lines that it prints."""
    return run(python, "-c", PRELUDE + textwrap.dedent(code), timeout=120, **options).splitlines()
