"""Each way of fusing and scheduling gives XLA:CPU's answer, and fuses as far as it should."""

import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import pinion
from numeric import assert_agree, noise, on_xla


def check(function, *args, tolerance=1e-5, **jit_options):
    actual = jax.jit(function, **jit_options)(*jax.device_put(args))
    assert_agree(actual, on_xla(function, *args), tolerance=tolerance)


def steps(plan):
    return len(re.findall(r"^ *[\d.]+ us: ", plan, re.MULTILINE))


SHAPES = [(1, 1), (3, 5), (1, 70_001), (70_001, 3), (300, 768), (37, 1031), (2, 40_000), (4096, 16)]


def layer_norm(x, scale):
    centred = x - x.mean(-1, keepdims=True)
    return centred * lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5) * scale


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("axis", [0, 1, None])
def test_reductions(shape, axis):
    check(
        lambda x: (x.sum(axis), x.max(axis), x.argmin(axis), (x > 0).sum(axis)), noise(*shape) + 1
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("axis", [0, 1])
def test_softmax(shape, axis):
    check(lambda x: jax.nn.softmax(x * 3, axis), noise(*shape))


@pytest.mark.parametrize("shape", [(5, 7), (600, 256), (2100, 96), (9, 4100)])
def test_norm_gradient_sums_along_rows_and_columns(shape):
    def loss(x, scale, weights):
        return (layer_norm(x, scale) * weights).sum()

    args = noise(*shape), noise(shape[1], seed=1), noise(*shape, seed=2)
    check(jax.value_and_grad(loss, (0, 1)), *args, tolerance=1e-4)


@pytest.mark.parametrize("shape", [(4, 6, 8), (33, 65, 17), (8, 256, 128)])
@pytest.mark.parametrize("order", [(0, 2, 1), (2, 1, 0), (1, 0, 2)])
def test_transposes(shape, order):
    check(lambda x: (x.transpose(order) + 1, x.transpose(order).sum(1)), noise(*shape))


def test_pairs_are_summed_both_ways():
    def energy(x):
        return jnp.exp(-((x[:, None] - x[None]) ** 2).sum(-1)).sum()

    check(jax.value_and_grad(energy), noise(400, 3), tolerance=1e-4)


def test_large_concatenate_is_written_in_pieces():
    def f(a, b):
        joined = jnp.concatenate([jnp.tanh(a), a * b[:, :1], jnp.exp(b)], 1)
        return joined, joined.sum(1)

    check(f, noise(300, 64), noise(300, 40, seed=1))


@pytest.mark.parametrize("size", [1, 32, 1000, 40_000])
@pytest.mark.parametrize("trips", [0, 1, 7])
def test_scan_with_a_sum_in_its_body(size, trips):
    def f(x, inputs):
        return lax.scan(lambda x, u: (jnp.sin(x) + u * x.mean(), x.max()), x, inputs)

    check(f, noise(size), noise(trips, seed=1))


@pytest.mark.parametrize("lanes, size", [(1, 3), (70, 1), (300, 2), (9, 40), (5, 700)])
def test_lanes_leave_a_loop_at_different_times(lanes, size):
    def shrink(x, rate):
        def step(state):
            x, count = state
            return lax.cond(count % 2 == 0, lambda: x * rate, lambda: x[::-1] * rate), count + 1

        return lax.while_loop(lambda state: jnp.abs(state[0]).sum() > 0.5, step, (x, 0))

    rates = np.linspace(0.3, 0.9, lanes, dtype=np.float32)
    check(jax.vmap(shrink), noise(lanes, size), rates)


@pytest.mark.parametrize("batch, width", [(1, 8), (6, 24), (260, 4), (64, 128)])
def test_recurrence_and_its_gradient(batch, width):
    def loss(weights, h, inputs):
        def cell(h, x):
            h = jnp.tanh(jnp.dot(h, weights, precision="highest") + x)
            return h, h

        return (lax.scan(cell, h, inputs)[1] ** 2).sum()

    args = noise(width, width) / width**0.5, noise(batch, width, seed=1), noise(9, batch, width)
    check(jax.value_and_grad(loss, (0, 1, 2)), *args, tolerance=1e-4)


@pytest.mark.parametrize("size", [3, 200_000])
def test_carries_that_trade_places(size):
    def f(a, b, c):
        return lax.fori_loop(0, 5, lambda i, s: (s[1], s[2][::-1] + i, s[0] + s[1]), (a, b, c))

    check(f, noise(size), noise(size, seed=1), noise(size, seed=2), donate_argnums=(0, 1, 2))


@pytest.mark.parametrize("size", [5, 150_000])
def test_nested_loops_and_branches(size):
    def outer(i, x):
        x = lax.switch(i - 1, [jnp.sin, lambda x: x - x.mean(), lambda x: x.at[2].add(1.0)], x)
        return lax.fori_loop(0, i, lambda j, x: x.at[j].set(x[j + 1] * 0.5), x)

    check(lambda x: lax.fori_loop(0, 4, outer, x), noise(size))


def test_donated_arguments_are_overwritten_only_after_their_last_read():
    def f(a, b):
        return a + b[::-1], jnp.roll(a, 1) * b

    check(f, noise(100_003), noise(100_003, seed=1), donate_argnums=(0, 1))


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.float16, np.int8, np.int32])
@pytest.mark.parametrize("method", ["add", "max"])
@pytest.mark.parametrize("width", [5, 512])
def test_colliding_scatters(dtype, method, width):
    where = np.random.default_rng(0).integers(-2, 53, 300)
    updates = (noise(300, width) > 0).astype(dtype)
    check(lambda i, u: getattr(jnp.zeros((51, width), dtype).at[i], method)(u), where, updates)


@pytest.mark.parametrize("m, k, n", [(1, 700, 300), (300, 700, 1), (3, 5, 4), (130, 70, 257)])
@pytest.mark.parametrize("spec", ["mk,kn->mn", "km,kn->nm", "mk,nk->mn"])
def test_products(m, k, n, spec):
    sizes = {"m": m, "k": k, "n": n}
    a, b = (noise(*(sizes[c] for c in part)) for part in spec[:5].split(","))
    check(lambda a, b: jnp.einsum(spec, a, b, precision="highest"), a, b)


def test_softmax_is_one_kernel(plan_of):
    assert steps(plan_of(jax.nn.softmax, noise(2048, 512))) == 1


@pytest.mark.once
def test_a_loop_per_lane_is_one_kernel_on_a_gpu(plan_of):
    def halve(x):
        return lax.while_loop(lambda x: x > 1, lambda x: x / 2, x)

    assert steps(plan_of(jax.vmap(halve), noise(4096), chip="h100")) == 1


def test_an_update_in_a_loop_needs_no_copy(plan_of):
    def fill(x):
        return lax.fori_loop(0, 100, lambda i, x: x.at[i].set(x[i + 1].sum()), x)

    scratch = int(re.search(r"(\d+) bytes of scratch", plan_of(fill, noise(512, 512)))[1])
    assert scratch < 512 * 512


@pytest.mark.parametrize("length", [17, 100])
def test_integer_reductions_survive_the_c_vectorizer(length, monkeypatch):
    monkeypatch.setenv("PINION_INTERPRET_BELOW", "0")
    check(lambda x: (jnp.sum(x), jnp.prod(x | 1)), np.arange(length, dtype=np.int32) * 5 - 30)


def test_a_loop_reads_its_carry_before_overwriting_it():
    def step(_, x):
        return lax.dynamic_update_slice(x, x.ravel()[:192].reshape(4, 1, 48), (0, 1, 0))

    check(lambda x, n: lax.fori_loop(0, n, step, x), noise(4, 4, 48), 3)


def test_an_update_waits_for_earlier_reads_in_its_kernel():
    def both(x, column):
        return x.astype(jnp.int32), lax.dynamic_update_slice(x, column, (0, 0, 1))

    check(both, noise(5, 48, 48) * 9, noise(5, 48, 1), donate_argnums=0)


def test_small_shared_arrays_take_whole_words():
    def scaled(x, indices, factors):
        return jnp.concatenate([x, x.at[indices].multiply(factors), x])

    check(scaled, np.int32([3]), np.zeros(1031, np.int32), np.arange(1031, dtype=np.int32) | 1)


def test_a_slice_beside_a_reduction_over_rows():
    check(lambda x: (x[:, 2::3], jnp.argmax(x, 0)), noise(5, 5))


@pytest.mark.parametrize("shape", [(5, 5), (40, 3), (300, 70)])
def test_a_reduction_starts_from_a_value_that_its_kernel_stores(shape):
    def constant(x):
        return x * 2, jnp.float32(0), jnp.sum(x * 2)

    def computed(x, y):
        start = jnp.minimum(y, -jnp.inf)
        pair = lax.reduce((x, -x), (start, start), lambda a, b: (*map(lax.max, a, b),), (0, 1))
        return x * 2, start, pair

    check(constant, noise(*shape))
    check(computed, noise(*shape), np.float32(1))


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.int32])
@pytest.mark.parametrize(
    "method, bins, shape", [("add", (37,), (270_001,)), ("max", (6, 3), (300, 301, 3))]
)
def test_histograms(dtype, method, bins, shape):
    where = np.random.default_rng(0).integers(-2, bins[0] + 2, shape[: len(shape) - len(bins) + 1])
    updates = np.random.default_rng(1).integers(-9, 10, shape)
    updates = updates * (np.abs(noise(*shape)) > 3)  # Sums stay exact in any type.
    start = np.arange(np.prod(bins)).reshape(bins).astype(dtype)
    check(lambda x, i, u: getattr(x.at[i], method)(u), start, where, updates.astype(dtype))


def test_a_reduced_stack_is_never_stored():
    def filtered(x):
        padded = jnp.pad(x, 2, "edge")
        taps = jnp.stack([padded[i : i + 190, j : j + 181] for i in range(5) for j in range(4)])
        weights = (
            jnp.exp(-2 * (taps - x) ** 2) * np.linspace(1, 2, 20, dtype=np.float32)[:, None, None]
        )
        return (weights * taps).sum(0) / weights.sum(0), taps.max(0)

    check(filtered, noise(190, 181))
    compiled = jax.jit(filtered).lower(noise(190, 181)).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 8 * 190 * 181 * 4


@pytest.mark.parametrize("window, stride", [(2, 2), (4, 2), (3, 2), (3, 3)])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_gradient_of_an_average_pool(window, stride, padding):
    def loss(x):
        sizes, strides = (1, window, window), (1, stride, stride)
        return (lax.reduce_window(x, 0.0, lax.add, sizes, strides, padding) ** 2).sum()

    check(jax.grad(loss), noise(2, 11, 14))


def test_long_odd_arrays():
    check(lambda x, row: jnp.diff(x + row), noise(1501, 1503), noise(1503))


@pytest.mark.parametrize("columns", [64, 128])
def test_long_strides_beside_a_mask_do_not_swamp_the_c_vectorizer(columns):
    x = noise(1024, columns) + 1j * noise(1024, columns, seed=1)
    mask, transposed = jax.jit(lambda x: ((x.real > 0).T, x.T))(x)
    np.testing.assert_array_equal(mask, x.real.T > 0)
    np.testing.assert_array_equal(transposed, x.T)


@pytest.mark.parametrize(
    "shape, order, dtype",
    [
        ((1501, 1999), (1, 0), np.float32),
        ((2001, 2003), (1, 0), jnp.bfloat16),
        ((7, 131, 53, 61), (0, 2, 3, 1), np.int8),
        ((301, 43, 211), (2, 1, 0), np.float32),
    ],
)
def test_large_odd_transposes(shape, order, dtype, plan_of):
    def function(x, shift):
        return (x + shift).transpose(order)

    args = (9 * noise(*shape)).astype(dtype), (9 * noise(shape[-1])).astype(dtype)
    assert "tiles of" in plan_of(function, *args, chip="h100")
    check(function, *args, tolerance=0)


@pytest.mark.parametrize("shape", [(192, 256), (181, 203)])
def test_rolls_and_periodic_padding_are_never_stored(shape, plan_of):
    def stencil(x, shift):
        wrapped = jnp.pad(x, (1, 2), "wrap")
        rolled = jnp.roll(jnp.roll(jnp.exp(x), (3, -1), (0, 1)), 7, 1)
        return rolled + jnp.roll(x, 1, 1) * jnp.roll(x, shift, 0) - wrapped[3:, :-3]

    assert steps(plan_of(stencil, noise(*shape), 5)) == 1
    check(stencil, noise(*shape), 5)


def test_branches_update_large_carries_in_place():
    branches = [
        lambda i, a, b: (a, b),
        lambda i, a, b: (a.at[i].add(b[i + 1]), b),
        lambda i, a, b: (b, a),
        lambda i, a, b: (a[::-1] + b, a),
        lambda i, a, b: (a.at[0].set(1), a),
    ]

    def run(choices, a, b, count=5):
        def trip(i, state):
            chosen = [lambda *s, f=f: (*f(i, *s), jnp.sort(s[0][i])) for f in branches[:count]]
            a, b, row = lax.switch(choices[i], chosen, *state)
            return a, b.at[i].set(row)

        return lax.fori_loop(0, len(choices), trip, (a, b))

    args = np.int32([1, 0, 2, 3, 1, 4, 2, 0, 3]), noise(300, 200), noise(300, 200, seed=1)
    check(run, *args)
    updating = jax.jit(lambda *args: run(*args, count=2)).lower(*args).compile()
    assert updating.memory_analysis().temp_size_in_bytes < args[1].nbytes


def test_a_branch_needs_the_old_value_of_a_small_carry_after_the_new():
    def trip(carry, x):
        def replace():
            new = jnp.sort(x * x.sum())
            return new, jnp.sort(new + carry)

        carry, y = lax.cond(x[0] > 0, lambda: (carry, x), replace)
        return carry, y + carry

    check(lambda carry, xs: lax.scan(trip, carry, xs), noise(32), noise(9, 32, seed=1))


def test_the_first_test_of_a_loop_sees_the_update_of_a_donated_argument():
    def count(limits, steps, row):
        limits = limits.at[row[0]].set(steps.sum())
        trips, row = lax.while_loop(
            lambda state: state[0] < limits[1],
            lambda state: (state[0] + 1, jnp.sort(state[1] * 3 + limits[:4])),
            (0, row),
        )
        return limits, trips, row

    args = jnp.zeros(64, int), jnp.ones(40, int), jnp.arange(1, 5)
    assert jax.jit(count, donate_argnums=0)(*args)[1] == 40


def test_comparing_a_clamped_integer_with_its_bounds():
    """NVIDIA's assembler gets these wrong where it can fuse the clamp."""

    def tests(x, y):
        lowered, raised = jnp.maximum(jnp.minimum(x, 3), 0), jnp.maximum(jnp.maximum(x, y), 0)
        return jnp.where(lowered == 3, lowered, -1), jnp.where(raised == y, raised, -1)

    check(tests, *np.mgrid[-6:6, -6:6].astype(np.int32))


def test_a_gather_under_a_guard_survives_the_c_vectorizer(monkeypatch):
    def both(square, column):
        joined = jnp.concatenate([square, square, column], 1)
        tiled = jnp.tile(joined.ravel(), 122)[:4369].reshape(257, 17).astype(jnp.int32)
        padding = (0, 0), (1, 2)
        return lax.reduce_window(tiled, -(2**31), lax.max, (3, 4), (1, 1), padding), joined[2, :8]

    monkeypatch.setenv("PINION_INTERPRET_BELOW", "0")
    check(both, noise(4, 4), noise(4, 1))


def test_a_table_that_is_looked_up_often_is_computed_once():
    def looked_up(features, weights, edges):
        return (features * weights).sum(-1)[edges]

    features, weights = (jax.ShapeDtypeStruct(s, np.float32) for s in ((100_000, 8, 16), (8, 16)))
    edges = jax.ShapeDtypeStruct((1_000_000,), np.int32)
    report = pinion.explain(looked_up, features, weights, edges, device="h100")
    assert sum(step["flops"] for step in report.steps) < 4 * features.size


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32])
@pytest.mark.parametrize("size", [9, 5000])
def test_extremes_of_negated_integers(size, dtype):
    """NVIDIA's assembler drops a minus where it can fuse two maxima or two minima."""

    def extremes(x):
        minus_one = np.array(-1).astype(dtype)
        negated = -x, x * minus_one, ~x + 1, (5 - x) - 5, (x[::-1] - x) - x[::-1], jnp.abs(x)
        negated += minus_one - ~(x - 1), -(x + x[::-1])
        chains = [jnp.maximum(jnp.maximum(x[:, ::-1], y), x + 1) for y in negated]
        return chains + [fold(y, axis=1) for y in negated for fold in (jnp.max, jnp.min)]

    x = np.random.default_rng(0).integers(-100, 100, (40, size)).astype(dtype)
    check(extremes, x)


@pytest.mark.once
def test_no_negation_is_in_sight_of_a_maximum_on_hopper(tmp_path, monkeypatch):
    """What the test above shows only on a GPU."""
    source = tmp_path / "program.mlir"
    source.write_text(jax.jit(lambda x: jnp.abs(x).max()).lower(np.zeros(9, np.int32)).as_text())
    monkeypatch.setenv("PINION_DUMP", str(tmp_path))
    command = [sys.executable, "-m", "pinion", "compile", source, "--device", "h100"]
    subprocess.run([*command, "-o", tmp_path / "program.pnx"], check=True)
    (ptx,) = (path.read_text() for path in tmp_path.rglob("*.ptx"))
    assert "max.s32" in ptx
    assert not re.search(r"neg\.s32|sub\.s32 %r\d+, 0,", ptx)


def test_dimensions_of_one_element_do_not_make_a_short_chain_worth_storing():
    def shuffled(x):
        for rows in (6, 10, 14):
            x = jnp.flip(x.reshape(1, 1, rows, 1, -1, 1, 1), 2).reshape(-1)
        return x + 1

    check(shuffled, noise(21000))
    assert jax.jit(shuffled).lower(noise(21000)).compile().memory_analysis().temp_size_in_bytes == 0
