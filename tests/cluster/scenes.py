"""What one process of a job does. Each scene's result goes to a file of JSON.

python -m tests.cluster.scenes FOLDER ADDRESS PROCESSES PROCESS SCENE...
"""

import functools
import json
import os
import signal
import sys
import threading
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

from tests import sharded
from tests.sharded import transformer

FOLDER = Path(sys.argv[1])
TIMEOUT = float(os.environ.get("PINION_PEER_TIMEOUT", "60"))


def is_last():
    return jax.process_index() == jax.process_count() - 1


def spread(array, devices=None):
    """Gives each device one entry of the first dimension."""
    sharding = NamedSharding(Mesh(devices or jax.devices(), "i"), P("i"))
    return jax.make_array_from_callback(array.shape, sharding, lambda at: array[at], array.dtype)


def per_device(function):
    return sharded.per_device(function, Mesh(jax.devices(), "i"))


def matches(actual, expected):
    shards = actual.addressable_shards
    return all(np.array_equal(np.asarray(s.data), expected[s.index]) for s in shards)


@functools.cache
def summing():
    return per_device(lambda x: lax.psum(x, "i"))


def add_up():
    count = jax.device_count()
    return matches(
        summing()(spread(np.arange(count, dtype=np.int32))), np.full(count, sum(range(count)))
    )


def error_of(function):
    try:
        function()
    except (RuntimeError, ValueError) as error:
        return str(error)
    return None


def topology():
    return {
        "process": jax.process_index(),
        "owners": [device.process_index for device in jax.devices()],
        "own": [device.id for device in jax.local_devices()],
        "default": [device.id for device in jnp.ones(3).devices()],
    }


def collectives():
    """The names of those that differ from NumPy."""
    n = jax.device_count()
    x = np.random.default_rng(0).integers(-9, 9, (n, n, 5)).astype(np.float32)
    large = np.arange(n << 18, dtype=np.int32).reshape(n, -1)
    pairs = np.arange(n).reshape(2, -1).T[:, ::-1]
    in_pairs = np.empty_like(x)
    in_pairs[pairs] = x[pairs].sum(1, keepdims=True)
    shifted = np.roll(x, 1, 0)
    shifted[0] = 0

    def as_type(dtype, function):
        return lambda v, _: function(v.astype(dtype), "i").astype(np.float32)

    def looped(v, _):
        return lax.while_loop(
            lambda c: c[0] < lax.axis_index("i") * 0 + lax.pmax(abs(c[1]).max(), "i") * 0 + 3,
            lambda c: (c[0] + 1, lax.psum(c[1], "i") + 1),
            (0, v),
        )[1]

    shift = [(i, i + 1) for i in range(n - 1)]
    cases = {
        "sum": (lambda v, _: lax.psum(v, "i"), x.sum(0)),
        "large sum": (lambda _, v: lax.psum(v + 1, "i") - 1, (large + 1).sum(0) - 1),
        "listed": (lambda v, _: lax.psum(v, "i", axis_index_groups=pairs.tolist()), in_pairs),
        "maximum": (lambda v, _: lax.pmax(v, "i"), x.max(0)),
        "s8": (as_type(jnp.int8, lax.pmin), x.min(0)),
        "s16": (as_type(jnp.int16, lax.psum), x.sum(0)),
        "bf16": (as_type(jnp.bfloat16, lax.psum), x.sum(0)),
        "bool": (as_type(bool, lax.pmin), x.all(0)),
        "complex": (lambda v, _: lax.psum(v * 1j, "i"), x.sum(0) * 1j),
        "scatter": (lambda v, _: lax.psum_scatter(v, "i"), x.sum(0)),
        "gather": (lambda v, _: lax.all_gather(v[0], "i"), x[:, 0]),
        "to all": (lambda v, _: lax.all_to_all(v, "i", 0, 0), x.swapaxes(0, 1)),
        "permute": (lambda v, _: lax.ppermute(v, "i", shift), shifted),
        "broadcast": (lambda v, _: lax.pbroadcast(v, "i", n - 1), x[-1]),
        "while": (looped, n * (n * (x.sum(0) + 1) + 1) + 1),
    }
    function = per_device(lambda *arrays: {name: f(*arrays) for name, (f, _) in cases.items()})
    return [
        name
        for _ in range(2)  # The second run replays what the first recorded.
        for name, y in function(spread(x), spread(large)).items()
        if not matches(y, np.broadcast_to(cases[name][1], y.shape))
    ]


def ragged():
    """Device s sends (s + r) % 3 rows to device r."""
    n = jax.device_count()
    x = np.arange(n * 2 * n * 3, dtype=np.float32).reshape(n, 2 * n, 3)
    sizes = (np.add.outer(range(n), range(n)) % 3).astype(np.int32)
    starts, places = sizes.cumsum(1) - sizes, sizes.cumsum(0) - sizes
    expected = np.full_like(x, -1)
    for s, r in np.ndindex(n, n):
        expected[r, places[s, r] :][: sizes[s, r]] = x[s, starts[s, r] :][: sizes[s, r]]
    function = per_device(lambda *arrays: lax.ragged_all_to_all(*arrays, axis_name="i"))
    tables = (table.astype(np.int32) for table in (starts, sizes, places, sizes.T))
    return matches(function(*map(spread, (x, np.full_like(x, -1), *tables))), expected)


def transfers():
    """From the first process to the last and back, changed on the way."""
    first, last = (jax.local_devices(process) for process in (0, jax.process_count() - 1))
    x = np.arange(len(first) * 1000, dtype=np.float32).reshape(len(first), -1)
    here = spread(x, first)
    there = jax.device_put(here, spread(x, last).sharding)
    back = jax.device_put(jax.jit(lambda v: v + 1)(there), here.sharding)
    shards = [len(array.addressable_shards) for array in (there, back)]
    return {"right": matches(there, x) and matches(back, x + 1), "shards": shards}


def train():
    """The largest error of this process's shards after two steps."""
    transformer.KINDS["tensor"] = ((-1, 2), transformer.KINDS["tensor"][1])
    function, arguments = transformer.placed("tensor", jax.devices())
    actual = jax.tree.leaves(transformer.two_steps(function, *arguments))
    expected = np.load(FOLDER / "expected.npz").values()
    errors = [
        np.abs(np.asarray(shard.data) - b[shard.index]).max() / np.abs(b).max()
        for a, b in zip(actual, expected, strict=True)
        for shard in a.addressable_shards
    ]
    return float(np.max(errors))


def repeat():
    """Ten runs of an all-reduce between kernels. Halfway, one process's scratch block moves."""
    n = jax.device_count()
    function = per_device(lambda x: lax.psum(x * 2, "i") + 1)
    arrays = [np.full((n, 777), i, np.float32) for i in range(10)]
    right = [matches(function(spread(x)), 2 * n * x + 1) for x in arrays[:5]]
    if is_last():
        jax.jit(lambda x: (x @ x @ x).sum())(np.ones((6000, 6000), np.float32)).block_until_ready()
    return all(right + [matches(function(spread(x)), 2 * n * x + 1) for x in arrays[5:]])


def slow():
    add_up()
    if is_last():
        time.sleep(1.5 * TIMEOUT)
    return add_up()


def kill():
    """The last process dies. The others report how long their errors took, and the next error."""
    jax.devices()
    if is_last():
        (FOLDER / "killed").write_text(str(time.time()))
        os.kill(os.getpid(), signal.SIGKILL)
    message = error_of(add_up)
    seconds = time.time() - float((FOLDER / "killed").read_text())
    return {"message": message, "seconds": seconds, "next": error_of(add_up)}


def kill_in_a_loop():
    """The last process dies in a loop that would never end."""

    def count(x, trips):
        def trip(carry):
            return carry[0] + 1, jnp.tanh(lax.psum(carry[1] * 2, "i"))

        return lax.while_loop(lambda carry: carry[0] != trips, trip, (0, x))[1]

    n, function = jax.device_count(), per_device(count)
    x, some, endless = (spread(np.full(n, v, np.float32)) for v in (1, 3, -1))
    function(x, some).block_until_ready()
    if is_last():
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGKILL)).start()
    return error_of(lambda: function(x, endless).block_until_ready())


def raise_in_one():
    """A callback of the last process fails, between two collectives."""

    def refuse(x):
        if is_last():
            raise ValueError("not today")
        return x

    function = per_device(lambda x: lax.psum(jax.pure_callback(refuse, x, lax.psum(x, "i")), "i"))
    return error_of(
        lambda: function(spread(np.ones(jax.device_count(), np.float32))).block_until_ready()
    )


def diverge():
    """The last process swaps two programs that have run before, and whose collectives are alike."""

    def first(x):
        return x.sum()

    def second(x):
        return (2 * x).sum()

    programs, x = [jax.jit(first), jax.jit(second)], spread(np.ones(jax.device_count()))
    jax.block_until_ready([program(x) for program in programs])
    return error_of(lambda: programs[is_last()](x).block_until_ready())


def leave():
    """The last process exits early, as after an exception."""
    return None if is_last() else error_of(add_up)


def start():
    return error_of(jax.devices)


def main(address, processes, process, *scenes):
    jax.distributed.initialize(
        address,
        int(processes),
        int(process),
        coordinator_bind_address=address,
        cluster_detection_method="deactivate",
    )
    for scene in scenes:
        began = time.time()
        (FOLDER / f"{scene}.{process}").write_text(json.dumps(globals()[scene]()))
        print(f"{scene} took {time.time() - began:.1f} s", flush=True)
    if "raise_in_one" in scenes:  # At exit, JAX would raise the error again and skip this.
        jax.distributed.shutdown()
    if scenes[-1].startswith("kill"):  # JAX's own shutdown would wait for the dead process.
        while len([*FOLDER.glob(f"{scenes[-1]}.*")]) < int(processes) - 1:
            time.sleep(0.05)
        os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[2:])
