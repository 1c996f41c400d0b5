"""Features that JAX ties to a platform's name."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.experimental import pallas, sparse
from numpy.testing import assert_allclose, assert_array_equal

from numeric import noise


@pytest.fixture(autouse=True)
def exact_products():
    with jax.default_matmul_precision("highest"):
        yield


def test_gpu_names_pinion():
    assert jax.devices("gpu") == jax.devices("pinion")


@pytest.mark.parametrize(
    ("platforms", "chosen"),
    [
        (["cpu", "cuda", "pinion", "default"], "pinion"),
        (["cpu", "cuda", "default"], "default"),
        (["cpu", "cuda", "tpu"], "cuda"),
        (["tpu", "cpu"], "cpu"),
    ],
)
def test_platform_dependent_picks_a_branch(platforms, chosen):
    branches = {name: functools.partial(jnp.multiply, i + 2.0) for i, name in enumerate(platforms)}
    factor = platforms.index(chosen) + 2

    def function(x):
        return lax.platform_dependent(x, **branches)

    assert function(1.0) == jax.jit(function)(1.0) == jax.jit(jax.grad(function))(1.0) == factor


def test_ragged_dot_multiplies_each_group_by_its_own_matrix():
    rows, matrices, sizes = noise(9, 5), noise(3, 5, 4, seed=1), np.int32([2, 0, 7])
    expected = np.einsum("rk,rkn->rn", rows, np.repeat(matrices, sizes, axis=0))
    assert_allclose(jax.jit(lax.ragged_dot)(rows, matrices, sizes), expected, atol=1e-5)


@pytest.mark.skipif(jax.__version_info__ < (0, 11), reason="it has no such option")
def test_a_value_kept_from_dead_code_removal_changes_nothing():
    def function(x):
        lax.dce_sink(x + 1, prevent_mlir_dce=True)
        return x * 2

    assert jax.jit(function)(3) == 6


def test_a_sparse_matrix_multiplies():
    dense, vector = np.triu(noise(6, 7), 3), noise(7, seed=1)
    product = jax.jit(lambda m, v: sparse.BCOO.fromdense(m, nse=12) @ v)(dense, vector)
    assert_allclose(product, dense @ vector, atol=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"is_causal": True, "local_window_size": (3, 0)},
        {"bias": noise(1, 4, 8, 8, seed=3), "scale": 0.5, "return_residual": True},
        {"is_causal": True, "key_value_seq_lengths": np.int32([8, 5])},
    ],
    ids=["window", "residual", "padding"],
)
def test_cudnn_attention_and_its_gradient_agree_with_xla(options):
    inputs = noise(2, 8, 4, 16), noise(2, 8, 2, 16, seed=1), noise(2, 8, 2, 16, seed=2)

    def results(implementation, device):
        def loss(*qkv):
            outputs = jax.nn.dot_product_attention(*qkv, implementation=implementation, **options)
            return jnp.sin(jax.tree.leaves(outputs)[0]).sum(), outputs

        gradient = jax.jit(jax.grad(loss, (0, 1, 2), has_aux=True))
        return jax.tree.leaves(gradient(*jax.device_put(inputs, device)))

    ours, expected = results("cudnn", jax.devices()[0]), results("xla", jax.devices("cpu")[0])
    for actual, wanted in zip(ours, expected, strict=True):
        assert_allclose(actual, wanted, atol=1e-4)


def test_a_pallas_call_runs_without_asking_for_the_interpreter():
    def kernel(x_ref, out_ref):
        out_ref[...] = x_ref[...] * 2 + pallas.program_id(0)

    x, block = np.arange(32, dtype=np.int32), pallas.BlockSpec((8,), lambda i: (i,))
    out = jax.ShapeDtypeStruct(x.shape, x.dtype)
    call = pallas.pallas_call(kernel, out, grid=(4,), in_specs=[block], out_specs=block)
    assert_array_equal(call(x), x * 2 + x // 8)
