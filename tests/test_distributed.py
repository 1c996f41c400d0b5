"""Several processes under jax.distributed: MPI between hosts, and NCCL where there is a GPU."""

import re
import signal

import jax
import numpy as np
import pytest

from backend import BACKEND
from child import run_jax
from cluster.launch import launch
from sharded import transformer

pytestmark = pytest.mark.once

TIMEOUT = 4
WITH_NCCL = BACKEND in ("cuda", "hip")

needs_nccl = pytest.mark.skipif(not WITH_NCCL, reason="needs a GPU")


@pytest.fixture(scope="module")
def expected():
    on_one = jax.device_put(transformer.inputs(), jax.devices("cpu")[0])
    return jax.tree.leaves(transformer.two_steps(jax.jit(transformer.step), *on_one))


def test_two_processes(tmp_path, expected):
    each = 1 if WITH_NCCL else 2
    np.savez(tmp_path / "expected.npz", *expected)
    scenes = ["topology", "collectives", "ragged", "transfers", "train", "raise_in_one"]
    for process, report in enumerate(launch(tmp_path, [each] * 2, scenes)):
        own = list(range(process * each, (process + 1) * each))
        assert report["status"] == 0
        assert report["topology"] == {
            "process": process,
            "owners": [0] * each + [1] * each,
            "own": own,
            "default": own[:1],
        }
        assert report["collectives"] == []
        assert report["ragged"]
        assert report["transfers"] == {"right": True, "shards": [[0, each], [each, 0]][process]}
        assert report["train"] < 1e-3
        assert "not today" in report["raise_in_one"]


def test_four_processes_wait_for_a_slow_one_and_not_for_a_dead_one(tmp_path, expected):
    np.savez(tmp_path / "expected.npz", *expected)
    scenes = ["train", "slow", "kill"]
    reports = launch(tmp_path, [1] * 4, scenes, PINION_PEER_TIMEOUT=str(TIMEOUT))
    assert [report["train"] < 1e-3 and report["slow"] for report in reports] == [True] * 4
    assert reports.pop()["status"] == -signal.SIGKILL
    for report in reports:
        assert "process 3 is dead" in report["kill"]["message"] or WITH_NCCL
        assert report["kill"]["message"]
        assert report["kill"]["next"]
        assert report["kill"]["seconds"] < 2 * TIMEOUT  # The rest is for a busy machine.


@needs_nccl
def test_graphs_replay_the_calls_of_nccl_and_are_recorded_together(tmp_path):
    reports = launch(tmp_path, [1, 1], ["repeat"], NCCL_DEBUG="INFO", NCCL_DEBUG_SUBSYS="COLL")
    assert [(report["status"], report["repeat"]) for report in reports] == [(0, True)] * 2
    for log in ("0.log", "1.log"):
        assert (
            len(re.findall(r"AllReduce: opCount.* count 777 ", (tmp_path / log).read_text())) == 2
        )


def test_a_process_may_die_before_its_first_message(tmp_path):
    first, _ = launch(tmp_path, [1, 1], ["kill"], PINION_PEER_TIMEOUT=str(TIMEOUT))
    assert "process 1 is dead" in first["kill"]["message"]


@needs_nccl
def test_a_death_ends_a_loop_of_graphs(tmp_path):
    first, _ = launch(tmp_path, [1, 1], ["kill_in_a_loop"], PINION_PEER_TIMEOUT=str(TIMEOUT))
    assert first["kill_in_a_loop"]


def test_a_process_that_ends_early_is_not_waited_for(tmp_path):
    first, last = launch(tmp_path, [1, 1], ["topology", "leave"])
    assert "process 1 has ended without running this program" in first["leave"]
    assert first["status"] == last["status"] == 0


def test_processes_that_launch_different_programs_all_raise(tmp_path):
    for report in launch(tmp_path, [1, 1], ["diverge"]):
        assert "runs another program" in report["diverge"]


def test_unequal_processes_all_refuse_to_start(tmp_path):
    for report in launch(tmp_path, [1, 2], ["start"], PINION_BACKEND="host"):
        assert "process 0 has 1 of host" in report["start"]


def test_a_mock_topology_needs_no_other_process():
    lines = run_jax(
        """
        from jax.sharding import Mesh, NamedSharding, PartitionSpec as P
        jax.config.update("jax_mock_gpu_topology", "3x2x2")
        print(jax.device_count(), jax.local_device_count(), jax.process_count())
        print(jax.devices()[7].process_index, *jax.devices()[7].coords)
        mesh = Mesh(jax.devices(), "i")
        x = jax.make_array_from_callback((12,), NamedSharding(mesh, P("i")), lambda _: np.ones(1))
        print(jax.jit(jnp.sum)(x).addressable_data(0))
        """,
        PINION_DEVICES="2",
    )
    assert lines == ["12 2 6", "3 1 1 1", "1.0"]
