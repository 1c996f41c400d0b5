"""Programs that the passes rewrite, against XLA:CPU and NumPy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

from numeric import assert_agree, noise, on_xla


def run(function, *arguments):
    return jax.tree.map(np.asarray, jax.jit(function)(*arguments))


def check(function, *arguments, tolerance=0.0):
    with jax.default_matmul_precision("highest"):
        assert_agree(run(function, *arguments), on_xla(function, *arguments), tolerance=tolerance)


def test_float_identities_keep_signed_zeros_and_rounding():
    def program(x):
        halves = jnp.pad(x[:3], (0, 3)) + jnp.pad(x[3:], (3, 0))
        narrowed = x.astype(jnp.bfloat16).astype(jnp.float32)
        chosen = x / jnp.where(x > 1, 2.0, 1.0)
        return x + 0.0, x - 0.0, x * 0.0, x - x, x / 3, x / 8, halves, narrowed, chosen

    x = np.array([-0.0, 0.0, np.inf, 1.00123, -5.0, 0.7], np.float32)
    with np.errstate(invalid="ignore"):
        narrowed = x.astype(jnp.bfloat16).astype(np.float32)
        expected = x + 0, x, x * 0, x - x, x / 3, x / 8, x + 0, narrowed, np.where(x > 1, x / 2, x)
    for got, wanted in zip(run(program, x), expected, strict=True):
        assert_array_equal(got, wanted)
        assert_array_equal(np.signbit(got[:2]), np.signbit(wanted[:2]))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32"])
def test_folded_integers_wrap_around(dtype):
    limits = np.iinfo(dtype)
    numbers = np.array([limits.min, limits.max, 0, 3, limits.max - 6], dtype)
    ops = (lax.add, lax.sub, lax.mul, lax.max, lax.bitwise_xor, lax.lt, lax.ge, lax.div, lax.rem)
    shifts = (lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic)

    def program():
        pairs = [op(a, b) for op in ops for a in numbers for b in numbers[[1, 3, 4]]]
        shifted = [op(a, numbers[3]) for op in shifts for a in numbers]
        wrapped = lax.iota(dtype, 9) + numbers[4]  # No range may be assumed of this.
        return jnp.stack([x.astype(dtype) for x in pairs + shifted]), wrapped >= numbers[4]

    check(program)


def random_step(rng, x):
    """One op that moves elements, with its parameters drawn from `rng`."""
    axis = int(rng.integers(x.ndim))
    size, start = x.shape[axis], int(rng.integers(x.shape[axis]))
    length = int(rng.integers(1, size - start + 1))
    borders = [(0, 0, 0)] * x.ndim
    borders[axis] = (int(rng.integers(1 - size, 3)), int(rng.integers(3)), int(rng.random() < 0.2))
    head, tail = (lax.slice_in_dim(x, a, b, axis=axis) for a, b in ((0, start), (start, size)))
    before, after = np.zeros((2, x.ndim, 2), int)
    before[axis, 1], after[axis, 0] = size - start, start
    steps = [
        lambda: x.transpose(rng.permutation(x.ndim)),
        lambda: x.reshape(rng.permutation(x.shape)),
        lambda: x.reshape(-1, x.shape[-1]),
        lambda: jnp.expand_dims(x, axis),
        lambda: jnp.repeat(jnp.expand_dims(x, axis), 2, axis),
        lambda: jnp.flip(x, axis),
        lambda: lax.slice_in_dim(x, start, start + length, int(rng.integers(1, 3)), axis),
        lambda: lax.dynamic_slice_in_dim(x, jnp.int32(rng.integers(size + 2)), length, axis),
        lambda: lax.pad(x, np.int32(rng.integers(2)), borders),
        lambda: jnp.concatenate([[head, tail, x, x * 0 + 7][i] for i in rng.permutation(4)], axis),
        lambda: jnp.pad(head * 2, before) + jnp.pad(tail, after),
        lambda: lax.dynamic_update_slice_in_dim(x, tail * 5, int(rng.integers(size)), axis),
        lambda: (x.reshape(x.shape[0], -1) * 2).sum(1),
        lambda: x + jnp.vdot(x, x - 1),
        lambda: x + lax.broadcasted_iota(x.dtype, x.shape, axis),
        lambda: x * 3 - x.max(axis, keepdims=True),
        lambda: jnp.maximum(lax.broadcasted_iota(x.dtype, x.shape, axis) - 1, 0),
        lambda: jnp.broadcast_to(x.sum(axis, keepdims=True), x.shape),
    ]
    return steps[rng.integers(len(steps))]()


@pytest.mark.parametrize("seed", range(4))
def test_chains_of_shape_ops(seed):
    def program(start):
        rng, results = np.random.default_rng(seed), []
        for _ in range(8):
            x = start
            for _ in range(6):
                x = random_step(rng, x) if x.size < 400 and x.ndim < 6 else x
            results.append(x)
        return results

    check(program, np.arange(24, dtype=np.int32).reshape(2, 1, 3, 4))


@pytest.mark.parametrize("index", [-9, -1, 0, 3, 4, 9])
def test_single_indices_clamp_or_drop(index):
    def program(x, i):
        row = x.at[i]
        gathers = row.get(mode="clip"), row.get(mode="fill", fill_value=7), x[i, i]
        fresh = (x * 2).at[i].add(1), lax.dynamic_update_slice(-x, x[:1, :1], (i, i // 2))
        return *gathers, fresh, row.set(1), row.add(x[0]), x.at[1, i].max(0), x.at[2, 1:3].mul(2)

    check(program, noise(4, 5), np.int32(index))


def test_one_index_for_each_row():
    def program(x, labels):
        rows = jnp.arange(len(labels))

        def picked(x):
            along = jnp.take_along_axis(x, labels[:, None, None], 2, mode="clip")
            return (x[rows, labels] ** 2).sum() + (along**2).sum()

        def gathered(x):
            return (x[labels] ** 2).sum() + x[labels // 2].sum() - x[labels % 3].sum()

        pairs = jax.vmap(lambda a, i: a.at[i, i // 2].set(-1))(x, labels.astype(jnp.int8))
        crossed = x.mT.at[rows, :, labels].max(x[:, 0]), x[labels, :, rows], x[rows, :, rows]
        return jax.grad(picked)(x), jax.grad(gathered)(x), pairs, crossed

    check(program, noise(5, 6, 5), np.array([0, -1, 3, 9, 3], np.int32), tolerance=1e-6)


def test_empty_arrays():
    def program(x, none):
        looped = lax.fori_loop(0, 3, lambda _, c: (c[0] + 1, c[1] * 2), (none, x))
        indices = jnp.zeros(0, int)
        return (
            none.sum(0),
            none.max(0, initial=-3),
            none.T @ none,
            lax.pad(none, 2.0, [(1, 1, 0), (0, 0, 0)]),
            jnp.concatenate([none, x]),
            x.at[indices].add(none),
            lax.dynamic_update_slice(x, none, (1, 0)),
            lax.optimization_barrier((none, x)),
            lax.reduce_window(none, 0.0, lax.add, (2, 1), (1, 1), [(2, 1), (0, 0)]),
            looped,
        )

    check(program, noise(2, 3), noise(0, 3))


def test_bitcasts_between_widths():
    def program(x):
        pieces = [lax.bitcast_convert_type(x, dtype) for dtype in ("int8", "uint16", "uint4")]
        return pieces, [lax.bitcast_convert_type(piece[::-1], x.dtype) for piece in pieces]

    check(program, noise(3, 2))


def test_cumulative_ops():
    def program(x):
        ops = lax.cumsum, lax.cummax, lax.cumprod, lax.cumlogsumexp
        return [op(x, axis, reverse=bool(axis)) for op in ops for axis in (0, 1)]

    check(program, noise(5, 37), tolerance=1e-5)


def test_narrow_sums_round_once():
    ones = np.ones(1024, jnp.bfloat16)
    total, running = run(lambda x: (lax.reduce_sum(x, (0,)), lax.cumsum(x)), ones)
    assert total == 1024
    assert_array_equal(running, np.arange(1, 1025, dtype=np.float32).astype(jnp.bfloat16))


@pytest.mark.parametrize(
    ("sizes", "strides", "padding"),
    [
        ((3, 3), (2, 2), [(1, 1), (0, 1)]),
        ((2, 2), (3, 1), [(0, 0), (1, 0)]),
        ((5, 1), (2, 1), [(2, 3), (0, 0)]),
    ],
)
def test_pooling_and_its_gradient(sizes, strides, padding):
    def program(x):
        def pool(x):
            return lax.reduce_window(x, -jnp.inf, lax.max, sizes, strides, padding)

        pooled, backward = jax.vjp(pool, x)
        dilated = lax.reduce_window(x, 0.0, lax.add, sizes, strides, padding, (2, 1), (1, 2))
        return pooled, backward(pooled + 10), dilated

    check(program, noise(9, 8).round())  # With ties, of which the first is chosen.


@pytest.mark.parametrize("algorithm", list(lax.RandomAlgorithm))
def test_random_bits_match_xla(algorithm):
    def program(key):
        cases = ((), "uint32"), ((3, 5), "uint32"), ((3, 4, 3), "uint8"), ((5,), "uint64")
        return [lax.rng_bit_generator(key, *case, algorithm=algorithm) for case in cases]

    with jax.enable_x64(True):
        check(program, np.array([0x0123456789ABCDEF, 2**64 - 2], np.uint64))


def test_approximate_top_k_is_exact():
    x = noise(6, 40)
    (largest, _), (_, where) = run(
        lambda x: (lax.approx_max_k(x, 3), lax.approx_min_k(x, 2, reduction_dimension=0)), x
    )
    assert_array_equal(largest, -np.sort(-x)[:, :3])
    assert_array_equal(where, np.argsort(x, 0)[:2])


def test_combiners_with_branches_and_sorts_with_unused_arrays():
    def program(x, y):
        def larger(a, b):
            return lax.cond(a.reshape(1)[0] > b, lambda: a, lambda: b)

        return lax.reduce(x, -jnp.inf, larger, (1,)), lax.sort((x, y, -y), num_keys=1)[2]

    check(program, noise(3, 9), noise(3, 9, seed=1))


@pytest.mark.parametrize("length", [5, 1500])
def test_reductions_keep_their_order(length):
    def compose(f, g):  # Of maps t -> a t + b: associative, but not commutative.
        return f[0] * g[0], f[1] * g[0] + g[1]

    def later_maximum(a, b):
        return jax.tree.map(lambda x, y: jnp.where(a[0] > b[0], x, y), a, b)

    def program(x, a, b):
        composed = lax.reduce((a, b), (1, 0), compose, (0, 2))
        return x.argmax(1), x.argmin(1), composed, lax.reduce((a, b), (0, 0), later_maximum, (2,))

    rng = np.random.default_rng(length)
    x = rng.integers(3, size=(3, length)).astype(np.float32)
    x[0, rng.permutation(length)[: length // 2]] = np.nan
    a, b = 2 * rng.integers(1, 4, size=(2, 2, 3, length), dtype=np.int32) + 1
    first_max, first_min, composed, (_, beside_last_max) = run(program, x, a, b)
    assert_array_equal((first_max, first_min), (x.argmax(1), x.argmin(1)))
    maps = zip(*(y.transpose(0, 2, 1).reshape(-1, 3) for y in (a, b)), strict=True)
    assert_array_equal(composed, functools.reduce(compose, maps))
    last_max = length - 1 - a[..., ::-1].argmax(2, keepdims=True)
    assert_array_equal(beside_last_max, np.take_along_axis(b, last_max, 2)[..., 0])


@pytest.mark.parametrize("length", [3, 5000])
def test_an_initial_value_counts_once(length):
    x = np.arange(2 * length, dtype=np.int32).reshape(2, length)

    @jax.jit
    def sums(x, start):
        pair = lax.reduce((x, -x), (start, 7), lambda a, b: (a[0] + b[0], a[1] + b[1]), [1])
        return lax.reduce(x, start, lax.add, [1]), lax.reduce(x, 7, lax.add, [1]), *pair

    total = x.sum(1)
    assert_array_equal(sums(x, np.int32(5)), [total + 5, total + 7, total + 5, 7 - total])


def test_combiners_that_make_small_arrays():
    x = np.linspace(-3, 3, 40, dtype=np.float32)

    def log_add(a, b):
        return jax.nn.logsumexp(jnp.stack([a, b]))

    def weigh(a):
        table = jnp.pad(a * jnp.arange(6.0).reshape(2, 3), 1, constant_values=2).T[::-1]
        return (table.max(1) * jnp.arange(5.0)).sum()

    assert_allclose(lax.reduce(x, -np.inf, log_add, [0]), np.logaddexp.reduce(x), rtol=1e-6)
    applied = jnp.asarray(x).at[np.array([1, 30])].apply(weigh)
    assert_allclose([applied[1], applied[30]], [weigh(x[1]), weigh(x[30])], rtol=1e-6)
    with pytest.raises(jax.errors.JaxRuntimeError, match="while: a combiner"):
        lax.reduce(np.arange(40), 0, jnp.gcd, [0])


def test_dots_without_sums_and_with_transposes():
    def program(a, b):
        outer = jnp.einsum("bik,bjk->bij", a[..., :1], b[..., :1])
        mixed = jnp.einsum("kbi,bjk->bji", a.transpose(2, 0, 1), b)
        return outer, mixed, (a[0] @ b[0].T).T, jnp.tensordot(a.transpose(1, 0, 2), b[0].T, 1)

    check(program, noise(2, 3, 4), noise(2, 5, 4), tolerance=1e-6)


@pytest.mark.parametrize(
    ("dtype", "first", "goes_on", "step"),
    [
        ("int32", 0, lambda i: i < 10, 3),
        ("int32", 9, lambda i: i >= -3, -4),
        ("int32", 2, lambda i: i != 8, 2),
        ("int32", 5, lambda i: i < 5, 1),
        ("int32", 5, lambda i: i == 5, 1),
        ("uint8", 7, lambda i: i > 1, 254),
        ("int8", 100, lambda i: i > 0, 10),  # Ends by wrapping around.
        ("uint8", 250, lambda i: i < 255, 3),  # Wraps around, and goes on.
    ],
)
def test_counted_loops(dtype, first, goes_on, step):
    def body(carry):
        i, j, total, fixed = carry
        return i + np.dtype(dtype).type(step), j - 2, total * 3 + i + j + fixed, fixed

    def program(x, other):
        return lax.while_loop(lambda c: goes_on(c[0]), body, (jnp.array(first, dtype), other, x, x))

    x, other = np.arange(3, dtype=np.int32), np.int32(4)
    expected = np.array(first, dtype), other, x, x
    with np.errstate(over="ignore"):
        while goes_on(expected[0]):
            expected = body(expected)
    for got, wanted in zip(run(program, x, other), expected, strict=True):
        assert_array_equal(got, wanted)


def test_vmapped_while_with_invariant_work():
    def solve(x, limit):
        def body(carry):
            return carry[0] * 1.5 + jnp.exp(limit / 9), carry[1] + 1

        return lax.while_loop(lambda c: c[0].sum() < jnp.exp(limit), body, (x, 0))

    check(jax.vmap(solve), np.abs(noise(7, 2)), np.arange(7, dtype=np.float32), tolerance=1e-6)


@pytest.mark.parametrize(
    ("batch", "reverse", "dtype", "tolerance"),
    [((16,), False, "float32", 1e-5), ((16,), True, "bfloat16", 3e-2), ((), True, "float32", 1e-5)],
)
def test_recurrent_network_and_its_gradient(batch, reverse, dtype, tolerance):
    def loss(weights, xs):
        def cell(h, x):
            h = jnp.tanh(jnp.concatenate([x, h], -1) @ weights["cell"] + weights["bias"])
            return h, jnp.sin(h @ weights["head"] + x)

        h, ys = lax.scan(cell, xs[0] * 0, xs, reverse=reverse)
        return (ys * xs).astype(jnp.float32).sum() + h.astype(jnp.float32).sum(), ys

    shapes = {"cell": (192, 96), "head": (96, 96), "bias": (96,)}
    weights = {name: (noise(*shape) / 20).astype(dtype) for name, shape in shapes.items()}
    xs = noise(10 if batch else 130, *batch, 96, dtype=dtype)
    check(jax.grad(loss, (0, 1), has_aux=True), weights, xs, tolerance=tolerance)


def test_loops_that_walk_arrays_along_any_dimension():
    def program(xs, w):
        def body(i, carry):
            total, copied, partial, products = carry
            x, y = xs[:, :, i + 2], xs[:, :, 8 - i]
            product = jnp.einsum("bnk,bmk->bnm", w, x * i + y)
            copied = lax.dynamic_update_index_in_dim(copied, y[0].T, i, 1)
            products = products.at[7 - i].set(jnp.einsum("bmk,bkn->bmn", jnp.cos(total), w))
            return total / 2 + product.mT / 50, copied, partial.at[i].set(total.sum()), products

        ones = jnp.ones((2, 32, 64)), jnp.ones((64, 8, 32)), jnp.ones(9), jnp.ones((8, 2, 32, 64))
        return lax.fori_loop(0, 8, body, ones)

    check(program, noise(2, 32, 11, 64), noise(2, 64, 64), tolerance=1e-4)


def test_logsumexp_in_one_pass():
    x = noise(7, 300) * 30
    x[0], x[1, :200], x[2, 5], x[3, [5, 250]], x[4, 9] = -np.inf, -np.inf, np.inf, np.inf, np.nan

    def program(x):
        y = x + 1
        unguarded = jnp.exp(y - y.max(1, keepdims=True)).sum(1)
        return jax.nn.logsumexp(x * 2, 1), jax.nn.logsumexp(x.T, 0, keepdims=True), unguarded

    check(program, x, tolerance=1e-6)


def test_log_softmax_of_long_rows_and_its_gradient():
    x = noise(4, 20_001) * 10
    x[0], x[1, :200], x[2, 5] = -np.inf, -np.inf, np.nan

    def program(x):
        log_p, pull_back = jax.vjp(jax.nn.log_softmax, x)
        return log_p, pull_back(jnp.zeros_like(x).at[:, 7].set(1))

    check(program, x, tolerance=1e-5)


def test_a_histogram_keeps_negative_zeros():
    at = np.arange(1 << 18, dtype=np.int32) % 4
    updates = np.where(at == 3, -0.0, 1).astype(np.float32)
    bins = run(lambda x, at, u: x.at[at].add(u), np.full(6, -0.0, np.float32), at, updates)
    assert bins.tobytes() == np.array([1 << 16] * 3 + [-0.0] * 3, np.float32).tobytes()


def test_a_loop_still_quantises_the_products_that_it_sums():
    def program(xs):
        def step(total, x):
            return total + (x.T @ x).astype(jnp.float8_e4m3fn).astype(jnp.float32), None

        return lax.scan(step, jnp.zeros((128, 128)), xs)[0]

    check(program, np.round(noise(8, 8, 128) * 2))


@pytest.mark.parametrize("carried", [jnp.float32, jnp.float8_e4m3fn])
def test_a_loop_still_rounds_products_and_sums_of_eight_bits(carried):
    def step(total, x):
        return total + (x.T @ x).astype(carried), None

    xs = np.round(noise(8, 8, 128) * 2).astype(jnp.float8_e4m3fn)
    wanted = np.zeros((128, 128), carried)
    got = run(lambda total, xs: lax.scan(step, total, xs)[0], wanted, xs)
    for x in xs.astype(np.float32):
        wanted = wanted + (x.T @ x).astype(xs.dtype).astype(carried)
    assert_array_equal(got.astype(np.float32), wanted.astype(np.float32))


def test_a_long_variance_has_its_gradient_when_an_outlier_comes_first():
    x = 2 + noise(1 << 18) / 2
    x[0] = 1e8
    wanted = 2 * (x - x.mean(dtype=np.float64)) / x.size
    assert_allclose(run(jax.grad(jnp.var), x), wanted, rtol=1e-3)


def test_long_sums_of_deviations_from_what_is_not_the_mean():
    x = np.zeros((2, 1 << 17), np.float32)
    x[:, :2] = 3 * 2.0**126, -(2.0**127)
    got = run(lambda x: (x - x.sum(1, keepdims=True) / 2.0**18).sum(1), x)
    assert_allclose(got, [2.0**125] * 2, rtol=1e-2)


def test_the_maximum_of_a_stack_is_one_of_its_elements():
    def gaps(a, b, c):
        product = jnp.stack([a, b]) * c
        shifted = jnp.stack([a, jnp.full_like(a, 0.7)]) * 1.1 + c
        return [x - x.max(0) for x in (product, shifted)]

    for gap in run(gaps, noise(1 << 15), noise(1 << 15, seed=1), noise(2, 1 << 15)):
        assert not gap.max(0).any()
