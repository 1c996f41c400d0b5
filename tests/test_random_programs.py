"""A quick sample of the random programs; `python -m tests.random_programs` runs any range."""

import sys
from pathlib import Path

import jax.numpy as jnp
import pytest

from child import run
from random_programs import dialects, find_mismatch, generate, generate_control, shrink


@pytest.mark.parametrize("seed", range(40))
def test_program_agrees_with_numpy(seed):
    program = generate(seed) if seed < 20 else generate_control(seed)
    if find_mismatch(program):
        program = shrink(program)
        pytest.fail(f"{find_mismatch(program)}\n{program}")


def test_a_seed_always_gives_the_same_program():
    assert str(generate(7)) == str(generate(7)) != str(generate(8))


def test_a_planted_fault_is_found_and_shrunk(monkeypatch):
    monkeypatch.setitem(dialects.JAX, "scatter", lambda x, *_: jnp.full_like(x, 99))
    programs = map(generate, range(100))
    program = next(p for p in programs if "scatter(" in str(p) and find_mismatch(p))
    (statement,) = shrink(program).main.statements
    assert "scatter(" in "".join(statement.lines())


@pytest.mark.once
def test_gpu_kernels_assemble():
    """Needs NVIDIA's assembler but no GPU. The last two seeds give it constant operands."""
    script = (
        "from random_programs import find_mismatch, generate\n"
        "for seed in [*range(40), 100386, 300389]: print(find_mismatch(generate(seed)) or 'fine')"
    )
    settings = {"PINION_BACKEND": "sim", "PINION_ASSEMBLE": "1"}
    output = run(sys.executable, "-c", script, cwd=Path(__file__).parent, **settings)
    assert output.splitlines() == ["fine"] * 42
