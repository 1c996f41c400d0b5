"""Lowering rules for the linear algebra that JAX has no portable form of, or only a slow one.

Most primitives become a custom call of the same meaning, which the compiler expands or gives to a
library (src/passes/linalg/solver_calls.c).
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.interpreters import mlir
from jax.lax import linalg

from pinion import compat
from pinion.compat import lowering

# A library takes tridiagonal systems one right-hand side after another, and a loop takes them all
# at once but a row after another. The loop wins from so many of them on, unless they are long.
_MANY_SYSTEMS, _ROWS_PER_CALL = 16, 256


def register() -> None:
    """Adds the rules. JAX must know the platform by then."""
    rules = {
        linalg.cholesky_update_p: mlir.lower_fun(_cholesky_update, multiple_results=False),
        linalg.eig_p: _call("eig", "compute_left_eigenvectors", "compute_right_eigenvectors"),
        linalg.eigh_p: _call("eigh", "lower"),
        linalg.hessenberg_p: _call("hessenberg"),
        linalg.lu_p: _call("lu"),
        linalg.lu_pivots_to_permutation_p: _call("lu_pivots_to_permutation"),
        linalg.ormqr_p: _call("ormqr", "left", "transpose"),
        linalg.schur_p: _call("schur"),
        linalg.svd_p: _call("svd", "full_matrices"),
        linalg.tridiagonal_p: _call("tridiagonal", "lower"),
        linalg.tridiagonal_solve_p: _lower_tridiagonal_solve,
    }
    for primitive, rule in rules.items():
        mlir.register_lowering(primitive, rule, platform=compat.PLATFORM)
    for name in ("geqp3", "spsolve"):
        lowering.register_by_name(name, _call(name))


def _call(name: str, *flags: str) -> compat.Function:
    """A rule that passes on the boolean parameters `flags`. Choices of algorithm are ignored."""

    def rule(ctx: Any, *operands: Any, **params: Any) -> Any:
        if params.get("sort_eig_vals"):
            raise NotImplementedError("Pinion's schur does not sort eigenvalues")
        subset = params.get("subset_by_index")
        if subset is not None and tuple(subset) != (0, min(ctx.avals_in[0].shape[-2:])):
            raise NotImplementedError(f"Pinion's {name} does not support subset_by_index")
        settings = {flag: bool(params[flag]) for flag in flags}
        return jax.ffi.ffi_lowering(f"pinion.{name}")(ctx, *operands, **settings)

    return rule


def _cholesky_update(upper: Array, vector: Array) -> Array:
    """Rotates the vector into each row of the factor in turn."""

    def rotate(vector: Array, numbered_row: tuple[Array, Array]) -> tuple[Array, Array]:
        k, row = numbered_row
        radius = jnp.hypot(row[k], vector[k])
        cos = jnp.where(vector[k] == 0, 1, row[k] / radius)
        sin = jnp.where(vector[k] == 0, 0, vector[k] / radius)
        return cos * vector - sin * row, cos * row + sin * vector

    return lax.scan(rotate, vector, (jnp.arange(len(vector)), upper))[1] if vector.size else upper


def _lower_tridiagonal_solve(ctx: Any, *operands: Any, perturb_singular: bool = False) -> Any:
    *batch, size, columns = ctx.avals_out[0].shape
    few = math.prod(batch) * columns < max(_MANY_SYSTEMS, size // _ROWS_PER_CALL)
    if size >= 3 and few and not perturb_singular:
        return _call("tridiagonal_solve")(ctx, *operands)
    rule = mlir.lower_fun(_tridiagonal_solve, multiple_results=False)
    return rule(ctx, *operands, perturb_singular=perturb_singular)


def _tridiagonal_solve(
    below: Array, diagonal: Array, above: Array, b: Array, *, perturb_singular: bool
) -> Array:
    """Gaussian elimination with partial pivoting.

    An equation is its three coefficients from the pivot's column on, and its right-hand side.
    """
    if not b.size:
        return b
    below, diagonal, above = (jnp.moveaxis(x, -1, 0)[..., None] for x in (below, diagonal, above))
    above, b = above.at[-1].set(0), jnp.moveaxis(b, -2, 0)
    zero = jnp.zeros_like(diagonal[0])

    def eliminate(held: Any, new: Any) -> Any:
        held = (*held[:2], zero, held[2])
        swap = abs(new[0]) > abs(held[0])
        top = [jnp.where(swap, x, y) for x, y in zip(new, held, strict=True)]
        other = [jnp.where(swap, y, x) for x, y in zip(new, held, strict=True)]
        factor = jnp.where(other[0] == 0, 0, other[0] / top[0])
        return [x - factor * y for x, y in zip(other[1:], top[1:], strict=True)], top

    # An equation of zeros at the end pushes out the last one.
    rest = [jnp.concatenate([x[1:], jnp.zeros_like(x[:1])]) for x in (below, diagonal, above, b)]
    _, (pivots, *others) = lax.scan(eliminate, [diagonal[0], above[0], b[0]], rest)
    if perturb_singular:
        scale = jnp.maximum(abs(pivots), abs(others[0])).max(0, keepdims=True)
        epsilon = jnp.finfo(scale.dtype).eps
        least = epsilon * jnp.where(scale > 0, scale, 1)
        pivots = jnp.where(abs(pivots) < epsilon * least, least.astype(pivots.dtype), pivots)

    def substitute(known: Any, equation: Any) -> Any:
        pivot, first, second, right = equation
        x = (right - first * known[0] - second * known[1]) / pivot
        return (x, known[0]), x

    beyond = jnp.zeros_like(b[0])
    _, x = lax.scan(substitute, (beyond, beyond), (pivots, *others), reverse=True)
    return jnp.moveaxis(x, 0, -2)
