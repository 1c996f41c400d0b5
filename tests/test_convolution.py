"""Convolutions and their gradients against XLA:CPU's.

On a GPU target, the large cases reach cuDNN in each of its three forms and the small ones do not.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import pinion
from numeric import assert_close, assert_like_xla, normal, run

NHWC = ("NHWC", "HWIO", "NHWC")


def convolution(strides, padding, **options):
    return functools.partial(
        lax.conv_general_dilated,
        window_strides=strides,
        padding=padding,
        **{"precision": "highest"} | options,
    )


def with_gradients(convolve):
    def results(x, w):
        y, backward = jax.vjp(convolve, x, w)
        return y, backward(y)

    return results


# The input's shape, the kernel's, and the convolution.
LARGE = {
    "same": ((2, 9, 8, 16), (3, 3, 16, 16), convolution((1, 1), "SAME", dimension_numbers=NHWC)),
    "uneven": (
        (4, 12, 11, 16),
        (3, 3, 16, 16),
        convolution((2, 2), "SAME", dimension_numbers=NHWC),
    ),
    "skipping": ((4, 32, 12, 12), (64, 32, 1, 1), convolution((2, 2), "VALID")),
    "cropped": (
        (4, 16, 15, 9),
        (16, 16, 3, 2),
        convolution((3, 1), [(-1, 4), (5, -2)], rhs_dilation=(2, 3)),
    ),
    "groups": ((4, 32, 12, 9), (24, 16, 3, 3), convolution((2, 1), "SAME", feature_group_count=2)),
    "batch groups": (
        (4, 16, 12, 9),
        (24, 16, 3, 3),
        convolution((1, 2), "SAME", batch_group_count=2),
    ),
    "transposed": (
        (2, 16, 5, 6),
        (12, 16, 4, 3),
        convolution((1, 1), [(2, 1), (0, 3)], lhs_dilation=(2, 3)),
    ),
    "thin": ((4, 3, 20, 21), (24, 3, 5, 4), convolution((2, 2), "SAME", rhs_dilation=(1, 3))),
    "depthwise": (
        (4, 32, 23, 24),
        (32, 1, 3, 5),
        convolution((1, 2), "SAME", feature_group_count=32),
    ),
    "multiplier": (
        (4, 16, 23, 24),
        (48, 1, 3, 3),
        convolution((1, 1), "SAME", feature_group_count=16),
    ),
    "one dimension": ((3, 32, 70), (16, 32, 5), convolution((2,), [(1, 2)], lhs_dilation=(3,))),
    "three dimensions": ((2, 9, 6, 7, 8), (16, 9, 2, 3, 3), convolution((1, 2, 1), "SAME")),
}
SMALL = {
    "no dimensions": ((3, 4), (5, 4), convolution((), "VALID")),
    "four dimensions": ((1, 2, 3, 4, 3, 2), (2, 2, 2, 2, 1, 2), convolution((1, 2, 1, 1), "SAME")),
    "everything": (
        (5, 4, 2, 6),
        (4, 2, 2, 3),
        convolution(
            (2, 1),
            [(-1, 2), (1, 0)],
            lhs_dilation=(2, 1),
            rhs_dilation=(1, 2),
            feature_group_count=2,
            dimension_numbers=("HCNW", "OWIH", "WNHC"),
        ),
    ),
    "only padding": ((1, 2, 0, 3), (2, 2, 2, 2), convolution((1, 1), [(2, 2), (0, 0)])),
}
CASES = LARGE | SMALL


@pytest.mark.parametrize("case", CASES)
def test_forms_and_gradients(case):
    x_shape, w_shape, convolve = CASES[case]
    x, w = normal(x_shape, np.float32), normal(w_shape, np.float32, 1)
    assert_like_xla(with_gradients(convolve), x, w, ulps=100)


@pytest.mark.parametrize("case", ["same", "uneven", "cropped", "groups", "transposed"])
def test_a_gradient_for_each_example(case):
    x_shape, w_shape, convolve = LARGE[case]
    x, w = normal((3, *x_shape), np.float32), normal(w_shape, np.float32, 1)
    assert_like_xla(jax.vmap(with_gradients(convolve), (0, None)), x, w, ulps=100)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.float64, np.complex64])
def test_types_without_a_library(dtype):
    x_shape, w_shape, convolve = SMALL["everything"]
    x, w = (normal(shape, np.float32) * 20 for shape in (x_shape, w_shape))
    turn = 1 + 2j if dtype == np.complex64 else 1
    assert_like_xla(convolve, (x * turn).astype(dtype), (w * turn).astype(dtype))


@pytest.mark.parametrize(
    "dtype, result",
    [(jnp.bfloat16, jnp.bfloat16), (jnp.float16, jnp.float16), (jnp.bfloat16, jnp.float32)],
)
def test_narrow_floats_are_summed_in_f32(dtype, result):
    x_shape, w_shape, convolve = LARGE["uneven"]
    x, w = normal(x_shape, dtype), normal(w_shape, dtype, 1)
    actual = run(functools.partial(convolve, preferred_element_type=result), x, w)
    expected = run(convolve, x.astype(np.float64), w.astype(np.float64), platform="cpu")
    assert actual.dtype == result
    assert_close(actual, expected, ulps=30 if result == jnp.float32 else 0.6)


def test_default_precision_is_at_least_tf32():
    x_shape, w_shape, convolve = LARGE["uneven"]
    quick = with_gradients(functools.partial(convolve, precision=None))
    assert_like_xla(quick, normal(x_shape, np.float32), normal(w_shape, np.float32, 1), ulps=2**14)


@pytest.mark.parametrize(
    "sizes, strides, padding",
    [
        ((3, 3), (2, 2), "SAME"),
        ((2, 3), (3, 1), ((1, 0), (2, 2))),
        ((5, 4), (2, 3), ((3, 4), (1, 0))),
        ((13, 11), (1, 2), "SAME"),
    ],
)
def test_the_gradient_of_a_max_pool_goes_to_the_first_maximum(sizes, strides, padding):
    padding = padding if isinstance(padding, str) else (*padding, (0, 0))

    def pooled(x):
        y = jax.lax.reduce_window(x, -np.inf, jax.lax.max, (*sizes, 1), (*strides, 1), padding)
        return jnp.sum(y * normal(y.shape, np.float32))

    assert_like_xla(jax.grad(pooled), normal((14, 17, 3), np.float32).round() - 3)


@pytest.mark.parametrize("strides", [(1, 1), (2, 2), (3, 4)])
@pytest.mark.parametrize("taps, dtype", [((7, 7), jnp.bfloat16), ((4, 5), np.float32)])
def test_a_wide_depthwise_filter(taps, dtype, strides):
    def convolve(x, w):
        layout = "NHWC", "HWIO", "NHWC"
        return lax.conv_general_dilated(
            x, w, strides, ((3, 2), (-1, 4)), dimension_numbers=layout, feature_group_count=16
        )

    x, w = normal((2, 9, 13, 16), dtype), normal((*taps, 1, 16), dtype)
    expected = run(convolve, x.astype(np.float64), w.astype(np.float64), platform="cpu")
    assert_close(run(convolve, x, w), expected, ulps=4)


def test_batch_statistics_take_one_stable_pass():
    """With a distant mean, an outlier in first place, a constant, an infinity and an overflow."""
    x = normal((8, 32, 32, 32), np.float32)
    x[..., 0] += 1e4
    x[0, 0, 0, 1] = 1e6
    x[..., 2] = 0.1
    x[3, 3, 3, 3] = np.inf
    x[0, 0, :2, 4] = 3e38, -3e38

    def variance(x):
        return x.var((0, 1, 2))

    with np.errstate(invalid="ignore", over="ignore"):
        expected = variance(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(run(variance, x), expected, 2e-4, 1e-10)
    weights = normal(x.shape, np.float32, 1)

    def normalised(x):
        return jnp.sum(weights * (x - x.mean((0, 1, 2))) * lax.rsqrt(variance(x) + 1))

    assert_like_xla(jax.grad(normalised), normal(x.shape, np.float32) + 3)
    large = jax.ShapeDtypeStruct((64, 56, 56, 64), np.float32)
    assert sum(step["bytes"] for step in pinion.explain(variance, large).steps) < 5 * large.size
