"""Seeded inputs, and comparisons of results."""

import jax
import jax.numpy as jnp
import numpy as np

FLOATS = [np.float32, np.float64, np.complex64, np.complex128]


def normal(shape, dtype, seed=0):
    parts = np.random.default_rng([seed, *shape]).standard_normal((2, *shape))
    is_complex = np.issubdtype(dtype, np.complexfloating)
    return (parts[0] + 1j * parts[1] if is_complex else parts[0]).astype(dtype)


def noise(*shape, seed=0, dtype=np.float32):
    """`normal`, spelled for tests that vary the shape and seldom the type."""
    return normal(shape, dtype, seed)


def whole_numbers(shape, dtype=np.float32, seed=0, largest=3):
    """Small enough that every product and sum is exact, in any order."""
    return (
        np.random.default_rng([seed, *shape]).integers(-largest, largest + 1, shape).astype(dtype)
    )


def on_xla(function, *arguments):
    with jax.default_device(jax.devices("cpu")[0]):
        return jax.jit(function)(*arguments)


def run(function, *arguments, platform="pinion"):
    """Compiles and runs with 64-bit types on, and returns NumPy arrays."""
    with jax.enable_x64(), jax.default_device(jax.devices(platform)[0]):
        return jax.tree.map(np.asarray, jax.jit(function)(*arguments))


def assert_close(actual, expected, ulps=200, dtype=None, tolerance=0):
    """Allows an error of `ulps` roundings, plus `tolerance`, of the largest expected element."""
    assert actual.shape == expected.shape
    tolerance += ulps * float(jnp.finfo(dtype or actual.dtype).eps)
    actual, expected = actual.astype(np.complex128), expected.astype(np.complex128)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest)


def assert_agree(actual, expected, ulps=0, tolerance=0):
    """Compares two trees of arrays: floats as `assert_close` does, and all else exactly."""
    leaves = (map(np.asarray, jax.tree.leaves(tree)) for tree in (actual, expected))
    for ours, theirs in zip(*leaves, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if jnp.issubdtype(ours.dtype, jnp.inexact):
            assert_close(ours, theirs, ulps, tolerance=tolerance)
        else:
            np.testing.assert_array_equal(ours, theirs)


def assert_like_xla(function, *arguments, ulps=200):
    assert_agree(run(function, *arguments), run(function, *arguments, platform="cpu"), ulps)
