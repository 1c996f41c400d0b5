"""Collectives in the model and the schedule, and programs whose collectives have been moved."""

import json
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

import pinion
from benchmarks.model import collectives as published
from checkout import write_profile
from child import run
from sharded import random_collectives


def program(function, *shapes, mesh=(8,)):
    """A function of each device's own f32 arrays over the axes i and j, and its arguments."""
    mesh = AbstractMesh(mesh, ("i", "j")[: len(mesh)])
    sharding = NamedSharding(mesh, P())
    arrays = [jax.ShapeDtypeStruct(shape, np.float32, sharding=sharding) for shape in shapes]
    return jax.shard_map(function, mesh=mesh, in_specs=P(), out_specs=P(), check_vma=False), *arrays


def explain(function, *shapes, mesh=(8,), **options):
    return pinion.explain(*program(function, *shapes, mesh=mesh), **options)


def collectives(report):
    return [step for step in report.steps if step["kind"] == "collective"]


def total(x):
    return lax.psum(x, "i")


def layers(x, *shards):
    """Fully sharded: each weight is gathered where it is used."""
    for shard in shards:
        x = jnp.tanh(x @ lax.all_gather(shard, "i", tiled=True))
    return x


LAYERS = (8192, 4096), *[(512, 4096)] * 8


@pytest.mark.once
def test_the_larger_of_two_all_reduces_hides_behind_a_convolution():
    def function(small, large, image, kernel):
        return total(small), total(large), lax.conv(image, kernel, (1, 1), "SAME")

    report = explain(function, (2**24,), (2**25,), (32, 256, 56, 56), (256, 256, 3, 3))
    small, large = sorted(collectives(report), key=lambda step: step["bytes"])
    (convolution,) = (step for step in report.steps if step["kind"] == "library")
    assert large["step"] < convolution["step"]
    assert large["hidden_seconds"] > 0.9 * min(large["seconds"], convolution["seconds"])
    assert large["hidden_seconds"] > small["hidden_seconds"]
    work = sum(
        s["seconds"] - s["hidden_seconds"] for s in report.steps if s["kind"] != "collective"
    )
    assert report.seconds == pytest.approx(work + report.exposed_seconds, rel=1e-4)
    assert report.seconds < 1.05 * max(work, small["seconds"] + large["seconds"])


@pytest.mark.once
def test_a_collective_that_all_work_needs_is_exposed():
    report = explain(lambda x: total(x @ x) @ x, (2048, 2048))
    assert report.exposed_seconds == pytest.approx(collectives(report)[0]["seconds"])


@pytest.mark.once
def test_weights_are_fetched_ahead_as_far_as_memory_allows(tmp_path):
    def within(memory):
        profile = write_profile(tmp_path / "card.toml", "h100", memory_bytes=int(memory))
        return explain(layers, *LAYERS, device=profile)

    weight = 4096 * 4096 * 4
    roomy, plain = within(80e9), within(2**20)
    assert plain.exposed_seconds == pytest.approx(plain.data["communication_seconds"], rel=0.01)
    assert roomy.exposed_seconds < 0.15 * plain.exposed_seconds  # The first of 8.
    assert plain.peak_bytes < roomy.peak_bytes <= plain.peak_bytes + 2 * weight
    for limit in plain.peak_bytes + weight * np.array([0.1, 0.9, 1.5]):
        assert within(limit / 0.9).peak_bytes <= limit


@pytest.mark.once
def test_a_plan_that_overlap_makes_too_large_is_made_again(tmp_path):
    def with_ballast(ballast, *arrays):
        return layers(*arrays) + ballast[0]

    shapes = (2**30,), *LAYERS
    roomy = explain(with_ballast, *shapes)
    limit = roomy.peak_bytes - 2**20
    profile = write_profile(tmp_path / "card.toml", "h100", memory_bytes=int(limit / 0.9))
    tight = explain(with_ballast, *shapes, device=profile)
    assert tight.peak_bytes <= limit
    assert tight.exposed_seconds > roomy.exposed_seconds


@pytest.mark.once
@pytest.mark.parametrize("device", ["h100", "host"])
def test_only_small_independent_collectives_are_combined(device):
    def count(function, *shapes):
        return len(collectives(explain(function, *shapes, mesh=(4, 2), device=device)))

    def each(*arrays):
        return [jnp.sin(total(jnp.cos(x))) for x in arrays]

    assert count(each, *[(64 + n,) for n in range(12)]) == 1
    assert count(each, *[(2**24 + n,) for n in range(3)]) == 3
    assert count(lambda x: total(jnp.sin(total(x))), (64,)) == 2
    assert count(lambda x, y: (total(x), lax.psum(y, "j")), (64,), (64,)) == 2
    # Devices on different branches may meet, so a branch keeps what was written.
    assert count(lambda x, y: lax.cond(x[0] > 0, each, lambda *a: [*a], x, y), (64,), (64,)) == 2


@pytest.mark.once
def test_the_topology_decides_which_links_carry_a_collective():
    def over(axis, size, topology):
        report = explain(lambda x: lax.psum(x, axis), (size,), mesh=(512, 8), topology=topology)
        assert report.data["devices"] == 4096
        return collectives(report)[0]

    near, far = over("j", 2**28, "512x8"), over("i", 2**28, "512x8")
    assert near["method"] == "switch, in groups of 8 devices"
    assert far["method"].endswith("in groups of 512 devices on 512 hosts")
    # Each byte leaves by the device's own port twice, at 48 GB/s.
    assert far["seconds"] == pytest.approx(2 * 2**30 / 48e9, rel=0.25)
    assert over("j", 2**28, "1024x4")["seconds"] > near["seconds"]
    assert over("i", 16, "512x8")["method"].startswith("tree")


@pytest.mark.once
@pytest.mark.parametrize(
    ("topology", "message"),
    [("1x4", "is for 8 devices, but the topology has 4"), ("2,4", "such as"), ("0x8", "from 1 to")],
)
def test_a_bad_topology_is_refused(topology, message):
    with pytest.raises(Exception, match=message):
        explain(total, (4,), topology=topology)


@pytest.mark.once
def test_the_command_takes_a_topology_and_a_profile_its_links(tmp_path):
    (tmp_path / "sum.mlir").write_bytes(pinion.report.lower(*program(total, (2**26,)))[0])
    write_profile(tmp_path / "slow.toml", "h100", network_bandwidth=1e9)
    command = sys.executable, "-m", "pinion", "explain", "sum.mlir"
    options = "--device", "slow.toml", "--topology", "8x1"
    report = json.loads(run(*command, *options, "--json", cwd=tmp_path))
    assert (report["devices"], report["hosts"]) == (8, 8)
    assert report["exposed_seconds"] == pytest.approx(2 * 7 / 8 * 2**28 / 1e9, rel=0.01)
    assert "8 devices on 8 hosts" in run(*command, *options, cwd=tmp_path)


@pytest.mark.once
def test_the_model_is_close_to_published_measurements():
    errors = [pair for each in published.HELD_OUT for pair in published.errors(each)]
    assert np.median([abs(error) for size, error in errors if size >= 2**24]) < 0.2


@pytest.mark.parametrize("seed", range(3))
def test_moved_and_combined_collectives_keep_their_results(devices, seed):
    random_collectives.check(devices, seed)
