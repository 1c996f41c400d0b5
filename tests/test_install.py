"""Pinion as users get it: installed by pip, and run outside the checkout."""

import sys
from pathlib import Path

import pytest

from checkout import ROOT
from child import run, run_jax

pytestmark = [pytest.mark.once, pytest.mark.install]

OLDEST_JAX = "0.10.2"

# Uses generated kernels, a vendor library, donation and a callback.
PROGRAM = """
    import pinion

    def step(w, x):
        loss, gradient = jax.value_and_grad(lambda w: jnp.mean((x @ w - x) ** 2))(w)
        return w - 50 * gradient, loss

    x = np.random.default_rng(0).normal(size=(1024, 256)).astype(np.float32)
    w, step = jnp.zeros((256, 256)), jax.jit(step, donate_argnums=0)
    for _ in range(40):
        w, loss = step(w, x)
    jax.jit(lambda loss: jax.debug.print("converged: {}", loss < 1e-3))(loss)
    jax.effects_barrier()
    assert pinion.explain(step, w, x, measure=True).measured_seconds > 0
    print(w.device, np.allclose(w, np.eye(256), atol=0.01))
    print(jax.__version__)
    print(pinion.__file__)
"""


def pip(*arguments):
    run(sys.executable, "-m", "pip", *arguments, PYTHONPATH=None)


def check_program(folder, **options):
    """Returns the version of JAX that ran it."""
    *results, version, package = run_jax(PROGRAM, cwd=folder, JAX_PLATFORMS="pinion", **options)
    assert results == ["converged: True", "pinion:0 True"]
    assert Path(package).is_relative_to(folder)
    return version


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (file,) = folder.iterdir()
    return file


def test_one_small_wheel_serves_every_python(wheel):
    assert wheel.name.startswith("jax_pinion-")
    assert "-py3-none-" in wheel.name
    assert wheel.stat().st_size < 5_000_000


def test_the_wheel_runs_in_a_new_environment_with_the_oldest_jax(wheel, tmp_path):
    assert f'"jax>={OLDEST_JAX}"' in (ROOT / "pyproject.toml").read_text()
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    python = tmp_path / "bin/python"
    pip("--python", python, "install", "--no-compile", wheel, f"jax=={OLDEST_JAX}")
    assert check_program(tmp_path, python=python, PYTHONPATH=None) == OLDEST_JAX
    command = (
        tmp_path / "bin/pinion",
        "explain",
        ROOT / "tests/passes/logsumexp_takes_one_pass.mlir",
    )
    assert " on h100: " in run(*command, PYTHONPATH=None)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_a_git_url_installs(tmp_path):
    pip("install", "--no-deps", "--target", tmp_path / "site", f"git+{ROOT.as_uri()}")
    check_program(tmp_path, PYTHONPATH=str(tmp_path / "site"))
