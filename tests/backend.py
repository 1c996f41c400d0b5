"""The device that the tests run on."""

import gc
import time

import jax

from pinion import library

BACKEND = library.backend_of(jax.devices()[0].client)
ON_GPU = BACKEND == "cuda"
ON_HOST = BACKEND == "host"


def eventually(condition):
    """For what is let go of only when the device is done with it."""
    deadline = time.monotonic() + 10
    while not condition() and time.monotonic() < deadline:
        gc.collect()
        time.sleep(0.01)
    return condition()
