"""The memory settings that JAX's users know, running out, giving back, and redzones."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.errors import JaxRuntimeError

from backend import ON_GPU
from child import run_jax
from pinion import memory

UNSET = dict.fromkeys(
    ["XLA_PYTHON_CLIENT_PREALLOCATE", "XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"]
)

# Each line of settings starts a client of its own, which saves starting Python for each.
CLIENTS = """
    import os
    from jax.extend.backend import clear_backends

    def start(options="", **variables):
        clear_backends()
        os.environ.clear()
        os.environ.update(inherited, **variables)
        jax.config.update("jax_pjrt_client_create_options", options)
        try:
            return jax.devices()[0]
        except RuntimeError as error:
            return str(error)

    inherited = dict(os.environ)
"""

PROGRAM = """
    a = np.linspace(-1, 1, 20 * 20, dtype=np.float32).reshape(20, 20)

    def step(x, _):
        x = jnp.tanh(jnp.dot(x, a, precision="highest") / 9) + jnp.sort(x, axis=0)[::-1] / 2
        return x, x[3, :13]

    def f(x):
        x, rows = jax.lax.scan(step, x, length=3)
        grown = jax.lax.while_loop(lambda v: v.sum() < 99, lambda v: 2 * v + 1, abs(rows))
        return x, grown, (x[:5, :3] > 0).astype(jnp.int8)

    with jax.default_device(jax.devices("cpu")[0]):
        want = jax.device_get(jax.jit(f)(a))

    def check():
        got = jax.device_get(jax.jit(f)(a))
        assert all(np.allclose(g, w, rtol=1e-3, atol=1e-4) for g, w in zip(got, want))
        return b"".join(g.tobytes() for g in got)
"""


def test_results_are_the_same_under_every_allocator_and_with_redzones():
    code = """
    settings = [{"XLA_PYTHON_CLIENT_ALLOCATOR": name} for name in ("platform", "cuda_async", "vmm")]
    settings += [{}, {"TF_FORCE_UNIFIED_MEMORY": "1"}, {"PINION_REDZONES": "1"}]
    results = set()
    for variables in settings:
        assert start(**variables).platform == "pinion"
        results.add(check())
    print(len(results))
    """
    assert run_jax(CLIENTS + PROGRAM + code, **UNSET) == ["1"]


def test_the_variables_and_options_size_the_pool():
    code = """
    total = start().memory_stats()["bytes_limit"]

    def shares(*args, **variables):
        stats = start(*args, **variables).memory_stats()
        print(*(round(stats[name] / total, 2) for name in ("bytes_limit", "pool_bytes")))

    shares()
    shares(XLA_PYTHON_CLIENT_MEM_FRACTION=".5")
    shares(XLA_CLIENT_MEM_FRACTION="0.04", XLA_PYTHON_CLIENT_PREALLOCATE="true")
    shares("memory_fraction:0.25;preallocate:false", XLA_CLIENT_MEM_FRACTION="0.5",
           XLA_PYTHON_CLIENT_PREALLOCATE="true")
    shares("memory_fraction_policy:0.04+;preallocate:true;use_tfrt_gpu_client:false")
    shares("visible_devices:0,0;memory_fraction:0.04;preallocate:true")
    print(start(XLA_CLIENT_MEM_FRACTION=".5", XLA_PYTHON_CLIENT_MEM_FRACTION=".5"))
    print(start(XLA_PYTHON_CLIENT_ALLOCATOR="buddy"))
    print(start(XLA_PYTHON_CLIENT_MEM_FRACTION="half"))
    print(start("preallocate:perhaps"))
    print(start(PINION_REDZONES="yes"))
    mesh = jax.sharding.Mesh([start("pinned_memory_size:4096")], "x")
    pinned = jax.NamedSharding(mesh, jax.P(), memory_kind="pinned_host")
    try:
        jax.device_put(np.ones(5000, "b"), pinned)
    except jax.errors.JaxRuntimeError as error:
        print(error)
    """
    lines = run_jax(CLIENTS + code, **UNSET)
    assert lines[:6] == ["1.0 0.0", "0.5 0.0", "0.04 0.04", "0.25 0.0", "1.0 0.04", "0.04 0.02"]
    refusals = [
        "are both set",
        'ALLOCATOR must be default, bfc, platform, address, cuda_async or vmm, not "buddy"',
        'FRACTION must be a number above 0, not "half"',
        "preallocate must be true or false",
        "PINION_REDZONES is",
        "5000 bytes (4.88 KiB) of pinned host memory",
    ]
    for words, line in zip(refusals, lines[6:12], strict=True):
        assert words in line


def test_running_out_names_the_program_the_size_and_the_largest_buffers():
    @jax.jit
    def greedy(x):
        return jnp.broadcast_to(x[0, 0], (100_000, 1_000_000))

    held = jax.device_put(np.ones((3000, 4000), np.float32))
    with pytest.raises(JaxRuntimeError, match="RESOURCE_EXHAUSTED") as raised:
        greedy(held)
    message = str(raised.value)
    assert re.search(r"jit_greedy.*400000000000 bytes.*a result f32\[100000,1000000\]", message)
    assert "45.78 MiB  an array f32[3000,4000]" in message
    assert held[1, 1] + 1 == 2


def test_cached_memory_is_given_back():
    """In a child, since `usage` adds up the pools of every client that is open."""
    code = """
    import pinion
    size = 96 << 20
    before = pinion.memory.usage().device_bytes
    jax.device_put(np.ones(size, np.uint8)).block_until_ready().delete()
    cached = pinion.memory.usage()
    assert cached.device_bytes == jax.devices()[0].memory_stats()["pool_bytes"] >= size
    assert pinion.memory.release() == cached.device_bytes - before
    assert pinion.memory.usage().device_bytes == before
    print(cached.free_bytes > 0)
    """
    assert run_jax(code, **UNSET) == ["True"]
    with pytest.raises(ValueError, match="not one of Pinion's"):
        memory.usage(jax.devices("cpu")[0])


def test_each_compile_or_load_records_the_free_memory_of_every_device():
    code = """
    from jax.experimental import serialize_executable
    from pinion import memory

    def recorded():
        return [memory.free_bytes_at_load(device) for device in jax.devices()]

    def take():
        return jax.device_put(np.ones(size, np.uint8)).block_until_ready()

    size, shape = 128 << 20, jax.ShapeDtypeStruct((8,), np.float32)
    assert recorded() == [None, None]
    compiled = jax.jit(jnp.negative).lower(shape).compile()
    first = recorded()
    assert all(free > 0 for free in first)
    held = [take(), compiled(np.ones(8, np.float32))]
    assert recorded() == first
    jax.jit(jnp.abs).lower(shape).compile()
    second = recorded()
    held.append(take())
    stored = serialize_executable.serialize(compiled)
    serialize_executable.deserialize_and_load(*stored, execution_devices=jax.devices()[:1])
    for a, b, c in zip(first, second, recorded()):
        print(a != b != c, a - size / 2 > b > c + size / 2)
    """
    lines = run_jax(code, PINION_DEVICES="2", **UNSET)
    # The host's free memory also moves with every other process.
    wanted = "True True" if ON_GPU else "True"
    assert [line[: len(wanted)] for line in lines] == [wanted] * 2


def test_device_time_counts_the_runs_within_its_block():
    negate, x = jax.jit(jnp.negative), jax.device_put(np.ones(1000, np.float32))
    with memory.device_time() as outer:
        with memory.device_time() as idle:
            pass
        with memory.device_time() as inner:
            negate(x).block_until_ready()
        negate(x).block_until_ready()
    assert outer.seconds > inner.seconds > idle.seconds == 0


def test_sizes_and_costs_are_known_before_a_run():
    shape = jax.ShapeDtypeStruct((256, 256), np.float32)
    compiled = jax.jit(lambda a, b: (a @ b) @ b, donate_argnums=0).lower(shape, shape).compile()
    sizes, costs, each = compiled.memory_analysis(), compiled.cost_analysis(), 4 * 256 * 256
    assert (sizes.argument_size_in_bytes, sizes.output_size_in_bytes) == (2 * each, each)
    assert sizes.alias_size_in_bytes == each
    assert sizes.peak_memory_in_bytes == 2 * each + sizes.temp_size_in_bytes
    assert costs["flops"] == pytest.approx(4 * 256**3, rel=0.05)
    assert costs["bytes accessed"] >= 3 * each
