"""Every collective against NumPy, on eight logical devices."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax import lax

import sharded

SHAPE = (2, 4)
AXES = ["a", "b", ("a", "b"), ("b", "a")]


def per_device(devices, function, *arrays):
    """Runs `function` on a 2x4 mesh. Arguments and results lead with the mesh's dimensions."""
    mesh = jax.sharding.Mesh(np.reshape(devices, SHAPE), ("a", "b"))
    placed = jax.device_put(arrays, jax.NamedSharding(mesh, jax.P("a", "b")))
    return jax.tree.map(np.asarray, sharded.per_device(function, mesh)(*placed))


def groups_of(axes):
    grid = np.arange(8).reshape(SHAPE)
    listed = {"a": grid.T, "b": grid, ("a", "b"): [grid.ravel()], ("b", "a"): [grid.T.ravel()]}
    return [list(group) for group in listed[axes]]


def reference(groups, function, x):
    """`function(stack, rank)` gives a member's result from the arrays of its group."""
    flat = x.reshape(8, *x.shape[2:])
    results = {d: function(flat[group], rank) for group in groups for rank, d in enumerate(group)}
    stacked = np.stack([results[d] for d in range(8)])
    return stacked.reshape(*SHAPE, *stacked.shape[1:])


def numbers(*shape, dtype=np.float32, high=100):
    return np.random.default_rng(0).integers(0, high, (*SHAPE, *shape)).astype(dtype)


@pytest.mark.parametrize("axes", AXES)
def test_each_collective_over_mesh_axes(devices, axes):
    n = len(groups_of(axes)[0])
    shift = [(r, r + 1) for r in range(n - 1)]
    pairs = [
        (lambda x: lax.psum(x, axes), lambda s, r: s.sum(0)),
        (lambda x: lax.pmax(x, axes), lambda s, r: s.max(0)),
        (lambda x: lax.pmin(x, axes), lambda s, r: s.min(0)),
        (lambda x: lax.all_gather(x, axes), lambda s, r: s),
        (lambda x: lax.all_gather(x, axes, axis=1, tiled=True), lambda s, r: np.hstack(s)),
        (
            lambda x: lax.psum_scatter(x, axes, scatter_dimension=1, tiled=True),
            lambda s, r: np.split(s.sum(0), n, axis=1)[r],
        ),
        (
            lambda x: lax.all_to_all(x, axes, 1, 0, tiled=True),
            lambda s, r: np.vstack(np.split(s, n, axis=2)[r]),
        ),
        (lambda x: x + lax.axis_index(axes), lambda s, r: s[r] + r),
    ]
    if axes != ("b", "a"):  # JAX ranks the devices of a permutation in the mesh's order.
        pairs.append((lambda x: lax.ppermute(x, axes, shift), lambda s, r: s[r - 1] * (r > 0)))
        pairs.append((lambda x: lax.pbroadcast(x, axes, 1), lambda s, r: s[1]))
    x = numbers(3, 16)
    results = per_device(devices, lambda x: [ours(x) for ours, _ in pairs], x)
    for result, (_, expected) in zip(results, pairs, strict=True):
        np.testing.assert_array_equal(result, reference(groups_of(axes), expected, x))


def test_listed_groups_may_be_shuffled_or_uneven(devices):
    shuffled, uneven = [[5, 0, 3, 6], [7, 2, 1, 4]], [[6, 1], [0, 2, 3, 4, 7], [5]]
    x = numbers(4)
    gathered, summed = per_device(
        devices,
        lambda x: (
            lax.all_gather(x, ("a", "b"), axis_index_groups=shuffled),
            lax.psum(x, ("a", "b"), axis_index_groups=uneven),
        ),
        x,
    )
    np.testing.assert_array_equal(gathered, reference(shuffled, lambda s, r: s, x))
    np.testing.assert_array_equal(summed, reference(uneven, lambda s, r: s.sum(0), x))


def test_every_kind_of_element_is_summed_and_moved(devices):
    dtypes = [np.int8, np.uint16, np.int32, np.float16, np.complex64]
    dtypes += [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4]
    arrays = [numbers(5, dtype=dtype, high=2) for dtype in dtypes] + [numbers(0, 3)]
    sums, gathered = per_device(
        devices, lambda *xs: (lax.psum(xs, "b"), lax.all_gather(xs, "a")), *arrays
    )
    for x, total, stack in zip(arrays, sums, gathered, strict=True):
        wide = x.astype(np.complex64 if x.dtype == np.complex64 else np.float32)
        assert total.dtype == stack.dtype == x.dtype
        np.testing.assert_array_equal(total.astype(wide.dtype), wide.sum(1)[:, None].repeat(4, 1))
        assert stack.tobytes() == reference(groups_of("a"), lambda s, r: s, x).tobytes()


def test_a_maximum_keeps_a_nan(devices):
    x = numbers(3)
    x[1, 2, 0] = np.nan
    result = per_device(devices, lambda x: lax.pmax(x, "b"), x)
    np.testing.assert_array_equal(result, reference(groups_of("b"), lambda s, r: s.max(0), x))


def test_a_large_sum_has_the_same_bits_on_every_device(devices):
    x = np.random.default_rng(0).normal(size=(*SHAPE, 101, 99)).astype(np.float32)
    result = per_device(devices, lambda x: lax.psum(x, ("a", "b")), x)
    assert (result == result[0, 0]).all()
    np.testing.assert_allclose(result[0, 0], x.sum((0, 1), dtype=np.float64), atol=1e-5)


def ragged(x, y, *table):
    return lax.ragged_all_to_all(x, y, *table, axis_name="b")


def ragged_table(sizes):
    """sizes[a, s, r] rows go from member s to member r, and are packed at both ends."""
    starts = sizes.cumsum(2) - sizes, sizes.cumsum(1) - sizes
    return [t.astype(np.int32) for t in (starts[0], sizes, starts[1], sizes.swapaxes(1, 2))]


def test_ragged_all_to_all(devices):
    sizes = numbers(4, dtype=np.int32, high=3)
    x, y, table = numbers(8, 3), -numbers(9, 3), ragged_table(sizes)
    expected = y.copy()
    for a, s, r in np.ndindex(sizes.shape):
        start, size, to = (table[i][a, s, r] for i in range(3))
        expected[a, r, to : to + size] = x[a, s, start : start + size]
    np.testing.assert_array_equal(per_device(devices, ragged, x, y, *table), expected)


def test_ragged_rows_out_of_range_are_an_error(devices):
    table = ragged_table(np.full((*SHAPE, 4), 2))
    table[2][1, 3, 0] = 8
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"device 7 sends 2 rows .* to row 8 of 9"):
        per_device(devices, ragged, numbers(8, 3), numbers(9, 3), *table)


def test_collectives_in_a_scan(devices):
    ring = [(r, (r + 1) % 4) for r in range(4)]

    def step(x, _):
        return lax.ppermute(x, "b", ring) + lax.axis_index("a"), lax.psum(x[0], "a")

    x = numbers(6)
    last, sums = per_device(devices, lambda x: lax.scan(step, x, length=19), x)
    for trip in range(19):
        np.testing.assert_array_equal(sums[0, :, trip], x[:, :, 0].sum(0))
        x = np.roll(x, 1, axis=1) + np.arange(2).reshape(2, 1, 1)
    np.testing.assert_array_equal(last, x)


def test_groups_may_loop_for_different_lengths(devices):
    def grow(x):
        limit = 10 + 1000 * lax.axis_index("a")
        return lax.while_loop(lambda x: lax.pmax(x, "b") < limit, lambda x: lax.psum(x, "b"), x)

    result = per_device(devices, grow, np.ones(SHAPE, np.int32))
    np.testing.assert_array_equal(result, [[16] * 4, [1024] * 4])


def test_groups_may_permute_different_numbers_of_times(devices):
    def rotate(x):
        ring = [(i, (i + 1) % 4) for i in range(4)]
        return lax.fori_loop(0, 1 + lax.axis_index("a"), lambda _, x: lax.ppermute(x, "b", ring), x)

    x = numbers()
    expected = [np.roll(x[0], 1), np.roll(x[1], 2)]
    np.testing.assert_array_equal(per_device(devices, rotate, x), expected)


def test_branches_may_meet_in_collectives_that_are_alike(devices):
    def either(x):
        odd = lax.axis_index("b") % 2
        return lax.cond(odd, lambda: lax.psum(2 * x, "b"), lambda: lax.psum(x, "b") + 1)

    x = numbers(3)
    total = (x * np.reshape([1, 2, 1, 2], (4, 1))).sum(1, keepdims=True)
    expected = total + np.reshape([1, 0, 1, 0], (4, 1))
    np.testing.assert_array_equal(per_device(devices, either, x), expected)


def test_devices_that_disagree_get_an_error_and_not_a_hang(devices):
    def some(x):
        return lax.cond(lax.axis_index("b") < 2, lambda: lax.psum(x, "b"), lambda: x)

    with pytest.raises(jax.errors.JaxRuntimeError, match="took another path"):
        per_device(devices, some, numbers(3))


def test_attention_under_a_mask_that_depends_on_the_device(devices):
    def attend(xp, softmax, q, k, first):
        visible = xp.arange(128)[None] <= first + xp.arange(32)[:, None]
        return softmax(xp.where(visible, q @ k.T / 8, -1e30)) @ k

    def local(q):
        k = lax.all_gather(q, "b", tiled=True)
        return attend(jnp, jax.nn.softmax, q, k, 32 * lax.axis_index("b"))

    def softmax(x):
        weights = np.exp(x - x.max(1, keepdims=True))
        return weights / weights.sum(1, keepdims=True)

    q = numbers(32, 64, high=3) - 1
    expected = reference(
        groups_of("b"), lambda s, r: attend(np, softmax, s[r], np.vstack(s), 32 * r), q
    )
    np.testing.assert_allclose(per_device(devices, local, q), expected, atol=5e-3)


def test_pmap_and_its_gradient(devices):
    def loss(x):
        return jax.pmap(lambda x: x / lax.psum(x, "i"), "i", devices=devices)(x)[0].sum()

    x = np.arange(1, 17, dtype=np.float32).reshape(8, 2)
    expected = np.eye(8)[:, :1] / x.sum(0) - x[0] / x.sum(0) ** 2
    np.testing.assert_allclose(jax.grad(loss)(x), expected, rtol=1e-5)
