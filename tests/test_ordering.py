"""Scans, sorts and top-k against NumPy, at sizes on both sides of each change of algorithm."""

import os

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.extend.backend import get_backend

from backend import ON_HOST


def draw(shape, dtype, spread=100):
    """Whole numbers, so that ties are many and sums exact."""
    numbers = np.random.default_rng(0).integers(-spread, spread, shape)
    return numbers > 0 if dtype == "bool" else numbers.astype(dtype)


def with_specials(shape, dtype):
    rng = np.random.default_rng(1)
    specials = rng.choice([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0], shape)
    return np.where(rng.random(shape) < 0.1, specials, rng.normal(0, 9, shape)).astype(dtype)


def assert_same(actual, expected):
    np.testing.assert_array_equal(np.asarray(actual), expected, strict=True)


@pytest.fixture(params=["alone", "in company"])
def run(request):
    """On a GPU, a small program of one step gets a kernel for any size instead of its own."""
    if request.param == "alone":
        if ON_HOST:
            pytest.skip("the host has one kernel for both")
        return lambda function, *args: jax.jit(function)(*args)
    return lambda function, *args: jax.jit(lambda y, *xs: (function(*xs), -y))(1, *args)[0]


SCANS = [
    ((2,), 0),
    ((7, 3), 1),
    ((37, 20), 1),  # Several lines in a wave.
    ((5, 128), 1),
    ((3, 1001), 1),  # A block for each line.
    ((2, 13_004), 1),  # Several blocks for each line.
    ((12_301, 2), 0),
    ((3, 9, 40), 1),  # A thread for each line.
    ((301, 9), 0),  # Several threads for each line.
    ((3, 1100), 0),
    ((140_001,), 0),
    ((3, 400_002), 1),  # Enough to fill a GPU.
    ((262_147, 3), 0),  # Transposed first.
]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("shape", "axis"), SCANS)
def test_cumsum(run, shape, axis, reverse):
    x, flips = draw(shape, "float32"), (axis,) * reverse
    expected = np.flip(np.cumsum(np.flip(x * 2 + 1, flips), axis), flips)
    assert_same(run(lambda x: lax.cumsum(x * 2 + 1, axis, reverse), x), expected)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "float64", "complex64", "complex128"])
def test_cumsum_of_other_types(dtype):
    x = draw((3, 260), dtype)
    with jax.enable_x64():
        assert_same(lax.cumsum(x, 1), np.cumsum(x, 1, dtype))


def test_narrow_floats_are_summed_wider():
    x = np.ones(1000, jnp.bfloat16)
    assert_same(jnp.cumsum(x), np.arange(1, 1001).astype(jnp.bfloat16))


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((9, 21), 1), ((13_000,), 0), ((300, 8), 0)])
def test_scan_keeps_the_order_of_its_elements(run, shape, axis, reverse):
    """Composing affine maps is associative, but does not commute."""

    def compose(f, g):
        return f[0] * g[0], f[1] * g[0] + g[1]

    n = shape[axis]
    maps = draw(shape, "int32") | 1, draw(shape, "int32", 1000)
    sizes = [n if i == axis else 1 for i in range(len(shape))]
    padding = [(0, size - 1) if reverse else (size - 1, 0) for size in sizes]
    actual = run(
        lambda m: lax.reduce_window(m, (1, 0), compose, sizes, [1] * len(shape), padding), maps
    )

    expected = np.moveaxis(np.stack(maps), axis + 1, 0)[..., None]
    for i in range(n - 2, -1, -1) if reverse else range(1, n):
        first = i if reverse else i - 1
        expected[i] = compose(expected[first], expected[first + 1])
    assert_same(actual, np.moveaxis(expected[..., 0], 0, axis + 1))


def test_scan_repeats_bit_for_bit():
    x = np.random.default_rng(0).normal(size=20_000).astype(np.float32)
    first = np.asarray(jnp.cumsum(x))
    np.testing.assert_allclose(first, np.cumsum(x, dtype=np.float64), atol=1e-3)
    assert_same(jnp.cumsum(x), first)


SORTS = [
    ((1,), 0),
    ((2,), 0),
    ((300, 3), 1),  # Many lines in a block.
    ((5, 100), 1),
    ((3, 17, 5), 1),
    ((1025,), 0),
    ((2, 2500), 1),
    ((8200, 2), 0),  # Lines beyond one block.
    ((2, 280_001), 1),  # Enough to fill a GPU.
]


@pytest.mark.parametrize(("shape", "axis"), SORTS)
def test_sort_with_payloads(run, shape, axis):
    keys, payload = with_specials(shape, "float32"), draw(shape, "int8")

    def sort(keys, payload):
        return lax.sort((keys, lax.broadcasted_iota("int32", shape, axis), payload + 1), axis)

    order = np.argsort(keys, axis, stable=True)
    actual = run(sort, keys, payload)
    assert_same(
        np.asarray(actual[0]).view("int32"), np.take_along_axis(keys, order, axis).view("int32")
    )
    assert_same(actual[1], order.astype("int32"))
    assert_same(actual[2], np.take_along_axis(payload + 1, order, axis))


@pytest.mark.parametrize("length", [50, 17_000])
@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int64", "bfloat16", "float16", "float64"]
)
def test_argsort_of_other_types(dtype, length):
    x = with_specials(length, dtype) if "float" in dtype else draw(length, dtype, 30_000)
    with jax.enable_x64():
        assert_same(jnp.argsort(x), np.argsort(x.astype(np.float64), stable=True))


@pytest.mark.parametrize("dtype", [jnp.int4, jnp.float8_e4m3fn, jnp.float8_e5m2, jnp.complex64])
def test_sort_of_rare_types(dtype):
    x = draw(100, "int32", 8).astype(dtype)
    assert_same(np.asarray(jnp.sort(x)).astype("complex64"), np.sort(x.astype("complex64")))


@pytest.mark.parametrize("length", [70, 9000])
def test_sort_by_several_keys(length):
    major, minor = draw(length, "int32", 5), draw(length, "float32", 1000)[::-1] % 17
    actual = lax.sort((major, minor, np.arange(length, dtype="int32")), num_keys=2)
    assert_same(actual[2], np.lexsort((minor, major)).astype("int32"))


def sort_by(comparator, x):
    """The order that a StableHLO comparator, which makes %less from %a and %b, gives to `x`."""
    keys, order = f"tensor<{len(x)}xf32>", f"tensor<{len(x)}xi32>"
    text = f"""func.func @main(%x: {keys}) -> {order} {{
      %positions = stablehlo.iota dim = 0 : {order}
      %sorted:2 = "stablehlo.sort"(%x, %positions) <{{dimension = 0 : i64, is_stable = true}}> ({{
      ^bb0(%a: tensor<f32>, %b: tensor<f32>, %i: tensor<i32>, %j: tensor<i32>):
        {comparator} : (tensor<f32>, tensor<f32>) -> tensor<i1>
        stablehlo.return %less : tensor<i1>
      }}) : ({keys}, {order}) -> ({keys}, {order})
      return %sorted#1 : {order}
    }}"""
    backend = get_backend()
    return np.asarray(
        backend.compile_and_load(text, backend.devices()[:1]).execute([jnp.array(x)])[0]
    )


MAGNITUDES = "%p = stablehlo.abs %a : tensor<f32>\n%q = stablehlo.abs %b : tensor<f32>\n"


@pytest.mark.parametrize("length", [90, 9000])
@pytest.mark.parametrize(
    ("comparator", "key"),
    [
        ("%less = stablehlo.compare GT, %a, %b", np.negative),
        ("%less = stablehlo.compare GT, %b, %a", np.positive),
        (MAGNITUDES + "%less = stablehlo.compare LT, %q, %p", lambda x: -abs(x)),
    ],
    ids=["descending", "swapped", "magnitude"],
)
def test_sort_by_a_comparator(comparator, key, length):
    x = draw(length, "float32") * np.resize(np.float32([1, -1]), length)  # Zeros of both signs.
    assert_same(sort_by(comparator, x), np.argsort(key(x), stable=True).astype("int32"))


@pytest.mark.parametrize(
    "comparison", ["NE, %a, %b", "LT, %a, %q", "GE, %a, %b"], ids=["unequal", "lopsided", "weak"]
)
def test_a_comparator_that_is_no_order_stays_in_bounds(comparison):
    x = with_specials(9000, "float32")
    order = sort_by(f"{MAGNITUDES}%less = stablehlo.compare {comparison}", x)
    assert np.isin(order, np.arange(len(x))).all()


@pytest.mark.parametrize(
    ("shape", "k"),
    [((3, 1), 1), ((70, 8), 2), ((2, 300), 300), ((3, 4100), 50), ((1, 9000), 1), ((30_000,), 600)],
)
@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_top_k_gives_ties_to_the_lower_index(run, shape, k, dtype):
    x = draw(shape, dtype)
    order = np.argsort(-x.astype(np.float64), stable=True)[..., :k]
    values, positions = run(lambda x: lax.top_k(x, k), x)
    assert_same(values, np.take_along_axis(x, order, -1))
    assert_same(positions, order.astype("int32"))


@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "float16"])
def test_top_k_follows_the_total_order(dtype):
    x = np.full(5000, -np.inf, dtype)
    x[[10, 4500, 20, 4600, 30, 40]] = -0.0, 0.0, np.inf, np.nan, -np.nan, -1
    with jax.enable_x64():
        assert_same(lax.top_k(x, 7)[1], np.int32([4600, 20, 4500, 10, 40, 0, 1]))


@pytest.mark.parametrize("function", [jnp.cumsum, jnp.sort])
def test_small_eager_ops_share_a_kernel(function, tmp_path, monkeypatch):
    if ON_HOST:
        pytest.skip("the host interprets small programs")
    monkeypatch.setenv("PINION_DUMP", str(tmp_path))
    for shape in (7, 13), (100, 30), (257, 129):
        x = draw(shape, "float32")
        assert_same(function(x), getattr(np, function.__name__)(x))
    kernels = [path.name for path in tmp_path.glob("*/*.kernel")]
    assert len(kernels) == 3
    assert len(set(kernels)) == 1


@pytest.mark.skipif(not os.environ.get("BIG"), reason="needs 10 GB; set BIG=1")
def test_lines_past_two_to_the_31():
    n = 2**31 + 512 * 3  # Each 512 elements sum to a multiple of 256.

    def ramp():
        return lax.iota("uint32", n).astype("uint8")

    def edges():
        ordered = lax.sort(ramp())
        return [lax.slice(ordered, [first], [n], [n // 256]) for first in (0, n // 256 - 1)]

    last_sums = jax.jit(lambda: lax.slice(lax.cumsum(ramp()), [n - 512], [n]))()
    assert_same(last_sums, np.cumsum(np.arange(512), dtype="uint8"))
    assert_same(jax.jit(edges)(), np.tile(np.arange(256, dtype="uint8"), (2, 1)))


@pytest.mark.parametrize("method", ["scan", "scan_unrolled", "sort", "compare_all"])
@pytest.mark.parametrize("dtype", [np.float16, jnp.bfloat16, np.float32, jnp.float8_e5m2])
def test_a_stored_nan_equals_a_computed_one_in_the_total_order(dtype, method):
    x = np.array([-np.inf, -1, 0, -0.0, 1, np.inf, np.nan, -np.nan], dtype)
    ranks = np.array([0, 1, 2, 2, 3, 4, 5, 5])
    for side in ("left", "right"):
        found = jnp.searchsorted(x, x, side=side, method=method)
        np.testing.assert_array_equal(found, np.searchsorted(ranks, ranks, side=side))
