"""The host's own schedules, at sizes that leave partial vectors, against NumPy."""

import ctypes
import mmap
import os
import platform
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from backend import ON_HOST
from numeric import assert_close, normal, run, whole_numbers

pytestmark = pytest.mark.skipif(not ON_HOST, reason="only the host has lanes")


@pytest.fixture(autouse=True)
def sources(tmp_path, monkeypatch):
    """The C of the kernels that the test has compiled, without their prelude."""
    monkeypatch.setenv("PINION_INTERPRET_BELOW", "0")
    monkeypatch.setenv("PINION_DUMP", str(tmp_path))
    return lambda: "".join(f.read_text().rpartition("#endif")[2] for f in tmp_path.glob("*/*.c"))


MOVES = {
    "stencil": lambda np, x: (p := np.pad(x, 2))[4:, 2:-2] + p[2:-2, :-4] - p[1:-3, 3:-1],
    "joined": lambda np, x: np.concatenate([x[:, ::-1], x[:, 1::2], x[:, :1]], 1) * 2,
    "rolled": lambda np, x: np.roll(x, (3, -5), (0, 1)).reshape(-1)[7:] + 1,
    "transposed": lambda np, x: x.T - x[:, 0],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64, jnp.bfloat16, np.int8, np.complex64])
def test_runs_and_masks(dtype, sources):
    arrays = [whole_numbers(shape, dtype) for shape in [(23, 45), (16, 328)]]
    results = run(lambda xs: [{k: f(jnp, x) for k, f in MOVES.items()} for x in xs], arrays)
    for x, result in zip(arrays, results, strict=True):
        for name, move in MOVES.items():
            np.testing.assert_array_equal(result[name], move(np, x).astype(dtype), name)
    assert "#define LANES" in sources()


def test_a_large_transpose_goes_in_tiles(plan_of):
    x = normal((523, 1024), np.float32)
    assert int(re.search(r"(\d+) splits", plan_of(jnp.transpose, x))[1]) > 16
    np.testing.assert_array_equal(run(jnp.transpose, x), x.T)


@pytest.mark.parametrize("shape", [(5, 3, 1003), (301, 37, 5), (2, 700, 260)])
def test_every_lane_is_merged_once(shape):
    x = whole_numbers(shape, np.float32)
    axes = [0, 1, 2, (0, 1), (1, 2), None]
    sums, firsts = run(lambda x: ([x.sum(a) for a in axes], [x.argmax(a) for a in range(3)]), x)
    for axis, total in zip(axes, sums, strict=True):
        np.testing.assert_array_equal(total, x.sum(axis))
    for axis, first in enumerate(firsts):
        np.testing.assert_array_equal(first, x.argmax(axis))


def test_lanes_leave_a_loop_at_different_times(sources):
    def collatz(n):
        step = lambda s: (jnp.where(s[0] % 2, 3 * s[0] + 1, s[0] // 2), s[1] + 1)  # noqa: E731
        return lax.while_loop(lambda s: s[0] != 1, step, (n, 0))[1]

    def in_python(n):
        return 0 if n == 1 else 1 + in_python(3 * n + 1 if n % 2 else n // 2)

    counts = run(jax.vmap(collatz), np.arange(1, 1004, dtype=np.int32))
    assert counts.tolist() == [in_python(n) for n in range(1, 1004)]
    assert "&= ~v" in sources()


@pytest.mark.parametrize("window", [1, 3])
def test_threads_share_a_scatter_without_losing_updates(window):
    """Windows of one row let threads take columns. Windows that overlap along those do not."""
    starts = np.random.default_rng(0).integers(0, 4, (3000, 2), dtype=np.int32)
    updates, expected = (
        whole_numbers((3000, 256), np.float32),
        np.zeros((4, 255 + window), np.float32),
    )
    moved = (0, 1) if window > 1 else (0,)
    starts[:, 1] %= window
    for (row, column), update in zip(starts, updates, strict=True):
        expected[row, column : column + 256] += update
    how = lax.ScatterDimensionNumbers((1,), (0,), moved)
    actual = run(
        lambda at, x: lax.scatter_add(jnp.zeros(expected.shape, x.dtype), at, x, how),
        starts[:, : len(moved)],
        updates,
    )
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.int8])
def test_no_load_crosses_into_the_next_page(dtype):
    page = mmap.PAGESIZE
    memory = mmap.mmap(-1, 2 * page)
    x = np.frombuffer(memory, dtype, 48 // np.dtype(dtype).itemsize, page - 48)
    x[:] = whole_numbers(x.shape, dtype)
    protect = ctypes.CDLL(None).mprotect
    assert protect(ctypes.c_void_p(x.ctypes.data + 48), ctypes.c_size_t(page), 0) == 0
    in_place = jnp.from_dlpack(x, copy=False)
    assert (
        in_place.device.platform == "pinion" and in_place.unsafe_buffer_pointer() == x.ctypes.data
    )
    np.testing.assert_array_equal(jax.jit(lambda x: x[3:] + x[:-3])(in_place), x[3:] + x[:-3])


@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16, np.complex64])
def test_cores_share_the_depth_of_a_small_product(dtype):
    a, b = whole_numbers((2400, 40), dtype), whole_numbers((2400, 33), dtype)
    wide = np.promote_types(dtype, np.float32)
    actual = run(lambda a, b: jnp.matmul(a.T, b, preferred_element_type=wide), a, b)
    np.testing.assert_array_equal(actual, a.astype(wide).T @ b.astype(wide))


def test_bf16_rounds_after_each_op_and_keeps_nans():
    x = np.arange(1 << 16, dtype=np.uint16).view(jnp.bfloat16)
    y = np.roll(x, 12345)
    wide = np.array([0x7F800001, 0xFFFFFFFF, 0x7FFF8000] * 4, np.uint32).view(np.float32)
    actual, nans = run(lambda x, y, w: ((x + y) * x / y, w.astype(x.dtype) + x[:12]), x, y, wide)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(
            actual.astype(np.float32), ((x + y) * x / y).astype(np.float32)
        )
    assert np.isnan(nans.astype(np.float32)).all()


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are x86's")
def test_a_cpu_that_lacks_instructions_calls_libraries(monkeypatch):
    monkeypatch.setenv("CC", os.environ.get("CC", "cc") + " -mno-sse3 -mno-popcnt")
    n = np.arange(1003, dtype=np.uint32)
    counts, floors = run(lambda n: (lax.population_count(n), jnp.floor(n / 4 + 0.5)), n)
    assert counts.tolist() == [i.bit_count() for i in range(1003)]
    np.testing.assert_array_equal(floors, (n + 2) // 4)


def test_logsumexp_over_a_wide_range():
    x = 300 * normal((19, 75), np.float32)
    x[0], x[1, 1:] = -np.inf, -np.inf
    expected = np.logaddexp.reduce(x.astype(np.float64), 1)
    assert_close(run(lambda x: jax.nn.logsumexp(x, 1), x), expected, ulps=2)
