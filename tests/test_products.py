"""Products give NumPy's answer in every type, size and orientation, whatever feeds them."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from numeric import assert_close, normal, run, whole_numbers

KINDS = {
    "f32": (np.float32, "highest"),
    "tf32": (np.float32, "default"),
    "f64": (np.float64, "default"),
    "f16": (np.float16, "default"),
    "bf16": (jnp.bfloat16, "default"),
}

# Batch, rows, columns and depth: one step, many steps, ragged edges, even and uneven splits.
SIZES = [
    (1, 256, 192, 64),
    (1, 131, 77, 203),
    (1, 32, 48, 2048),
    (2, 20, 18, 3001),
    (700, 9, 9, 40),
]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("layout", ["bmk,bkn", "bkm,bnk"])
def test_sizes_types_and_orientations(kind, size, layout):
    dtype, precision = KINDS[kind]
    dims = dict(zip("bmnk", size, strict=True))
    a, b = (whole_numbers([dims[d] for d in side], dtype) for side in layout.split(","))
    actual = run(lambda a, b: jnp.einsum(f"{layout}->bmn", a, b, precision=precision), a, b)
    expected = np.einsum(f"{layout}->bmn", a.astype(np.float64), b.astype(np.float64))
    np.testing.assert_array_equal(actual, expected.astype(dtype))


def test_highest_precision_is_true_f32():
    a, b = normal((128, 256), np.float32), normal((256, 96), np.float32)
    actual = run(lambda a, b: jnp.dot(a, b, precision="highest"), a, b)
    assert_close(actual, a.astype(np.float64) @ b, ulps=16)


def test_default_precision_rounds_to_nearest():
    a = np.random.default_rng(0).uniform(1, 2, (128, 128)).astype(np.float32)
    actual = run(jnp.dot, a, np.eye(128, dtype=np.float32))
    assert np.abs(actual - a).max() <= 2.0**-11


@pytest.mark.parametrize("kind", KINDS)
def test_infinities_and_nans_stay_in_their_rows(kind):
    dtype, precision = KINDS[kind]
    a, b = np.ones((100, 203), dtype), np.ones((203, 90), dtype)
    a[3, -1], a[-1, 5] = np.inf, np.nan
    a[-1:, 5].view(f"i{a.itemsize}")[:] = np.iinfo(f"i{a.itemsize}").max  # Every bit of a NaN.
    expected = np.full((100, 90), 203.0)
    expected[3], expected[-1] = np.inf, np.nan
    actual = run(lambda a, b: jnp.dot(a, b, precision=precision), a, b)
    np.testing.assert_array_equal(actual.astype(np.float64), expected)


PRODUCERS = {
    "elementwise": lambda xp, x, ids: abs(x[:256]) * 2 - x[0],
    "transposed": lambda xp, x, ids: (x[:128, :, None] + x[1, :2]).reshape(128, 256).T,
    "gathered": lambda xp, x, ids: xp.concatenate([x[ids, :64], x[ids[::-1], 64:]], -1),
    "strided": lambda xp, x, ids: x[1::2, ::-1],
    "padded": lambda xp, x, ids: xp.pad(x[:200, :125], ((1, 0), (1, 2)), constant_values=1),
    "sliced": lambda xp, x, ids: (
        x[ids[0] :][:192] if xp is np else lax.dynamic_slice_in_dim(x, ids[0], 192)
    ),
}


@pytest.mark.parametrize("kind", ["f32", "tf32", "bf16"])
@pytest.mark.parametrize("producer", PRODUCERS)
def test_operands_computed_on_the_way(kind, producer):
    dtype, precision = KINDS[kind]
    x, w = whole_numbers((512, 128), dtype), whole_numbers((128, 64), dtype)
    ids = np.random.default_rng(0).integers(0, 300, 256).astype(np.int32)

    def product(x, ids, w):
        operand = PRODUCERS[producer](jnp, x, ids)
        return jnp.dot(operand, w, precision=precision, preferred_element_type=np.float32)

    expected = PRODUCERS[producer](np, x.astype(np.float32), ids) @ w.astype(np.float32)
    np.testing.assert_array_equal(run(product, x, ids, w), expected)


def test_products_in_a_loop():
    w, xs = normal((256, 256), np.float32) / 16, normal((3, 48, 256), np.float32)

    def step(h, x):
        return jnp.tanh(jnp.dot(h + x, w, precision="highest")), None

    expected = np.zeros((48, 256))
    for x in xs:
        expected = np.tanh((expected + x) @ w)
    assert_close(run(lambda xs: lax.scan(step, jnp.zeros_like(xs[0]), xs)[0], xs), expected)


@pytest.mark.once
@pytest.mark.parametrize(("size", "tiled"), [((64, 2048, 512), True), ((4096, 4096, 4096), False)])
def test_small_products_are_tiled_and_large_ones_are_not(size, tiled, plan_of):
    m, n, k = size
    shapes = [jax.ShapeDtypeStruct(shape, np.float32) for shape in [(m, k), (k, n)]]
    assert ("in tiles of" in plan_of(jnp.dot, *shapes, chip="h100")) == tiled
    assert "in tiles of" not in plan_of(jnp.dot, *shapes, chip="host")


# Batch, rows, middle, and the depths of the first and second product.
NESTED = [(1, 512, 4096, 64, 64), (1, 500, 4096, 21, 50), (9, 1000, 200, 20, 60)]


@pytest.mark.parametrize("kind", ["f32", "bf16"])
@pytest.mark.parametrize("size", NESTED)
@pytest.mark.parametrize(("middle", "result"), [("bmn", "bmj"), ("bnm", "bjm")])
def test_a_product_nested_in_another(kind, size, middle, result):
    dtype, precision = KINDS[kind]
    batch, m, n, k, j = size
    a, b, c, shift = (
        whole_numbers(s, dtype) for s in [(batch, m, k), (batch, n, k), (batch, n, j), (n,)]
    )

    def both(xp, einsum, a, b, c, shift):
        inner = einsum(f"bmk,bnk->{middle}", a, b)
        inner = xp.clip(inner, -3, 3).astype(a.dtype) + (
            shift if middle == "bmn" else shift[:, None]
        )
        if result == "bjm":
            return einsum(f"bnj,{middle}->bjm", c, inner)
        return einsum(f"{middle},bnj->bmj", inner, c)

    einsum = partial(jnp.einsum, precision=precision, preferred_element_type=np.float32)
    exact = (x.astype(np.float32) for x in (a, b, c, shift))
    expected = both(np, partial(np.einsum, optimize=True), *exact)
    np.testing.assert_array_equal(run(partial(both, jnp, einsum), a, b, c, shift), expected)


@pytest.mark.parametrize("layout", ["km,kn", "mk,kn"])
def test_a_deep_product_with_a_small_result(layout):
    dims = {"m": 128, "n": 64, "k": 65_536}
    a, b = (whole_numbers([dims[d] for d in side], np.float32) for side in layout.split(","))
    actual = run(lambda a, b: jnp.einsum(f"{layout}->mn", a, b), a, b)
    np.testing.assert_array_equal(actual, np.einsum(f"{layout}->mn", a, b, optimize=True))


@pytest.mark.parametrize("edges", [(32_800,), (4, 8200)])
def test_products_move_across_lookups_of_a_small_table(edges):
    """Exact in whole numbers. Some indices lie outside, and an unused row holds NaN."""
    rows, width = 8192, 128
    table, w = (
        whole_numbers((rows, width), np.float32),
        whole_numbers((2 * width, width), np.float32),
    )
    y = whole_numbers((*edges, width), np.float32, seed=1)
    ids = np.random.default_rng(0).integers(-3, rows + 3, (2, *edges)).astype(np.int32)
    ids[ids == 5], table[5] = 6, np.nan
    gather = lax.GatherDimensionNumbers((len(edges),), (0,), (0,))

    def layer(table, w, ids):
        ends = [
            lax.gather(table, i[..., None], gather, (1, width), mode="promise_in_bounds")
            for i in ids
        ]
        return jnp.dot(jnp.concatenate(ends, -1), w, precision="highest")

    def both_ways(table, w, ids, y):
        result, backward = jax.vjp(partial(layer, ids=ids), table, w)
        return result, *backward(y)

    pairs = np.concatenate(table[ids.clip(0, rows - 1)], -1)
    back, slope = np.split(y @ w.T, 2, -1), np.zeros_like(table)
    for i, part in zip(ids, back, strict=True):
        inside = (i >= 0) & (i < rows)
        np.add.at(slope, i[inside], part[inside])
    expected = pairs @ w, slope, pairs.reshape(-1, 2 * width).T @ y.reshape(-1, width)
    compiled = jax.jit(both_ways).lower(table, w, ids, y).compile()
    for actual, wanted in zip(compiled(table, w, ids, y), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)
    assert compiled.memory_analysis().temp_size_in_bytes < pairs.nbytes


@pytest.mark.parametrize("dtype, result", [("i1", "i4"), ("u1", "u4"), ("i1", "i1")])
def test_products_of_bytes_are_exact(dtype, result):
    """The first row and column hold the largest magnitudes, and their sum needs over 24 bits."""
    limits = np.iinfo(dtype)
    a, b = np.random.default_rng(0).integers(limits.min, limits.max + 1, (2, 260, 1101), dtype)
    a[0, 1:] = b[0, 1:] = limits.min or limits.max
    actual = run(lambda a, b: lax.dot(a, b.T, preferred_element_type=result), a, b)
    expected = (a.astype(np.float64) @ b.T.astype(np.float64)).astype(np.int64)
    np.testing.assert_array_equal(actual, expected.astype(result))
