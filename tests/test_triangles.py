"""Products and solves that skip the zeros of triangular matrices, against NumPy in float64."""

import itertools
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pinion
from backend import ON_HOST
from numeric import assert_close, assert_like_xla, normal, run

SIZE = 530  # The host cuts this into panels, of which the last is narrower.

MASKS = {
    "full": lambda xp, x: x,
    "lower": lambda xp, x: xp.tril(x),
    "upper": lambda xp, x: xp.triu(x, 1),
    "flipped": lambda xp, x: xp.tril(x, -1).mT,
    "wider": lambda xp, x: xp.tril(x, 1),
}


def masked_product(xp, masks):
    lhs, rhs, result = (MASKS[name] for name in masks)
    options = {"precision": "highest"} if xp is jnp else {}
    return lambda a, b: result(xp, xp.matmul(lhs(xp, a), rhs(xp, b), **options))


def flops(function, count):
    matrices = [jax.ShapeDtypeStruct((4096, 4096), np.float32)] * count
    return sum(step["flops"] for step in pinion.explain(function, *matrices).steps) / 4096**3


@pytest.mark.parametrize(
    "masks, most_flops",
    [
        (("lower", "full", "full"), 1.2),
        (("full", "upper", "full"), 1.2),
        (("full", "full", "lower"), 1.2),
        (("flipped", "lower", "lower"), 0.5),
        (("full", "lower", "upper"), 0.9),
        (("wider", "full", "wider"), 2.1),
    ],
)
@pytest.mark.once
def test_products(masks, most_flops):
    """An infinity times a zero is NaN, whether or not the zero is skipped."""
    a, b = normal((2, SIZE, SIZE), np.float32, 1), normal((2, SIZE, SIZE), np.float32, 2)
    a[1, 200, 100] = a[1, 7, 520] = b[1, 300, 40] = b[1, 20, 400] = b[1, 525, 520] = np.inf
    with np.errstate(invalid="ignore"):
        expected = masked_product(np, masks)(a.astype(np.float64), b.astype(np.float64))
    assert_close(run(masked_product(jnp, masks), a, b), expected, ulps=20)
    assert flops(masked_product(jnp, masks), 2) < most_flops


def well_conditioned(size, dtype):
    return normal((size, size), dtype) / size**0.5 / 2 + 2 * np.eye(size, dtype=dtype)


def solver(left, lower, transpose, unit=False):
    """A solve, and NumPy's answer. The other triangle must not matter."""

    def solve(a, b):
        options = {"left_side": left, "lower": lower, "transpose_a": transpose}
        junk = jnp.triu(jnp.full_like(a, np.nan), 0 if unit else 1)
        a = jnp.where(jnp.isnan(junk if lower else junk.mT), np.nan, a)
        return jax.lax.linalg.triangular_solve(a, b, unit_diagonal=unit, **options)

    def expected(a, b):
        a = (np.tril(a) if lower else np.triu(a)).astype(np.float64)
        inverse = np.linalg.inv(np.where(np.eye(a.shape[-1]) * unit, 1, a))
        inverse = inverse.mT if transpose else inverse
        return inverse @ b if left else b @ inverse

    return solve, expected


ORIENTATIONS = list(itertools.product([False, True], repeat=3))


@pytest.mark.parametrize("left, lower, transpose", ORIENTATIONS)
def test_solves_in_blocks(left, lower, transpose):
    for batch, size, systems, dtype in [((), 531, 1, np.float32), ((2,), 150, 11, np.float64)]:
        a = np.broadcast_to(well_conditioned(size, dtype), (*batch, size, size))
        a = a * (1 + normal((*batch, 1, 1), dtype) / 4)
        b = normal((*batch, size, systems) if left else (*batch, systems, size), dtype)
        solve, expected = solver(left, lower, transpose, unit=bool(batch) and left == lower)
        assert_close(run(solve, a, b), expected(a, b), ulps=20)


def test_a_solve_with_more_systems_than_waves():
    solve, expected = solver(True, True, False)
    a, b = well_conditioned(35, np.float32), normal((35, 2203), np.float32)
    assert_close(run(solve, a, b), expected(a, b), ulps=20)


@pytest.mark.parametrize("left, lower, transpose", ORIENTATIONS[::2] + ORIENTATIONS[5:6])
def test_solves_with_triangular_sides(left, lower, transpose):
    a, b = well_conditioned(140, np.float64), normal((140, 140), np.float64, 1)
    solve, expected = solver(left, lower, transpose)
    mask = "tril" if lower != transpose else "triu"
    actual = run(lambda a, b: solve(a, getattr(jnp, mask)(b)), a, b)
    assert_close(actual, expected(a, getattr(np, mask)(b)), ulps=20)


@pytest.mark.skipif(ON_HOST, reason="OpenBLAS spoils more")
def test_a_zero_pivot_spoils_only_later_unknowns():
    a, b = well_conditioned(300, np.float32), normal((300, 2), np.float32)
    a[270, 270] = 0
    x = run(solver(True, True, False)[0], a, b)
    assert np.isfinite(x[:270]).all()
    assert not np.isfinite(x[270:]).any()


def test_solves_with_one_matrix_are_joined():
    def solve_all(a, u, v):
        solve = partial(jax.scipy.linalg.solve_triangular, a)
        x = solve(u)
        return x, solve(2 * v[:, 0]), solve(x * v[:, 1]), solve(v), solve(v + 1)

    arguments = well_conditioned(70, np.float32), normal((70,), np.float32), normal((70, 3), "f")
    assert_like_xla(solve_all, *arguments, ulps=20)
    steps = pinion.explain(solve_all, *arguments).steps
    assert sum(step["operations"] == "triangular_solve" for step in steps) == 3


@pytest.mark.once
def test_the_gradient_of_a_cholesky_factorisation():
    def loss(a):
        return jnp.sum(jnp.sin(jnp.linalg.cholesky(a)))

    root = well_conditioned(SIZE, np.float32)
    assert_like_xla(jax.grad(loss), root @ root.T, ulps=50)
    assert flops(jax.grad(loss), 1) < 2.4  # Of 4.3 with the zeros.


def test_the_trace_of_a_product_is_summed_in_tiles():
    def reduce(a, b):
        return jnp.sum(a * b.mT, (1, 2)), jnp.max(a - b.mT, initial=1)

    assert_like_xla(reduce, normal((1, 512, 520), np.float32), normal((1, 520, 512), np.float32))
    large = jax.ShapeDtypeStruct((1, 4096, 4096), np.float32)
    plain = pinion.explain(lambda a, b: jnp.sum(a * b), large, large).seconds
    assert pinion.explain(lambda a, b: jnp.sum(a * b.mT), large, large).seconds < 2 * plain
