"""The opencl backend on PoCL, and what is planned for OpenCL devices in the simulator."""

import re
import shutil
import sys
from pathlib import Path

import jax
import pytest

import child
from abi import declared, includes, passed_alike, preprocess, verify
from checkout import ROOT, write_profile

pytestmark = pytest.mark.once

HEADERS = Path("/usr/include")
POCL = {"PINION_BACKEND": "opencl", "PINION_OPENCL_DEVICE": "portable computing"}

needs_pocl = pytest.mark.skipif(
    not Path("/etc/OpenCL/vendors/pocl.icd").exists(), reason="needs pocl-opencl-icd"
)


@pytest.mark.skipif(not (HEADERS / "CL/cl_ext.h").exists(), reason="needs opencl-c-headers")
def test_declarations():
    prelude = "#define CL_TARGET_OPENCL_VERSION 300\n" + includes(
        "device/opencl/api.h", "CL/cl_ext.h"
    )
    symbols = declared(prelude, HEADERS, "PN_CL_SYMBOLS(PLAIN) PN_CL_INTEL_SYMBOLS(PLAIN)")
    # The comparison takes no nested parentheses, so callbacks become plain pointers.
    theirs = preprocess(prelude, HEADERS)
    theirs = re.sub(r"void\s*\(\s*\*\s*(pfn_notify)\s*\)\s*\([^()]*\)", r"void *\1", theirs)
    checks = passed_alike(theirs, HEADERS, symbols)
    checks += "#define CONSTANT(name, value) SAME(CL_##name, value)\n"
    checks += "PN_CL_CONSTANTS(CONSTANT) PN_CL_ERRORS(CONSTANT)\n"
    verify(prelude + checks, HEADERS)


def doctor(status=0, **variables):
    unset = {"PINION_BACKEND": "", "OCL_ICD_FILENAMES": None}  # The second names more drivers.
    done = child.pinion("doctor", status, **unset | variables)
    return " ".join((done.stdout + done.stderr).split())


@needs_pocl
def test_doctor(tmp_path):
    report = doctor(PINION_OPENCL_DEVICE="portable")
    assert re.search(r"opencl driver for OpenCL 3\.\d PoCL \S+ 0: .* \(opencl", report)
    assert re.search("ran correctly on (host|cuda|hip)", report)
    report = doctor(1, PINION_BACKEND="opencl", OCL_ICD_VENDORS=str(tmp_path))
    assert "pinion: no OpenCL driver is installed; install your GPU's" in report
    report = doctor(1, PINION_BACKEND="opencl", PINION_OPENCL_DEVICE="abacus")
    assert re.search("pinion: .* is 'abacus', which is no part of these: .*Portable", report)


@needs_pocl
def test_a_workload():
    test = ROOT / "tests/test_workloads.py"
    assert "1 passed" in child.run(sys.executable, "-m", "pytest", test, "-k", "sinkhorn", **POCL)


@needs_pocl
def test_two_devices_pass_arrays_through_the_host():
    code = """
    first, second = jax.devices()
    x = jax.device_put(np.arange(5_000_000, dtype=np.int32), first) + 1
    y = jax.device_put(x, second)
    print(y.device.id, np.array_equal(y, np.arange(1, 5_000_001)))
    """
    assert child.run_jax(code, POCL_DEVICES="pthread pthread", **POCL) == ["1 True"]


# Each goes a way that only a target without libraries or waves takes.
WITHOUT_LIBRARIES = """
from jax.lax import linalg
from numeric import assert_close, assert_like_xla, normal, run

a = normal((260, 260), np.float64) + 40 * np.eye(260)  # Two panels and a part.
assert_like_xla(linalg.cholesky, a)
assert_like_xla(lambda a: linalg.triangular_solve(a, a[:3]), a)
assert_like_xla(linalg.lu, normal((140, 130), np.float64), ulps=2000)
assert_like_xla(lambda a: jnp.linalg.qr(a, "raw"), a[:130, :133])

z = normal((2, 9, 9), np.complex64)
h = z + z.conj().mT
assert_like_xla(lambda h: (linalg.hessenberg(h), linalg.tridiagonal(h, lower=False)), h, ulps=2000)
assert_like_xla(lambda z: linalg.qr(z, pivoting=True)[1:], z)
assert_like_xla(linalg.tridiagonal_solve, z[0, 0], z[0, 1], z[0, 2], z[1], ulps=2000)
values, vectors = run(jnp.linalg.eigh, h)
assert_close(values, np.linalg.eigvalsh(h))
assert_close(h @ vectors, vectors * values[:, None])
thin = z[..., :2] @ z[:, :2, :5]
u, s, vh = run(jnp.linalg.svd, thin)
assert_close(u[..., :5] * s[:, None] @ vh, thin)
assert_close(u @ u.conj().mT, np.stack([np.eye(9)] * 2))

for length in 7, 3 * 37, 263:
    assert_like_xla(lambda x: jnp.fft.irfft2(jnp.fft.rfft2(x) ** 2, x.shape), a[:3, :length])
half = a[:70, :70].astype(np.float16) / 8
assert_like_xla(lambda x: x @ x, half, ulps=2)

def halve(x):
    return jax.lax.while_loop(lambda x: x.sum() > 1, lambda x: x / 2, x)

assert_like_xla(jax.vmap(halve), abs(a[:40, :32]) * np.arange(40)[:, None])
try:
    run(linalg.schur, z)
except jax.errors.JaxRuntimeError as error:
    print(error)
"""


def test_the_least_device_needs_no_library(tmp_path):
    least = {
        "architecture": "opencl",
        "block_threads": 256,
        "block_shared_bytes": 29 << 10,
        "processor_shared_bytes": 32 << 10,
    }
    # The simulator has libraries, so their absence is read from the plans.
    refusal = child.run_jax(
        WITHOUT_LIBRARIES,
        cwd=ROOT / "tests",
        PINION_BACKEND="sim",
        PINION_PROFILE=write_profile(tmp_path / "least.toml", "max1100", **least),
        PINION_ASSEMBLE="1",
        PINION_DUMP=str(tmp_path),
    )
    assert "OpenCL devices have no schur" in refusal[0]
    graphs = [file.read_text() for file in tmp_path.glob("*/2-simplified.txt")]
    assert len(graphs) > 10
    assert not any("routine" in graph for graph in graphs)


@pytest.mark.skipif(not shutil.which("ocloc"), reason="needs intel-opencl-icd")
def test_intel_compiles_what_is_planned_for_its_gpu(tmp_path):
    def step(x, indices):
        return jax.nn.softmax(x @ x).at[indices].add(x)

    shapes = jax.ShapeDtypeStruct((512, 512), "float32"), jax.ShapeDtypeStruct((512,), "int32")
    (tmp_path / "step.mlir").write_text(jax.jit(step).lower(*shapes).as_text())
    child.pinion("compile step.mlir --device=max1100 -o step.pnx", cwd=tmp_path, PINION_DUMP=".")
    sources = list(tmp_path.glob("*/*.cl"))
    for source in sources:
        options = ["-device", "pvc", "-options", "-cl-std=CL1.2"]
        assert "Build succeeded" in child.run("ocloc", "-file", source, *options, cwd=tmp_path)
    text = "".join(source.read_text() for source in sources)
    assert "intel_sub_group_shuffle(" in text and "(cmpxchg)" in text
