"""Offloading inside a program: the values agree with XLA's, and the device holds less."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.ad_checkpoint import checkpoint_name
from numpy.testing import assert_allclose, assert_array_equal

from backend import ON_HOST
from numeric import on_xla

LAYERS, BATCH, WIDTH = 6, 256, 128
RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(size=(LAYERS, WIDTH, WIDTH)).astype(np.float32) / np.float32(12)
X = RNG.normal(size=(BATCH, WIDTH)).astype(np.float32)

SAVE = jax.checkpoint_policies.save_only_these_names("h")
OFFLOAD = jax.checkpoint_policies.save_and_offload_only_these_names(
    names_which_can_be_saved=[],
    names_which_can_be_offloaded=["h"],
    offload_src="device",
    offload_dst="pinned_host",
)


def gradient(policy, scanned):
    @functools.partial(jax.checkpoint, policy=policy, prevent_cse=not scanned)
    def layer(x, w):
        return jnp.sin(checkpoint_name(jnp.dot(x, w, precision="highest"), "h")), None

    def loss(x, weights):
        if scanned:
            return jax.lax.scan(layer, x, weights)[0].sum()
        return functools.reduce(lambda x, w: layer(x, w)[0], weights, x).sum()

    return jax.jit(jax.grad(loss))


@pytest.mark.parametrize("scanned", [True, False])
def test_offloaded_activations_leave_the_device(scanned):
    expected = on_xla(gradient(SAVE, scanned), X, WEIGHTS)
    offloading = gradient(OFFLOAD, scanned).lower(X, WEIGHTS).compile()
    for _ in range(2):
        assert_allclose(offloading(X, WEIGHTS), expected, atol=1e-4)
    sizes = offloading.memory_analysis()
    if not ON_HOST:
        assert sizes.host_temp_size_in_bytes >= (LAYERS - 2) * X.nbytes
        kept = gradient(SAVE, scanned).lower(X, WEIGHTS).compile().memory_analysis()
        assert sizes.temp_size_in_bytes <= kept.temp_size_in_bytes - LAYERS // 2 * X.nbytes
    else:
        assert sizes.host_temp_size_in_bytes == 0


def test_numpy_reads_pinned_memory_in_place():
    pinned = jax.device_put(X).sharding.with_memory_kind("pinned_host")
    double = jax.jit(lambda x: 2 * x, out_shardings=pinned, donate_argnums=0)
    state = double(jax.device_put(X, pinned))
    view = np.asarray(state)
    assert view.ctypes.data == state.unsafe_buffer_pointer()
    assert_array_equal(double(state), 4 * X)
    assert_array_equal(view, 2 * X)
    packed = np.arange(-3, 4).astype(jnp.int4)
    assert_array_equal(jax.device_put(packed, pinned), packed)


def test_state_on_the_host_is_updated_in_place():
    device = jax.device_put(X).sharding
    pinned = device.with_memory_kind("pinned_host")

    def step(state, x):
        state = jax.device_put(state, device) * 2 + x
        return jax.device_put(state, pinned), state.max()

    state = jax.device_put(X, pinned)
    address = state.unsafe_buffer_pointer()
    compiled = (
        jax.jit(step, out_shardings=(pinned, device), donate_argnums=0).lower(state, X).compile()
    )
    state, largest = compiled(state, X)
    assert (state.sharding.memory_kind, state.unsafe_buffer_pointer()) == ("pinned_host", address)
    assert_array_equal(state, 3 * X)
    assert largest == 3 * X.max()
    sizes = compiled.memory_analysis()
    assert sizes.host_argument_size_in_bytes == sizes.host_alias_size_in_bytes == X.nbytes
    assert sizes.host_temp_size_in_bytes == 0
