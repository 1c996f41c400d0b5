"""What the names in a program mean, on JAX and on NumPy.

Control flow takes functions of separate arrays that return flat tuples, the carries first.
"""

from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

Array = Any


def jax_scan(body: Any, carries: Any, xs: Any, length: int, reverse: bool) -> Any:
    def step(carry: Any, x: Any) -> Any:
        results = body(*carry, *x)
        return results[: len(carry)], results[len(carry) :]

    carries, ys = lax.scan(step, carries, xs, length, reverse)
    return (*carries, *ys)


def jax_loop(body: Any, trips: Array, carries: Any) -> Any:
    return lax.fori_loop(
        jnp.int32(0) if hasattr(trips, "dtype") else 0,
        trips,
        lambda i, carry: body(jnp.int32(i), *carry),
        carries,
    )


def jax_search(test: Any, body: Any, most: int, carries: Any) -> Any:
    return lax.while_loop(
        lambda state: (state[0] < most) & test(*state[1:])[0],
        lambda state: (state[0] + 1, *body(*state)),
        (jnp.int32(0), *carries),
    )[1:]


def jax_scatter(x: Array, index: Any, updates: Array, kind: str) -> Array:
    return getattr(x.at[index], kind)(updates, mode="drop")


def jax_product(form: str, x: Array, y: Array, rounding: str) -> Array:
    return jnp.einsum(form, x, y, preferred_element_type=rounding).astype("float32")


def jax_attention(q: Array, k: Array, v: Array, causal: bool) -> Array:
    scores = jax_product("...qd,...kd->...qk", q, k, "float32") / 64
    if causal:
        scores = jnp.where(jnp.tri(*scores.shape[-2:], dtype=bool), scores, -jnp.inf)
    return jax_product("...qk,...kd->...qd", jax.nn.softmax(scores).astype(v.dtype), v, "float32")


JAX = {
    "jnp": jnp,
    "lax": lax,
    "vmap": jax.vmap,
    "scan": jax_scan,
    "loop": jax_loop,
    "search": jax_search,
    "scatter": jax_scatter,
    "product": jax_product,
    "inexact_sum": jnp.sum,
    "attention": jax_attention,
}


def stack_results(rows: list[Any], axis: int = 0) -> tuple[Array, ...]:
    return tuple(np.stack(column, axis) for column in zip(*rows, strict=True))


def vmap(function: Any, in_axes: Any, out_axes: int) -> Any:
    def mapped(*arrays: Array) -> Any:
        moved = [np.moveaxis(x, axis, 0) for x, axis in zip(arrays, in_axes, strict=True)]
        return stack_results([function(*row) for row in zip(*moved, strict=True)], out_axes)

    return mapped


def scan(body: Any, carries: Any, xs: Any, length: int, reverse: bool) -> Any:
    ys = [()] * length
    for i in reversed(range(length)) if reverse else range(length):
        results = body(*carries, *(x[i] for x in xs))
        carries, ys[i] = results[: len(carries)], results[len(carries) :]
    return (*carries, *stack_results(ys))


def loop(body: Any, trips: Array, carries: Any) -> Any:
    for i in range(trips):
        carries = body(np.int32(i), *carries)
    return carries


def search(test: Any, body: Any, most: int, carries: Any) -> Any:
    for i in range(most):
        if not test(*carries)[0]:
            break
        carries = body(np.int32(i), *carries)
    return carries


def scatter(x: Array, index: Any, updates: Array, kind: str) -> Array:
    """Indices out of range land in a margin, which is then cut off."""
    margin = [(0, 0 if isinstance(part, slice) else 1) for part in index]
    result = np.pad(x, margin + [(0, 0)] * (x.ndim - len(index)))
    index = tuple(
        part if isinstance(part, slice) else np.minimum(part, size)
        for part, size in zip(index, x.shape, strict=False)
    )
    if kind == "set":
        result[index] = updates
    else:
        combine = {"add": np.add, "multiply": np.multiply, "min": np.minimum, "max": np.maximum}
        combine[kind].at(result, index, updates)
    return result[tuple(map(slice, x.shape))]


def product(form: str, x: Array, y: Array, rounding: str) -> Array:
    exact = np.einsum(form, x.astype("float32"), y.astype("float32"), optimize=True)
    return exact.astype(rounding).astype("float32")


def inexact_sum(x: Array, axes: Any, keepdims: bool) -> Array:
    """In float32, NumPy's running sum would err by more than the sum that it is to judge."""
    return np.sum(x, axes, "float64", keepdims=keepdims).astype(x.dtype)


def attention(q: Array, k: Array, v: Array, causal: bool) -> Array:
    q, k, v = (x.astype("float64") for x in (q, k, v))
    weights = np.exp(q @ k.swapaxes(-1, -2) / 64)
    weights = np.tril(weights) if causal else weights
    return (weights @ v / weights.sum(-1, keepdims=True)).astype("float32")


def window(x: Array, starts: Any, sizes: Any) -> tuple[slice, ...]:
    slices = []
    for start, size, extent in zip(map(int, starts), sizes, x.shape, strict=True):
        first = min(max(start + extent * (start < 0), 0), extent - size)
        slices.append(slice(first, first + size))
    return tuple(slices)


def dynamic_update_slice(x: Array, update: Array, starts: Any) -> Array:
    result = np.array(x)
    result[window(x, starts, update.shape)] = update
    return result


def pad(x: Array, fill: Array, config: Any) -> Array:
    for axis, (low, high, interior) in enumerate(config):
        x = np.moveaxis(x, axis, 0)
        spread = np.full(((len(x) - 1) * (interior + 1) + 1, *x.shape[1:]), fill, x.dtype)
        spread[:: interior + 1] = x
        places = np.arange(len(spread) + low + high) - low
        x = np.take(spread, places, 0, mode="clip")
        x[(places < 0) | (places >= len(spread))] = fill
        x = np.moveaxis(x, 0, axis)
    return x


def reduce_window(x: Array, init: int, combine: Any, sizes: Any, strides: Any, padding: Any) -> Any:
    padded = np.pad(x, padding, constant_values=init)
    windows = np.lib.stride_tricks.sliding_window_view(padded, sizes)
    windows = windows[tuple(slice(None, None, stride) for stride in strides)]
    return combine.reduce(windows, tuple(range(x.ndim, 2 * x.ndim)), dtype=x.dtype)


def cumulative(combine: Any) -> Any:
    def accumulate(x: Array, axis: int, reverse: bool) -> Array:
        flips = (axis,) * reverse
        return np.flip(combine.accumulate(np.flip(x, flips), axis, dtype=x.dtype), flips)

    return accumulate


def top_k(x: Array, k: int) -> tuple[Array, Array]:
    order = np.argsort(-x.astype(np.int64), stable=True)[..., :k]
    return np.take_along_axis(x, order, -1), order.astype(np.int32)


NUMPY = {
    "jnp": np,
    "lax": SimpleNamespace(
        add=np.add,
        max=np.maximum,
        cumsum=cumulative(np.add),
        cumprod=cumulative(np.multiply),
        cummax=cumulative(np.maximum),
        cummin=cumulative(np.minimum),
        dynamic_slice=lambda x, starts, sizes: x[window(x, starts, sizes)],
        dynamic_update_slice=dynamic_update_slice,
        optimization_barrier=lambda x: x,
        pad=pad,
        reduce_window=reduce_window,
        switch=lambda i, branches, *xs: branches[min(max(int(i), 0), len(branches) - 1)](*xs),
        top_k=top_k,
    ),
    "vmap": vmap,
    "scan": scan,
    "loop": loop,
    "search": search,
    "scatter": scatter,
    "product": product,
    "inexact_sum": inexact_sum,
    "attention": attention,
}
