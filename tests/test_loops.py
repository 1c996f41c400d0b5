"""Loops give NumPy's answer wherever they run: in a kernel, unrolled, or decided per trip."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from numeric import on_xla

# A thread's state, a block's, and one that only many blocks can hold.
STATES = [(3,), (40, 50), (300, 700)]


def state(shape):
    return np.random.default_rng(0).integers(0, 100, shape).astype(np.int32)


def mix(xp, x, trip):
    """Every element needs its neighbours and a sum over all."""
    return (xp.roll(x, 1, -1) + 3 * xp.roll(x, -1, 0) + x.sum(dtype=np.int32) + trip) % 1009


def iterate(x, trips):
    history = []
    for trip in range(trips):
        x = mix(np, x, trip)
        history.append(x.max())
    return x, np.int32(history)


@pytest.mark.parametrize("shape", STATES)
def test_a_while_stops_after_any_number_of_trips(shape):
    @jax.jit
    def run(x, trips):
        return lax.while_loop(
            lambda c: c[0] < trips, lambda c: (c[0] + 1, mix(jnp, c[1], c[0])), (0, x)
        )

    for trips in (0, 1, 2, 3, 4, 5, 9):
        count, x = run(state(shape), trips)
        assert count == trips
        np.testing.assert_array_equal(x, iterate(state(shape), trips)[0])


@pytest.mark.parametrize("shape", STATES)
@pytest.mark.parametrize("trips", [0, 1, 7, 9, 12])
def test_a_scan_stacks_every_trip(shape, trips):
    def step(x, trip):
        x = mix(jnp, x, trip)
        return x, x.max()

    results = jax.jit(lambda x: lax.scan(step, x, jnp.arange(trips)))(state(shape))
    for actual, expected in zip(results, iterate(state(shape), trips), strict=True):
        np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("shape", STATES[:2])
def test_lanes_stop_at_different_times(shape):
    trips = np.int32([0, 5, 1, 0, 11, 3, 2])
    xs = state((len(trips), *shape))
    run = jax.vmap(lambda x, n: lax.fori_loop(0, n, lambda trip, x: mix(jnp, x, trip), x))
    expected = [iterate(x, n)[0] for x, n in zip(xs, trips, strict=True)]
    np.testing.assert_array_equal(jax.jit(run)(xs, trips), expected)


@pytest.mark.parametrize("shape", STATES)
def test_nested_whiles_with_a_branch(shape):
    def outer(n, x):
        x = lax.fori_loop(0, n, lambda trip, x: mix(jnp, x, trip), x)
        return lax.cond(x.sum() % 2 == 0, jnp.flip, lambda x: x + 1, x)

    expected = state(shape)
    for n in range(4):
        expected = iterate(expected, n)[0]
        expected = expected + 1 if expected.sum() % 2 else np.flip(expected)
    actual = jax.jit(lambda x, n: lax.fori_loop(0, n, outer, x))(state(shape), 4)
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("shape", [STATES[0], STATES[2]])
@pytest.mark.parametrize("trips", [0, 3])
def test_a_callback_runs_once_for_each_trip(shape, trips):
    seen = []

    def step(trip, x):
        x = mix(jnp, x, trip)
        jax.debug.callback(lambda largest: seen.append(int(largest)), x.max(), ordered=True)
        return x

    x = jax.jit(lambda x, n: lax.fori_loop(0, n, step, x))(state(shape), trips)
    jax.effects_barrier()
    expected, history = iterate(state(shape), trips)
    np.testing.assert_array_equal(x, expected)
    assert seen == history.tolist()


@pytest.mark.parametrize("reverse", [False, True])
def test_a_gradient_saves_no_stack_that_follows_from_another(reverse):
    def total(xs):
        def step(h, x):
            return jax.nn.sigmoid(x) * jnp.tanh(h + x), None

        return lax.scan(step, jnp.zeros_like(xs[0]), xs, reverse=reverse)[0].sum()

    xs = np.random.default_rng(0).normal(size=(20, 500)).astype(np.float32)
    compiled = jax.jit(jax.grad(total)).lower(xs).compile()
    np.testing.assert_allclose(compiled(xs), on_xla(jax.grad(total), xs), rtol=1e-4, atol=1e-7)
    assert compiled.memory_analysis().temp_size_in_bytes < 3 * xs.nbytes


def test_a_product_rounds_alike_inside_and_outside_a_loop():
    """A copy of a product that fused into its subtraction would leave its rounding error."""
    a, b, w = (np.random.default_rng(0).normal(size=s).astype("f") for s in (300, 301, (301, 301)))

    def sunk(a, b, trips):
        outer = a[:, None] * b
        step = lambda c: (c[0] + 1, outer - c[1])  # noqa: E731
        return lax.while_loop(lambda c: c[0] < trips, step, (0, outer))[1]

    def lifted(a, b, w):
        def step(carry, x):
            product = x * b
            return jnp.tanh(carry + product @ w), (product, product - carry)

        return lax.scan(step, a[0] * b, a)[1][1][0]

    np.testing.assert_array_equal(jax.jit(sunk)(a, b, 1), 0)
    np.testing.assert_array_equal(jax.jit(lifted)(a, b, w), 0)


def test_a_small_carry_is_read_after_its_next_value_is_made():
    """As in conjugate gradients, the last kernel needs both the old sum and the new."""

    def trip(xp, count, old, x):
        x = (x + x.sum(dtype=np.int32) + xp.roll(x, 1, 0)) % 1009
        x = (x * old + x.max()) % 1013
        new = x.sum(dtype=np.int32) % 97
        return count + 1, new, (x + new * old + count) % 1019

    run = jax.jit(lambda c, n: lax.while_loop(lambda c: c[0] < n, lambda c: trip(jnp, *c), c))
    expected = start = (np.int32(0), np.int32(5), state(STATES[-1]))
    for trips in range(6):
        for actual, wanted in zip(run(start, trips), expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)
        expected = trip(np, *expected)
