"""Runs the tests on Pinion, with XLA:CPU beside it as the oracle.

PINION_BACKEND picks the backend. Subprocesses inherit all of this.
"""

import atexit
import os
import shutil
import tempfile

import pytest

from checkout import ROOT

_cache = tempfile.mkdtemp(prefix="pinion-test-cache-")
atexit.register(shutil.rmtree, _cache, ignore_errors=True)

os.environ["JAX_PLATFORMS"] = "pinion,cpu"
os.environ["PINION_CACHE_DIR"] = _cache
os.environ["PYTHONPATH"] = str(ROOT / "python")


@pytest.fixture
def plan_of(tmp_path, monkeypatch):
    """The text of a function's plan: for the chip that is named, or else for the device."""
    import jax  # It reads the variables above when it is first imported.

    import pinion

    def plan(function, *args, chip=None):
        with monkeypatch.context() as patch:
            patch.setenv("PINION_DUMP", str(tmp_path))
            if chip:
                pinion.explain(function, *args, device=chip)
            else:
                jax.jit(function).lower(*args).compile()
        return max(tmp_path.glob("*/3-plan.txt")).read_text()

    return plan


@pytest.fixture(scope="session")
def devices():
    """Eight logical devices, of a client of their own."""
    import jax
    from jax._src.lib import xla_client

    jax.devices()  # Loads the plugin.
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PINION_DEVICES", "8")
        return xla_client.make_c_api_client("pinion").devices()
