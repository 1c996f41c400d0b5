"""Random graphs of collectives, products and loops, against the same under `vmap` on XLA:CPU.

PINION_DEVICES=8 python -m tests.sharded.random_collectives FIRST COUNT [SIDE]
"""

import random
import sys

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from . import per_device

RING = [(i, (i + 1) % 8) for i in range(8)]


def cut(x):
    """`vmap` gives the wrong shape to an all-to-all of what is the same on every device."""
    return (x + lax.axis_index("i") / 64).reshape(8, -1, len(x))


# Each keeps its result about as large as its operands, and does not magnify their rounding.
OPS = [
    lambda x, y: lax.pmean(x, "i"),
    lambda x, y: lax.pmax(x, "i"),
    lambda x, y: lax.ppermute(x, "i", RING),
    lambda x, y: lax.all_to_all(cut(x), "i", 0, 0).reshape(x.shape),
    lambda x, y: lax.all_gather(cut(x)[1], "i").reshape(x.shape),
    lambda x, y: y.at[: len(y) // 8].set(lax.psum_scatter(cut(x), "i") / 8),
    lambda x, y: y - lax.pmean(x[0], "i"),
    lambda x, y: jnp.sin(x @ y / len(x) + x),
    lambda x, y: jnp.cos(x @ y.T / len(x) + y),
    lambda x, y: jnp.sin(x - y.T),
]


def graph(seed, values, length, depth=1):
    choices, values = random.Random(seed), list(values)
    for _ in range(length):
        x, y = choices.choice(values[-6:]), choices.choice(values)
        if depth and choices.random() < 0.06:
            inner = choices.random()
            values += lax.fori_loop(0, 3, lambda _, v, s=inner: graph(s, v, 8, 0)[:2], [x, y])
        else:
            values.append(choices.choice(OPS)(x, y))
    return values[::-3]


def check(devices, seed, side=16):
    def function(*arrays):
        return graph(seed, arrays, 30)

    arrays = list(np.random.default_rng(seed).normal(size=(3, 8, side, side)).astype(np.float32))
    mesh, spec = jax.sharding.Mesh(np.array(devices), ("i",)), jax.P("i")
    with jax.default_matmul_precision("highest"):
        oracle = jax.jit(jax.vmap(function, axis_name="i"))
        expected = oracle(*jax.device_put(arrays, jax.devices("cpu")[0]))
        compiled = per_device(function, mesh, donate_argnums=0)
        for _ in range(2):
            actual = compiled(*jax.device_put(arrays, jax.NamedSharding(mesh, spec)))
            for got, wanted in zip(actual, expected, strict=True):
                np.testing.assert_allclose(got, wanted, atol=2e-3, err_msg=f"seed {seed}")


if __name__ == "__main__":
    first, count, *side = map(int, sys.argv[1:])
    for seed in range(first, first + count):
        check(jax.devices(), seed, *side)
        print(seed, end=" ", flush=True)
    print("agree")
