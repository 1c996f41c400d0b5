"""Chips that are not at hand: AMD's, and NVIDIA's before and after Hopper.

One program meets every emitter. The makers' compilers must take its kernels, `sim` runs them as
each chip's planner made them, and the `hip` backend runs their text on the stand-in in tests/rocm.
"""

import os
import re
import shutil
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from checkout import BUILD, write_profile
from child import run
from numeric import normal, on_xla

pytestmark = pytest.mark.once

PINION = (sys.executable, "-m", "pinion")
ROCM = Path(os.environ.get("ROCM_PATH", "/opt/rocm"))
STAND_IN = Path(__file__).with_name("rocm")
AMD = {"mi210": "gfx90a", "mi300x": "gfx942", "rx7900xtx": "gfx1100"}

needs_rocm = pytest.mark.skipif(not list(ROCM.glob("lib/libhiprtc.so.*")), reason="needs ROCm")


def attention(x, dtype):
    q, k, v = (x[i : i + 80].reshape(80, 2, 32).astype(dtype) for i in (0, 5, 9))
    scores = jnp.einsum("qhd,khd->hqk", q, k, preferred_element_type=np.float32) / 8
    weights = jax.nn.softmax(jnp.where(jnp.tri(80, dtype=bool), scores, -1e9))
    return jnp.einsum("hqk,khd->qhd", weights.astype(dtype), v).astype(np.float32)


def convolution_gradients(x):
    def total(images, kernel):
        form = ("NHWC", "HWIO", "NHWC")
        return jnp.sum(
            lax.conv_general_dilated(images, kernel, (2, 1), "SAME", dimension_numbers=form) ** 2
        )

    return jax.grad(total, (0, 1))(x.reshape(2, 12, 16, 16), x[:72].reshape(3, 3, 16, 32) / 8)


def program(x):
    whole = jnp.round(2 * x)
    triangle = jnp.tril(x[:64]) / 64 + jnp.eye(64, dtype=np.float32)
    halved = lax.while_loop(lambda y: y.max() > 0.1, lambda y: jnp.sort(y) / 2, x[0])
    return (
        *(attention(x, dtype) for dtype in (np.float16, jnp.bfloat16, np.float32)),
        jnp.dot(whole.T.astype(np.float16), whole[::-1].astype(np.float16)).astype(np.float32),
        jnp.dot(whole, (whole + 1).T),
        jnp.dot(whole[1:], (whole - 1).T, precision="highest"),
        lax.linalg.triangular_solve(triangle, x[:64, :5], left_side=True, lower=True),
        jnp.zeros(7).at[whole.astype(np.int32) % 7].add(whole),
        jnp.cumsum(whole.ravel()),
        jax.nn.softmax(x),
        halved,
        *convolution_gradients(x),
    )


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """The program's file, its argument's, and XLA's results."""
    folder, x = tmp_path_factory.mktemp("chips"), normal((96, 64), np.float32)
    (folder / "program.mlir").write_text(jax.jit(program).lower(x).as_text())
    np.save(folder / "x.npy", x)
    return folder / "program.mlir", folder / "x.npy", on_xla(program, x)


def check_run(case, folder, **variables):
    file, argument, expected = case
    outputs = [folder / f"{i}.npy" for i in range(len(expected))]
    run(*PINION, "run", file, argument, *(word for x in outputs for word in ("-o", x)), **variables)
    for output, wanted in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(np.load(output), wanted, rtol=0, atol=1e-2 * abs(wanted).max())


def compiled_text(case, chip, folder):
    run(*PINION, "compile", case[0], "--device", chip, "-o", folder / "x.pnx", PINION_DUMP=folder)
    files = [*folder.glob("*/*.ptx"), *folder.glob("*/*.hip")]
    return "".join(file.read_text() for file in files)


@pytest.mark.parametrize(
    ("chip", "has", "lacks"),
    [
        ("t4", ["m16n8k8.row.col.f32.f16"], ["m16n8k16", "bf16", "tf32", "cp.async"]),
        ("a100", ["m16n8k16", "bf16", "tf32", "cp.async"], ["griddepcontrol", "wgmma"]),
        ("l4", ["m16n8k16", "cp.async"], ["griddepcontrol", "wgmma"]),
        ("b200", ["m16n8k16", "griddepcontrol"], ["wgmma"]),
    ],
)
def test_nvidia_chips_use_what_they_have(case, tmp_path, chip, has, lacks):
    text = compiled_text(case, chip, tmp_path)
    assert [word for word in has + lacks if word in text] == has


@needs_rocm
@pytest.mark.parametrize("chip", AMD)
def test_hiprtc_takes_every_kernel(case, tmp_path, chip):
    products = set(re.findall(r"auto v\d+ = mma_(\w+)", compiled_text(case, chip, tmp_path)))
    assert products == {"f16", "bf16"} | (set() if chip == "rx7900xtx" else {"f32"})
    assert f"amdgcn-amd-amdhsa--{AMD[chip]}".encode() in (tmp_path / "x.pnx").read_bytes()


@needs_rocm
def test_a_chip_that_hiprtc_does_not_know(case, tmp_path):
    profile = write_profile(tmp_path / "new.toml", "mi300x", architecture="gfx999")
    with pytest.raises(AssertionError, match="ROCm cannot compile for gfx999"):
        compiled_text(case, profile, tmp_path)


@pytest.mark.parametrize("chip", [*AMD, "t4"])
def test_sim_plans_for_another_chip(case, tmp_path, chip):
    check_run(case, tmp_path, PINION_BACKEND="sim", PINION_PROFILE=chip)


@needs_rocm
@pytest.mark.skipif(Path("/dev/kfd").exists(), reason="there is an AMD GPU")
def test_the_real_runtime_finds_no_gpu(case):
    with pytest.raises(AssertionError, match="HIP runtime finds no AMD GPU: there is no /dev/kfd"):
        run(*PINION, "run", *case[:2], PINION_BACKEND="hip")


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    """A folder to use as ROCM_PATH."""
    if not shutil.which("clang++") or not (ROCM / "include/miopen").exists():
        pytest.skip("needs clang++ and AMD's headers")
    library = tmp_path_factory.mktemp("rocm") / "lib/libamdhip64.so.6"
    library.parent.mkdir()
    options = ["-std=c++17", "-O1", "-w", "-march=native", "-U_FORTIFY_SOURCE", "-shared", "-fPIC"]
    options += ["-D__HIP_PLATFORM_AMD__", f'-DFOLDER="{STAND_IN}"', f"-I{ROCM}/include"]
    run("clang++", *options, *STAND_IN.glob("*.cc"), "-o", library)
    for name in ("hiprtc.so.6", "amd_comgr.so.2", "rocblas.so.4", "MIOpen.so.1"):
        library.with_name(f"lib{name}").symlink_to(library)
    return library.parents[1]


@pytest.mark.parametrize("architecture", AMD.values())
def test_the_hip_backend_on_a_stand_in(case, stand_in, tmp_path, architecture):
    check_run(case, tmp_path, PINION_BACKEND="hip", ROCM_PATH=stand_in, STAND_IN_CHIP=architecture)


@pytest.mark.parametrize(
    "command", ["device_test", "device_commands_test", "gemm_test", "kernel_agreement_test 3"]
)
def test_the_c_tests_on_a_stand_in(stand_in, command):
    name, *arguments = command.split()
    test = BUILD / name
    if not test.exists():
        pytest.skip("needs the C tests")
    run(
        test,
        *arguments,
        "hip",
        cwd=STAND_IN.parent,
        PINION_BACKEND=None,
        ROCM_PATH=stand_in,
        STAND_IN_CHIP="gfx942",
    )
