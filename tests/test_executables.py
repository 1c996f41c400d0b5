"""Compiled programs: their analyses, options and stored forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable
from numpy.testing import assert_allclose, assert_array_equal

from backend import ON_HOST
from child import run_jax

X = np.linspace(-1, 1, 64 * 32, dtype=np.float32).reshape(64, 32)


def test_memory_analysis_counts_arguments_results_and_donations():
    function = jax.jit(lambda a, b: (a + 1, b.sum(0)), donate_argnums=0)
    stats = function.lower(X, X).compile().memory_analysis()
    assert stats.argument_size_in_bytes == 2 * X.nbytes
    assert stats.output_size_in_bytes == X.nbytes + X[0].nbytes
    assert stats.alias_size_in_bytes == X.nbytes
    assert stats.generated_code_size_in_bytes > 0


def test_cost_analysis_counts_a_product():
    costs = jax.jit(lambda a, b: a @ b).lower(X, X.T).compile().cost_analysis()
    assert costs["flops"] == pytest.approx(2 * 64 * 32 * 64, rel=0.5)
    assert costs["bytes accessed"] >= 2 * X.nbytes


def test_a_mesh_of_one_device_keeps_its_shardings():
    mesh = jax.sharding.Mesh(np.array(jax.devices()[:1]), "rows")
    sharding = jax.NamedSharding(mesh, jax.P("rows"))
    compiled = jax.jit(lambda x: x + 1).lower(jax.device_put(X, sharding)).compile()
    result = compiled(X)
    assert result.sharding.is_equivalent_to(sharding, 2)
    assert result.format.layout.major_to_minor == (0, 1)
    assert_array_equal(result, X + 1)


def test_layouts_are_row_major():
    compiled = jax.jit(lambda x: (x.T[None], x.sum())).lower(X).compile()
    formats = [*compiled.input_formats[0], *compiled.output_formats]
    assert [each.layout.major_to_minor for each in formats] == [(0, 1), (0, 1, 2), ()]


def test_xlas_compiler_options_are_ignored_and_others_refused():
    lowered = jax.jit(jnp.negative).lower(X)
    assert_array_equal(lowered.compile({"xla_gpu_autotune_level": 0})(X), -X)
    with pytest.raises(jax.errors.JaxRuntimeError, match="No such compile option: 'speed'"):
        lowered.compile({"speed": 11})


def test_a_serialized_executable_runs():
    compiled = jax.jit(lambda x: jnp.tanh(x).sum(1)).lower(X).compile()
    restored = serialize_executable.deserialize_and_load(*serialize_executable.serialize(compiled))
    assert_allclose(restored(X), np.tanh(X).sum(1), rtol=1e-5, atol=1e-5)


def test_an_executable_for_another_chip_is_recompiled(tmp_path):
    start = """
        import pathlib
        client = jax.devices()[0].client
        file = pathlib.Path("program.pnx")
    """
    write = """
        compiled = jax.jit(lambda x: x * x).lower(np.arange(4)).compile()
        file.write_bytes(client.serialize_executable(compiled.runtime_executable()))
    """
    read = """
        loaded = client.deserialize_executable(file.read_bytes(), jax.devices()[:1], None)
        print(*loaded.execute([jax.device_put(np.arange(4))]))
    """
    other = "sim" if ON_HOST else "host"
    run_jax(start + write, cwd=tmp_path, PINION_BACKEND=other)
    assert run_jax(start + read, cwd=tmp_path) == ["[0 1 4 9]"]


def test_the_persistent_cache_serves_a_second_process(tmp_path):
    code = """
        events = []
        jax.monitoring.register_event_listener(lambda event, **_: events.append(event))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_raise_persistent_cache_errors", True)
        print(jax.jit(lambda x: x * 3)(np.arange(3)))
        print(events.count("/jax/compilation_cache/cache_hits"))
    """
    assert run_jax(code, JAX_COMPILATION_CACHE_DIR=str(tmp_path)) == ["[0 3 6]", "0"]
    assert run_jax(code, JAX_COMPILATION_CACHE_DIR=str(tmp_path)) == ["[0 3 6]", "1"]


@pytest.mark.once
def test_a_large_program_comes_from_the_cache_whole(tmp_path):
    code = """
        def chain(x):
            for i in range(500):
                x = (3 * x + i) % 1009
            return x
        print(np.asarray(jax.jit(chain)(np.arange(5000))).sum() == chain(np.arange(5000)).sum())
    """
    expected = ["True"]
    settings = {"PINION_CACHE_DIR": str(tmp_path), "PINION_BACKEND": "host"}
    assert run_jax(code, **settings) == expected
    kernels = list(tmp_path.glob("kernels/*"))
    (whole,) = (file for file in kernels if b"\x89PINION" in file.read_bytes())
    kernels.remove(whole)
    assert kernels
    for file in kernels:
        file.unlink()
    assert run_jax(code, **settings) == expected
    assert list(tmp_path.glob("kernels/*")) == [whole]
