"""JAX's own route to compiling without a device: a topology description."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import serialize_executable, topologies
from numpy.testing import assert_allclose

from checkout import write_profile
from child import run_jax

X = np.linspace(-1, 1, 64 * 32, dtype=np.float32).reshape(64, 32)


def describe(chip, **options):
    return topologies.get_topology_desc(chip, "pinion", **options)


def places(devices):
    return [(d.id, d.process_index, tuple(d.coords), d.device_kind) for d in devices]


@pytest.mark.once
def test_devices_count_through_partitions_hosts_and_places():
    devices = describe("h100", topology="3x2x4").devices
    assert len(devices) == 24
    assert places(devices)[13] == (13, 3, (1, 1, 1), "h100")
    assert (devices[0].compute_capability, devices[0].core_count) == ("9.0", 132)
    assert places(describe("a100", topology="2").devices)[1] == (1, 0, (0, 0, 1), "a100")


@pytest.mark.skipif(not hasattr(topologies.TopologyDescription, "serialize"), reason="old JAX")
def test_a_topology_round_trips():
    for topology in (describe("b200", topology="3x2x4"), topologies.get_attached_topology()):
        copy = topologies.TopologyDescription.deserialize(topology.serialize())
        assert places(copy.devices) == places(topology.devices)
        assert copy.serialize() == topology.serialize()


@pytest.mark.once
@pytest.mark.parametrize(
    ("chip", "options", "message"),
    [
        ("h1000", {}, "unknown device 'h1000'; choose a100"),
        ("", {}, "unknown device ''"),
        ("h100", {"topology": "2,4"}, "such as 1x2x8"),
        ("h100", {"topology": "1x1x1x1"}, "such as 1x2x8"),
        ("h100", {"topology": "0x4"}, "from 1 to 65536 devices"),
        ("h100", {"topology": "4294967296x4294967296"}, "from 1 to 65536 devices"),
        ("h100", {"devices": 4}, "unknown topology option devices"),
    ],
)
def test_a_bad_topology_is_refused(chip, options, message):
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        describe(chip, **options)


@pytest.mark.parametrize("chip", ["host", "h100", "own.toml"])
def test_a_program_compiles_for_an_absent_device_and_runs_here(chip, tmp_path):
    if chip == "own.toml":
        chip = str(write_profile(tmp_path / chip, "a100", name="own", processors=50))
        assert describe(chip).devices[0].core_count == 50
    sharding = jax.NamedSharding(jax.sharding.Mesh(describe(chip).devices, "i"), jax.P())
    function = jax.jit(lambda x: (jnp.tanh(x), x.sum(1)), donate_argnums=0)
    lowered = function.lower(jax.ShapeDtypeStruct(X.shape, X.dtype, sharding=sharding))
    try:
        compiled = lowered.compile()
    except jax.errors.JaxRuntimeError as error:
        if "cannot load nvJitLink" not in str(error):
            raise
        pytest.skip("needs nvJitLink")
    sizes = compiled.memory_analysis()
    assert sizes.argument_size_in_bytes == sizes.alias_size_in_bytes == X.nbytes
    assert sizes.output_size_in_bytes == X.nbytes + X[:, 0].nbytes
    assert sizes.generated_code_size_in_bytes > 0
    assert compiled.cost_analysis()["bytes accessed"] >= 2 * X.nbytes

    stored = serialize_executable.serialize(compiled)
    loaded = serialize_executable.deserialize_and_load(*stored, execution_devices=jax.devices()[:1])
    for result, expected in zip(loaded(jnp.array(X)), (np.tanh(X), X.sum(1)), strict=True):
        assert_allclose(result, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.once
def test_a_program_for_several_absent_devices_loads_without_compiling(tmp_path):
    code = """
        import os
        from jax.experimental import serialize_executable, topologies
        devices = topologies.get_topology_desc("host", "pinion", topology="2").devices
        mesh = jax.sharding.Mesh(devices, "i")
        total = jax.shard_map(
            lambda x: jax.lax.psum(x, "i"), mesh=mesh, in_specs=jax.P("i"), out_specs=jax.P()
        )
        x = jax.ShapeDtypeStruct((4,), np.int32, sharding=jax.NamedSharding(mesh, jax.P("i")))
        stored = serialize_executable.serialize(jax.jit(total).lower(x).compile())
        print(len(os.listdir(".")))
        print(serialize_executable.deserialize_and_load(*stored)(np.arange(4, dtype=np.int32)))
        print(len(os.listdir(".")))
    """
    settings = {"PINION_BACKEND": "host", "PINION_DEVICES": "2", "PINION_DUMP": "."}
    assert run_jax(code, cwd=tmp_path, **settings) == ["1", "[2 4]", "1"]
