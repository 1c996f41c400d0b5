"""The time and memory of a gradient whose activations are kept, or offloaded to the host."""

import functools
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name

from workloads.timing import timed

LAYERS, BATCH, WIDTH = 12, 8192, 1024

POLICIES = {
    "kept": jax.checkpoint_policies.save_only_these_names("h"),
    "offloaded": jax.checkpoint_policies.save_and_offload_only_these_names(
        names_which_can_be_saved=[],
        names_which_can_be_offloaded=["h"],
        offload_src="device",
        offload_dst="pinned_host",
    ),
}


def gradient(policy: Any) -> Any:
    @functools.partial(jax.checkpoint, policy=policy, prevent_cse=False)
    def layer(x: jax.Array, w: jax.Array) -> tuple[jax.Array, None]:
        return jnp.sin(checkpoint_name(x @ w, "h")), None

    return jax.jit(jax.grad(lambda x, weights: jax.lax.scan(layer, x, weights)[0].sum()))


def seconds(compiled: Any, args: Any) -> float:
    return timed(lambda: compiled(*args).block_until_ready())[0]


def main() -> None:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    jax.config.update("jax_platforms", "pinion,cuda")
    host = np.ones((BATCH, WIDTH), np.float32), np.full((LAYERS, WIDTH, WIDTH), 1e-3, np.float32)
    for platform in ("pinion", "cuda"):
        args = jax.device_put(host, jax.devices(platform)[0])
        for name, policy in POLICIES.items():
            compiled = gradient(policy).lower(*args).compile()
            best = min([seconds(compiled, args) for _ in range(4)][1:])
            sizes = compiled.memory_analysis()
            print(
                f"{platform:7}{name:10}{best * 1e3:7.2f} ms"
                f"{sizes.temp_size_in_bytes >> 20:6} MiB on the device"
                f"{sizes.host_temp_size_in_bytes >> 20:6} MiB on the host"
            )


if __name__ == "__main__":
    main()
