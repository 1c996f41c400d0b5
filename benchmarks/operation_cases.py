"""The cases of `benchmarks.operations`. Functions take their sizes from their operands."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from workloads.spec import Tree

Function = Callable[..., Tree]


@dataclass(frozen=True)
class Operand:
    """Floats are uniform in (-1, 1), and indices in [0, limit).

    `definite` matrices are symmetric with a heavy diagonal. `signs` add up exactly in any order.
    `skewed` indices are mostly small, as the words of a text are.
    """

    shape: tuple[int, ...]
    kind: Literal["values", "signs", "definite", "indices", "skewed", "sorted"] = "values"
    limit: int = 0


@dataclass(frozen=True)
class Case:
    family: str
    name: str
    dtype: str
    function: Function
    operands: tuple[Operand, ...]
    streams: bool  # Its floor is to read each operand and write each result once.


def _cases(
    family: str,
    name: str,
    dtypes: str,
    function: Function,
    *operands: Operand | tuple[int, ...],
    streams: bool = False,
) -> list[Case]:
    given = tuple(o if isinstance(o, Operand) else Operand(o) for o in operands)
    return [Case(family, name, dtype, function, given, streams) for dtype in dtypes.split()]


ALL = "f32 bf16 f64"
SQUARE, ODD, SMALL = (8192, 8192), (8191, 8193), (100, 100)
MILLION = 1 << 20


def _elementwise() -> Iterator[list[Case]]:
    case = partial(_cases, "elementwise", streams=True)
    yield case("add", ALL, jnp.add, SQUARE, SQUARE)
    yield case("add", "f32 bf16", jnp.add, ODD, ODD)
    yield case("add", "f32", jnp.add, SMALL, SMALL)
    yield case("add row", "f32 bf16", jnp.add, ODD, ODD[1:])
    yield case("add row", "f32", jnp.add, (16 * MILLION, 3), (3,))
    yield case("gelu", ALL, jax.nn.gelu, SQUARE)
    yield case("sin over exp", "f32 f64", lambda x: jnp.sin(x) / jnp.exp(x), SQUARE)
    yield case("difference", "f32 bf16", jnp.diff, SQUARE)
    yield case("concatenate", "bf16", lambda x, y: jnp.hstack([x, y]), ODD, (8191, 77))
    yield case("pad", "f32", lambda x: jnp.pad(x, 1), SQUARE)
    yield case("reverse", "bf16", jnp.flip, SQUARE)


def _reduce() -> Iterator[list[Case]]:
    case = partial(_cases, "reduce", streams=True)
    rows, columns = partial(jnp.sum, axis=-1), partial(jnp.sum, axis=0)
    yield case("sum", ALL, jnp.sum, SQUARE)
    yield case("sum", "f32", jnp.sum, SMALL)
    yield case("sum rows", ALL, rows, SQUARE)
    yield case("sum rows", "f32 bf16", rows, ODD)
    yield case("sum rows", "f32", rows, (8 * MILLION, 7))
    yield case("sum columns", ALL, columns, SQUARE)
    yield case("sum columns", "bf16", columns, ODD)
    yield case("sum columns", "f32", columns, (8 * MILLION, 7))
    yield case("max middle", "f32", partial(jnp.max, axis=1), (1000, 300, 200))
    yield case("argmax rows", "f32 bf16", partial(jnp.argmax, axis=1), (2048, 50257))
    yield case("softmax", ALL, jax.nn.softmax, (65536, 1024))
    yield case("softmax", "f32", jax.nn.softmax, (1024, 50257))
    yield case("softmax", "f32", jax.nn.softmax, (8, 4 * MILLION))
    yield case("variance columns", "f32", partial(jnp.var, axis=0), (MILLION, 64))

    def pool(x: Array) -> Array:
        return lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")

    yield case("max pool", "bf16", pool, (128, 112, 112, 64))


def _transpose() -> Iterator[list[Case]]:
    case = partial(_cases, "transpose", streams=True)
    yield case("matrix", ALL, jnp.transpose, SQUARE)
    yield case("matrix", "f32 bf16", jnp.transpose, ODD)
    yield case("matrix", "f32", jnp.transpose, SMALL)
    yield case("matrix", "f32", jnp.transpose, (16 * MILLION, 3))
    yield case("matrix", "f32", jnp.transpose, (3, 16 * MILLION))
    yield case("batched", "f32", jnp.matrix_transpose, (MILLION, 7, 9))
    yield case("heads", "bf16", lambda x: x.swapaxes(1, 2), (64, 1024, 16, 64))
    yield case("channels last", "bf16", lambda x: jnp.moveaxis(x, 1, 3), (256, 96, 55, 55))


def _scan() -> Iterator[list[Case]]:
    case = partial(_cases, "scan", streams=True)
    rows = partial(jnp.cumsum, axis=-1)
    yield case("cumsum", "f32 f64", rows, (64 * MILLION,))
    yield case("cummax", "bf16", lax.cummax, (64 * MILLION,))
    yield case("cumsum", "f32", rows, (1000,))
    yield case("cumsum rows", "f32 bf16", rows, ODD)
    yield case("cumsum rows", "f32", rows, (4 * MILLION, 13))
    yield case("cumsum columns", "f32", partial(jnp.cumsum, axis=0), SQUARE)
    yield case("cummax columns", "f32", lax.cummax, (4 * MILLION, 5))


def _sort() -> Iterator[list[Case]]:
    case = partial(_cases, "sort")
    yield case("sort", ALL, jnp.sort, (16 * MILLION,))
    yield case("sort", "f32", jnp.sort, (1000,))
    yield case("argsort", "f32", jnp.argsort, (10_000_019,))
    yield case("argsort", "f32", jnp.argsort, (100_003,))
    yield case("sort rows", "f32 bf16", jnp.sort, (16384, 1024))
    yield case("sort rows", "f32", jnp.sort, (MILLION, 9))
    yield case("argsort rows", "f32", jnp.argsort, (64, 50257))
    yield case("sort columns", "f32", partial(jnp.sort, axis=0), (1000, 4099))


def _top_k() -> Iterator[list[Case]]:
    def case(k: int, dtypes: str, *shape: int) -> list[Case]:
        return _cases(
            "top_k", f"top {k}", dtypes, lambda x: lax.top_k(x, min(k, x.shape[-1])), shape
        )

    yield case(2, "f32", MILLION, 16)
    yield case(8, "f32 bf16", 4096, 8192)
    yield case(50, "f32", 64, 50257)
    yield case(100, "f32 f64", 4 * MILLION)
    yield case(2000, "f32", 32, 100_003)


def _gather() -> Iterator[list[Case]]:
    case = partial(_cases, "gather")

    def take(table: Array, at: Array) -> Array:
        return table[at]

    def along(x: Array, at: Array) -> Array:
        return jnp.take_along_axis(x, at, 1)

    yield case("rows", ALL, take, (100_000, 512), Operand((100_000,), "indices", 100_000))
    yield case("rows", "bf16", take, (MILLION, 33), Operand((MILLION,), "indices", MILLION))
    yield case("rows", "f32", take, SMALL, Operand((100,), "indices", 100))
    yield case("elements", "f32", take, (MILLION,), Operand((16 * MILLION,), "indices", MILLION))
    yield case("along rows", "f32", along, (4096, 4096), Operand((4096, 4096), "indices", 4096))
    yield case(
        "columns", "f32", lambda x, at: x[:, at], (4096, 4096), Operand((3001,), "indices", 4096)
    )


def _scatter() -> Iterator[list[Case]]:
    def add(x: Array, at: Array, updates: Array) -> Array:
        return x.at[at].add(updates)

    def maximum(x: Array, at: Array, updates: Array) -> Array:
        return x.at[at].max(updates)

    def case(f: Function, dtypes: str, indices: Operand, *row: int) -> list[Case]:
        target = Operand((indices.limit, *row), "signs")
        updates = Operand((*indices.shape, *row), "signs")
        name = f"{f.__name__} {indices.kind}"
        return _cases("scatter", name, dtypes, f, target, indices, updates)

    yield case(add, ALL, Operand((4 * MILLION,), "indices", MILLION))
    yield case(add, "f32 bf16", Operand((MILLION,), "indices", 256))
    yield case(add, "f32", Operand((4 * MILLION,), "sorted", 10_007))
    yield case(add, "f32", Operand((1000,), "indices", 100))
    yield case(add, "f32 bf16", Operand((32768,), "skewed", 50257), 768)
    yield case(add, "f32 f16", Operand((MILLION,), "indices", 10_007), 33)
    yield case(maximum, "f32 bf16", Operand((MILLION,), "indices", 10_007), 16)


def _dot() -> Iterator[list[Case]]:
    case = partial(_cases, "dot", "matmul")
    yield case(ALL, jnp.matmul, (4096, 4096), (4096, 4096))
    yield case("bf16", jnp.matmul, (2047, 1023), (1023, 3001))
    yield case("f32", jnp.matmul, SMALL, SMALL)
    yield case("f32 bf16", jnp.matmul, SQUARE, SQUARE[:1], streams=True)
    yield case("bf16", jnp.matmul, (16, 8192), SQUARE, streams=True)
    yield case("f32", jnp.matmul, (64, MILLION), (MILLION, 32), streams=True)
    yield case("f32 f64", jnp.matmul, (MILLION, 4, 4), (MILLION, 4, 4), streams=True)
    yield case("bf16", jnp.matmul, (1000, 100, 50), (1000, 50, 100))
    yield case("f32", jnp.matmul, (24, 20, 100_000), (24, 100_000, 20), streams=True)


def _convolution() -> Iterator[list[Case]]:
    case = partial(_cases, "convolution")

    def conv(x: Array, w: Array, stride: int = 1) -> Array:
        groups, layout = x.shape[-1] // w.shape[2], ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(
            x, w, (stride, stride), "SAME", dimension_numbers=layout, feature_group_count=groups
        )

    def each_gradient(x: Array, w: Array) -> Array:
        return jax.vmap(lambda x: jax.grad(lambda w: jnp.sin(conv(x[None], w) / 16).sum())(w))(x)

    yield case("layer", "f32 bf16", conv, (32, 56, 56, 128), (3, 3, 128, 128))
    yield case("layer", "f64", conv, (8, 29, 31, 33), (3, 3, 33, 47))
    yield case("stem", "bf16", partial(conv, stride=2), (32, 224, 224, 3), (7, 7, 3, 64))
    yield case("depthwise", "bf16", conv, (32, 56, 56, 192), (7, 7, 1, 192))
    yield case("depthwise", "f32", partial(conv, stride=2), (32, 56, 56, 144), (5, 5, 1, 144))
    yield case("kernel gradients", "f32", each_gradient, (256, 16, 16, 24), (3, 3, 24, 40))
    yield case("image", "f32", conv, (1, 4096, 4096, 1), (5, 5, 1, 1))
    yield case("signal", "f32", jnp.convolve, (4 * MILLION,), (129,))


def _fft() -> Iterator[list[Case]]:
    case = partial(_cases, "fft")
    yield case("rfft", "f32 f64", jnp.fft.rfft, (16384, 1024))
    yield case("rfft", "f32", jnp.fft.rfft, (1000,))
    yield case("fft", "f32", jnp.fft.fft, (1000, 1009))
    yield case("fft columns", "f32", partial(jnp.fft.fft, axis=0), (2048, 2048))
    yield case("rfftn", "f32", jnp.fft.rfftn, (256, 256, 256))


def _factorisation() -> Iterator[list[Case]]:
    def case(f: Function, dtypes: str, *shape: int) -> list[Case]:
        matrices = Operand((*shape, shape[-1]), "definite")
        return _cases("factorisation", f.__name__, dtypes, f, matrices)

    def qr(a: Array) -> Tree:
        return [jnp.abs(factor) for factor in jnp.linalg.qr(a)]

    yield case(jnp.linalg.cholesky, "f32 f64", 2048)
    yield case(jnp.linalg.cholesky, "f32", 100_000, 6)
    yield case(jnp.linalg.cholesky, "f32", 50_000, 20)
    yield case(jnp.linalg.cholesky, "f32", 1000, 50)
    yield case(jnp.linalg.inv, "f32", 1025)
    yield case(jnp.linalg.inv, "f32 f64", 100_000, 4)
    yield case(jnp.linalg.inv, "f32", 50_000, 12)
    yield case(jnp.linalg.inv, "f64", 2000, 32)
    yield case(jnp.linalg.inv, "f32", 1000, 33)
    yield case(qr, "f32", 512)
    yield case(qr, "f32", 200, 16)
    yield case(jnp.linalg.eigvalsh, "f32", 256)
    yield case(jnp.linalg.eigvalsh, "f32", 10_000, 3)
    yield case(jnp.linalg.svdvals, "f32", 1000, 16)


_FAMILIES = (
    _elementwise,
    _reduce,
    _transpose,
    _scan,
    _sort,
    _top_k,
    _gather,
    _scatter,
    _dot,
    _convolution,
    _fft,
    _factorisation,
)
CASES = [case for family in _FAMILIES for cases in family() for case in cases]
