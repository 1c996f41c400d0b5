"""`python -m pinion`: `explain`, `calibrate` and the help. test_run.py has the other commands."""

import functools
import json
import sys
import tomllib

import jax
import jax.numpy as jnp
import pytest

import child
import pinion
from checkout import PROFILES, write_profile

pytestmark = pytest.mark.once

PROGRAM = """func.func @main(%x: tensor<4096xf32>) -> tensor<4096xf32> {
  %y = stablehlo.tanh %x : tensor<4096xf32>
  return %y : tensor<4096xf32>
}
"""
BIG = jax.ShapeDtypeStruct((1 << 28,), "float32")


@pytest.fixture
def command(tmp_path):
    (tmp_path / "tanh.mlir").write_text(PROGRAM)
    return functools.partial(child.finish, sys.executable, "-m", "pinion", cwd=tmp_path)


def test_the_formats_agree_with_python(command, tmp_path):
    done = command("explain", "tanh.mlir", "--device", "a100", "--json", "--html", "out.html")
    report, expected = (
        json.loads(done.stdout),
        pinion.explain(jnp.tanh, jnp.ones(4096), device="a100"),
    )
    assert (report["seconds"], report["peak_bytes"]) == (expected.seconds, 2 * 4 * 4096)
    assert report["steps"][0]["sources"] == ["tanh.mlir:2"]
    assert "<h1>main on a100</h1>" in (tmp_path / "out.html").read_text()
    assert command("explain", "-", stdin=PROGRAM).stdout.startswith("main on h100: ")


def test_exported_bytecode(command, tmp_path):
    exported = jax.export.export(jax.jit(jnp.var))(BIG)
    (tmp_path / "var.mlirbc").write_bytes(exported.mlir_module_serialized)
    assert "reduce" in command("explain", "var.mlirbc").stdout


def test_measure(command):
    report = json.loads(command("explain", "tanh.mlir", "--measure", "--json").stdout)
    assert report["measured_on"] == report["device"]
    assert report["steps"][0]["measured_seconds"] > 0


def test_help_lists_the_profiles(command):
    listed = command("--help").stdout.splitlines()[-1].split()[2:]
    assert listed == sorted(path.stem for path in PROFILES.iterdir())


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("", 2, "name a command"),
        ("explian", 2, "unknown command 'explian'"),
        ("explain", 2, "takes one file"),
        ("explain tanh.mlir --device", 2, "--device needs a value"),
        ("explain tanh.mlir --fast", 2, "the option --fast"),
        ("calibrate --json", 2, "calibrate has no option --json"),
        ("explain absent.mlir", 1, "cannot read absent.mlir: No such file"),
        ("explain .", 1, "cannot read .: Is a directory"),
        ("explain -", 1, "<stdin>:2:23: "),
        ("explain tanh.mlir --device h1000", 1, "unknown device 'h1000'; choose a100, b200"),
        ("explain tanh.mlir --device absent.toml", 1, "cannot read absent.toml"),
        ("explain tanh.mlir --html absent/out.html", 1, "cannot write absent/out.html"),
        ("explain tanh.mlir --device l4 --measure", 1, "cannot measure for l4 (sm_89)"),
        ("calibrate", 1, "needs a GPU"),
    ],
)
def test_errors(command, words, status, message):
    broken = PROGRAM.replace("tanh %x", "tanh %z")
    done = command(*words.split(), status=status, stdin=broken, PINION_BACKEND="host")
    assert message in done.stderr
    assert not done.stdout


def test_calibration_writes_a_profile_that_loads(command, tmp_path):
    rates = {"cache_bytes": 1 << 16, "matrix_flops": 1e8, "measured": False}
    small = write_profile(tmp_path / "small.toml", "h100", **rates).read_text()
    done = command("calibrate", "--device=small.toml", "--output=new.toml", PINION_BACKEND="sim")
    assert "[6/6]" in done.stderr
    before, after = tomllib.loads(small), tomllib.loads((tmp_path / "new.toml").read_text())
    assert {key for key in before if before[key] != after[key]} == {
        *("measured", "memory_bandwidth", "cache_bandwidth", "matrix_flops"),
        *("memory_latency", "cache_latency", "launch_seconds"),
    }
    report = pinion.explain(jnp.negative, BIG, device=tmp_path / "new.toml")
    assert report.seconds > (1 << 31) / after["memory_bandwidth"] * 0.9
