"""Each failure is a Python exception that names its cause, and the process goes on."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.errors import JaxRuntimeError
from numpy.testing import assert_array_equal

from child import run_jax

X = np.arange(4, dtype=np.float32)


@pytest.fixture(autouse=True)
def the_process_goes_on():
    yield
    assert_array_equal(jax.jit(lambda x: x + 1)(X), X + 1)


def test_an_unsupported_op_is_named_with_its_source_line():
    def function(x):
        return jax.ffi.ffi_call("no_such_kernel", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)

    line = function.__code__.co_firstlineno + 1
    with pytest.raises(JaxRuntimeError, match=rf"test_errors\.py:{line}\b.*no_such_kernel"):
        jax.jit(function)(X)


def test_a_corrupt_stored_program_is_refused():
    device = jax.devices()[0]
    compiled = jax.jit(jnp.negative).lower(X).compile()
    file = device.client.serialize_executable(compiled.runtime_executable())
    middle = len(file) // 2
    flipped = file[:middle] + bytes([file[middle] ^ 1]) + file[middle + 1 :]
    for damaged in flipped, file[:-9]:
        with pytest.raises(JaxRuntimeError, match=r"damaged|corrupt"):
            device.client.deserialize_executable(damaged, [device], None)


@pytest.mark.once
def test_a_library_that_cannot_be_loaded_is_named(tmp_path):
    """Hides OpenBLAS's wheel behind an empty package, and the system's behind empty files."""
    for name in "scipy_openblas32.py", "libopenblas.so.0", "liblapack.so.3":
        (tmp_path / name).touch()
    code = """
        try:
            jnp.linalg.eigh(np.eye(300))[0].block_until_ready()
        except jax.errors.JaxRuntimeError as error:
            print(str(error).splitlines()[0])
        print(jnp.arange(3) * 2)
    """
    hidden = {"cwd": tmp_path, "LD_LIBRARY_PATH": str(tmp_path)}
    message, afterwards = run_jax(code, PINION_BACKEND="host", **hidden)
    assert re.search("cannot load .*OpenBLAS.*pip install", message)
    assert afterwards == "[0 2 4]"


def test_running_out_of_memory_names_the_size():
    with pytest.raises(
        JaxRuntimeError, match=f"RESOURCE_EXHAUSTED.*out of .*memory.* {16 << 40} bytes"
    ):
        jax.jit(lambda x: jnp.broadcast_to(x, (1 << 20, 1 << 20, 4)))(X).block_until_ready()


def test_memory_that_was_freed_after_running_out_can_be_used():
    code = """
        block = np.ones(jax.devices()[0].memory_stats()["bytes_limit"] // 3, np.uint8)
        held = []
        try:
            for _ in range(4):
                held.append(jax.device_put(block))
        except jax.errors.JaxRuntimeError as error:
            print(str(error).split(":")[0])
        held.clear()
        print(np.array_equal(jax.device_put(block), block))
    """
    output = run_jax(code, JAX_PJRT_CLIENT_CREATE_OPTIONS="memory_fraction:0.004")
    assert output == ["RESOURCE_EXHAUSTED", "True"]
