"""Benchmarks still run, and their own checks of results pass. No time is judged here."""

import re
import sys

import pytest

from checkout import BUILD, ROOT
from child import library_path, run

pytestmark = pytest.mark.once


def test_the_sweep_of_operations():
    arguments = "--vs", "cpu", "--size", "small", "--only", "top_k"
    output = run(sys.executable, "-m", "benchmarks.operations", *arguments, cwd=ROOT)
    assert output.splitlines()[-1].startswith("7 cases, 0 failed")


@pytest.mark.skipif(not (BUILD / "calls_benchmark").exists(), reason="needs the C benchmarks")
def test_calls_and_loading_are_timed():
    output = run(BUILD / "calls_benchmark", LD_LIBRARY_PATH=library_path())
    for row in (
        "Call, 1 scalar",
        "Call, 10 scalars",
        "Copy in, call, copy out, 1 scalar",
        "The same, 10 scalars",
        "Loading a stored chain of 500 products:",
    ):
        assert float(re.search(rf"{row} +([\d.]+)", output)[1]) > 0
