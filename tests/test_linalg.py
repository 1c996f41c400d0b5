"""Factorisations and solves: against XLA:CPU where the result is unique, else by its definition.

Sizes up to 8 are unrolled, and on a GPU real ones up to 32 are solved in a wave. Others call a
library, one way for a batch and one without.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.sparse
from jax.experimental.sparse.linalg import spsolve
from jax.lax import linalg

import pinion
from numeric import FLOATS, assert_close, assert_like_xla, normal, run

F32, F64, C64, C128 = FLOATS
SQUARE = [
    ((3, 2, 4, 4), C64),
    ((1, 1), F32),
    ((11, 11), F64),
    ((3, 9, 9), F32),
    ((2, 10, 10), C128),
    ((2, 33, 33), F32),
    ((33, 33), F64),
]
OBLONG = [((3, 5, 3), F32), ((3, 5), C128), ((2, 9, 12), F64), ((40, 35), C64)]
square = pytest.mark.parametrize("shape, dtype", SQUARE)
any_shape = pytest.mark.parametrize("shape, dtype", SQUARE[1:4] + OBLONG)


def adjoint(a):
    return a.conj().swapaxes(-1, -2)


def definite(shape, dtype):
    a = normal(shape, dtype)
    return a @ adjoint(a) + np.eye(shape[-1], dtype=dtype)


def assert_orthonormal(q):
    gram = adjoint(q) @ q
    assert_close(gram, np.broadcast_to(np.eye(gram.shape[-1]), gram.shape))


@square
def test_cholesky_reads_only_the_lower_triangle(shape, dtype):
    a = definite(shape, dtype)
    spoiled = np.where(np.tri(shape[-1], dtype=bool), a, np.nan)
    factor = run(lambda a: linalg.cholesky(a, symmetrize_input=False), spoiled)
    assert_close(factor, np.linalg.cholesky(a))


@pytest.mark.parametrize("size", [3, 9])
def test_cholesky_is_nan_only_where_it_fails(size):
    a = definite((4, size, size), F32)
    a[1, -1, -1], a[2] = -1, 0
    assert_like_xla(linalg.cholesky, a)


@pytest.mark.parametrize("size, dtype", [(9, F32), (32, F64)])
def test_a_nan_fails_all_of_a_cholesky_factor(size, dtype):
    a = definite((3, size, size), dtype)
    a[0, -1, -1] = a[2, 4, 2] = np.nan
    failed = np.array([True, False, True])[:, None, None] & np.tri(size, dtype=bool)
    np.testing.assert_array_equal(np.isnan(run(linalg.cholesky, a)), failed)


@pytest.mark.parametrize(
    "batch, size, columns, dtype",
    [
        ((2,), 3, 2, C64),
        ((), 9, 1, C128),
        ((), 10, 3, F32),
        ((3,), 9, 1, F64),
        ((2,), 9, 4, C64),
        ((3,), 16, 21, F32),
        ((2,), 19, 9, F64),
        ((), 32, 8, F32),
    ],
)
def test_triangular_solve(batch, size, columns, dtype):
    a = normal((*batch, size, size), dtype) / 4 + 2 * np.eye(size, dtype=dtype)

    def every_way(a, b):
        return [
            linalg.triangular_solve(
                a,
                b if left else b.mT,
                left_side=left,
                lower=lower,
                transpose_a=transpose,
                conjugate_a=lower,
                unit_diagonal=left ^ lower ^ transpose,
            )
            for left, lower, transpose in itertools.product([False, True], repeat=3)
        ]

    assert_like_xla(every_way, a, normal((*batch, size, columns), dtype, 1))


@pytest.mark.parametrize(
    "shape, dtype", [*SQUARE, *OBLONG, ((8, 8), F32), ((2, 0, 3), F32), ((3, 0), F32)]
)
def test_lu(shape, dtype):
    """Libraries differ in how they rank complex pivots, but none takes a much smaller one."""
    a, rank = normal(shape, dtype), min(shape[-2:])
    packed, pivots, order = run(linalg.lu, a)
    lower = np.tril(packed[..., :rank], -1) + np.eye(shape[-2], rank, dtype=dtype)
    assert_close(
        lower @ np.triu(packed[..., :rank, :]), np.take_along_axis(a, order[..., None], -2)
    )
    assert (abs(lower) <= (2**0.5 if np.iscomplexobj(a) else 1)).all()
    expected = run(lambda p: linalg.lu_pivots_to_permutation(p, shape[-2]), pivots, platform="cpu")
    np.testing.assert_array_equal(order, expected)


@pytest.mark.parametrize("size", [3, 9])
def test_lu_of_a_singular_matrix_is_finite(size):
    a = normal((size, size), F32)
    a[:, 1] = 0
    assert_like_xla(linalg.lu, a)


@pytest.mark.parametrize("shape", [(11, 16, 16), (5, 17, 17), (32, 32), (3, 30, 9), (9, 2, 20)])
def test_lu_takes_the_first_of_the_largest_pivots(shape):
    """A first column of ones and minus ones is all ties."""
    a = normal(shape, F64)
    a[..., 0] = np.sign(a[..., 0])
    assert_like_xla(linalg.lu, a, ulps=1000)


@pytest.mark.parametrize("size, dtype", [(16, F32), (17, F64), (32, F32)])
def test_a_failure_stays_in_its_own_small_matrix(size, dtype):
    a, b = definite((11, size, size), dtype), normal((11, size, 7), dtype, 1)
    a[1, 2, 2], a[4], a[8, 3, 0] = np.nan, 0, np.inf
    sound = np.isin(np.arange(len(a)), (1, 4, 8), invert=True)

    def solutions(a, b):
        factor = jnp.linalg.cholesky(a)
        return factor, jax.scipy.linalg.cho_solve((factor, True), b), jnp.linalg.solve(a, b)

    factor, *found = run(solutions, a, b)
    assert np.isnan(factor[~sound, -1, -1]).all()
    for x in found:
        assert_close(x[sound], np.linalg.solve(a[sound].astype(F64), b[sound]), ulps=1000)


def test_a_loop_of_small_solves_calls_no_library():
    def trips(a):
        def trip(x, _):
            return jnp.linalg.solve(jnp.linalg.cholesky(a), x), None

        return jax.lax.scan(trip, a, length=10)[0]

    report = pinion.explain(trips, jax.ShapeDtypeStruct((100, 12, 12), F32), device="h100")
    assert {step["kind"] for step in report.steps}.isdisjoint({"library"})


@pytest.mark.parametrize("swaps, size", [(5, 7), (32, 32), (53, 60)])
def test_pivots_to_permutation(swaps, size):
    pivots = np.random.default_rng(0).integers(0, size, (3, swaps), dtype=np.int32)
    assert_like_xla(lambda p: linalg.lu_pivots_to_permutation(p, size), pivots)


@pytest.mark.parametrize("size", [4, 12])
def test_gradients_of_solves_and_determinants(size):
    def loss(a, b):
        factor = jnp.linalg.cholesky(a)
        return jnp.linalg.solve(a, b).sum() + jnp.linalg.slogdet(a)[1] + factor.sum()

    assert_like_xla(jax.grad(loss, (0, 1)), definite((size, size), F64), normal((size,), F64))


@any_shape
def test_qr(shape, dtype):
    a = normal(shape, dtype)

    def both(a):
        return linalg.qr(a), linalg.qr(a, full_matrices=False, pivoting=True)

    (q, r), (thin_q, thin_r, order) = run(both, a)
    assert_orthonormal(q)
    assert_orthonormal(thin_q)
    assert_close(q @ np.triu(r), a)
    assert_close(thin_q @ np.triu(thin_r), np.take_along_axis(a, order[..., None, :], -1))
    assert (np.diff(abs(np.diagonal(thin_r, 0, -2, -1))) <= 1e-5).all()


@pytest.mark.parametrize("reflectors, dtype", [(0, F32), (2, C64), (3, F64)])
def test_householder_reflectors(reflectors, dtype):
    def products(a, taus, c):
        return linalg.householder_product(a, taus), [
            linalg.ormqr(a, taus, c if left else c.mT, left=left, transpose=transpose)
            for left, transpose in itertools.product([False, True], repeat=2)
        ]

    shapes = (2, 5, 3), (2, reflectors), (2, 5, 4)
    assert_like_xla(products, *(normal(shape, dtype) for shape in shapes))


@square
@pytest.mark.parametrize("lower", [False, True])
def test_eigh(shape, dtype, lower):
    a = definite(shape, dtype)
    inside = np.tri(shape[-1], dtype=bool)
    spoiled = np.where(inside if lower else inside.T, a, np.nan)
    vectors, values = run(lambda a: linalg.eigh(a, lower=lower, symmetrize_input=False), spoiled)
    assert_close(values, np.linalg.eigvalsh(a))
    assert_close((vectors * values[..., None, :]) @ adjoint(vectors), a)


@pytest.mark.parametrize("size, dtype", [(2, F32), (3, F32), (4, F32), (3, F64), (4, F64)])
def test_eigh_of_many_tiny_matrices(size, dtype):
    """With repeated and graded eigenvalues, extreme scales, and matrices that are already done."""
    q = np.linalg.qr(normal((600, size, size), F64))[0]
    spectra = normal((600, size), F64)
    spectra[:200] = spectra[:200].round()
    spectra[200:400] *= 10.0 ** (2 * spectra[400:]).round()
    a = (q * spectra[:, None]) @ q.mT
    a[-3:] = np.zeros((size, size)), np.eye(size), np.diag(-np.arange(size))
    scales = np.resize([1, 1e-20, 1e20], 600)[:, None] / np.maximum(abs(spectra).max(1)[:, None], 1)
    values, vectors = run(jnp.linalg.eigh, (a * scales[..., None]).astype(dtype))
    a, values = a / np.maximum(abs(spectra).max(1), 1)[:, None, None], values.astype(F64)
    values = values / np.resize([1, 1e-20, 1e20], 600)[:, None]
    assert_close(values, np.linalg.eigvalsh(a), ulps=10, dtype=dtype)
    assert_close((vectors * values[:, None]) @ vectors.mT, a, ulps=20, dtype=dtype)
    assert_orthonormal(vectors)


@pytest.mark.parametrize("shape, dtype", [*SQUARE[:2], *OBLONG, ((1030, 2), C64), ((3, 0), F32)])
def test_svd(shape, dtype):
    a = normal(shape, dtype)

    def every_way(a):
        return linalg.svd(a), linalg.svd(a, full_matrices=False), linalg.svd(a, compute_uv=False)

    full, thin, values = run(every_way, a)
    assert_close(values, np.linalg.svd(a, compute_uv=False))
    for u, s, vh in full, thin:
        assert_orthonormal(u)
        assert_orthonormal(adjoint(vh))
        rank = s.shape[-1]
        assert_close((u[..., :rank] * s[..., None, :]) @ vh[..., :rank, :], a)


@pytest.mark.parametrize("dtype", [F32, F64])
@pytest.mark.parametrize("shape", [(2, 2), (3, 3), (4, 4), (4, 2), (1, 3)])
def test_svd_of_many_tiny_matrices(shape, dtype):
    """With repeated, graded and zero values, extreme scales, and matrices that are already done."""
    count, rank = 600, min(shape)
    left, right = (np.linalg.qr(normal((count, n, rank), F64, i))[0] for i, n in enumerate(shape))
    spectra = normal((count, rank), F64, 2)
    spectra[:200] = spectra[:200].round()
    spectra[200:400] *= 10.0 ** (4 * spectra[400:]).round()
    a = (left * spectra[:, None]) @ right.mT
    a[-4:] = np.zeros(shape), np.eye(*shape), -np.eye(*shape)[::-1], np.ones(shape)
    a /= np.maximum(abs(a).max((1, 2), keepdims=True), 1e-30)
    scales = np.resize([1, 1e-30, 1e30], count)[:, None]
    given = (a * scales[..., None]).astype(dtype)
    u, values, vh = run(jnp.linalg.svd, np.concatenate([given, np.full_like(given[:1], np.inf)]))
    assert np.isnan(values[-1]).all()
    u, values, vh = u[:-1], values[:-1] / scales, vh[:-1]
    assert_close(values, np.linalg.svd(a, compute_uv=False), ulps=10, dtype=dtype)
    assert_close((u[..., :rank] * values[:, None]) @ vh[:, :rank], a, ulps=100, dtype=dtype)
    assert_orthonormal(u)
    assert_orthonormal(vh)


@square
def test_eig(shape, dtype):
    a = normal(shape, dtype)

    def both(a):
        return linalg.eig(a), linalg.eig(a, compute_left_eigenvectors=False)

    (values, left, right), (other_values, other_right) = run(both, a)
    assert_close(adjoint(left) @ a, values[..., None] * adjoint(left))
    for w, v in (values, right), (other_values, other_right):
        assert_close(a @ v, v * w[..., None, :])
        assert_close(np.linalg.norm(v, axis=-2), np.ones(w.shape))


@square
def test_schur_hessenberg_and_tridiagonal(shape, dtype):
    a = normal(shape, dtype)
    form, vectors = run(linalg.schur, a)
    assert_orthonormal(vectors)
    assert_close(vectors @ np.triu(form, -1) @ adjoint(vectors), a)

    def reductions(a):
        return linalg.hessenberg(a), linalg.tridiagonal(a, lower=dtype != F64)

    assert_like_xla(reductions, a + adjoint(a), ulps=2000)


@pytest.mark.parametrize("function", [linalg.eigh, linalg.svd, linalg.eig, linalg.schur])
def test_iterations_give_nan_only_for_what_is_not_finite(function):
    a = definite((3, 4, 4), F32)
    a[0, 1, 0], a[2, 3, 3] = np.inf, np.nan
    for result in run(function, a):
        assert np.isnan(result[::2]).all() and np.isfinite(result[1]).all()


@pytest.mark.parametrize(
    "shape, dtype",
    [((1, 2), F32), ((2, 2, 1), C64), ((7, 3), F64), ((2, 5, 2), C64), ((20, 6, 2), F32)],
)
def test_tridiagonal_solve_pivots(shape, dtype):
    below, diagonal, above = (normal(shape[:-1], dtype, seed) for seed in range(3))
    diagonal[..., 0] *= shape[-2] == 1
    below[..., 0] = above[..., -1] = np.nan
    assert_like_xla(
        linalg.tridiagonal_solve, below, diagonal, above, normal(shape, dtype), ulps=2000
    )


def test_perturbed_tridiagonal_solve_finds_a_null_vector():
    ones, diagonal = np.ones(3, F32), np.array([-1, -2, -1], F32)
    b = np.array([[1], [2], [3]], F32)
    x = run(
        lambda *xs: linalg.tridiagonal_solve(*xs, perturb_singular=True), ones, diagonal, ones, b
    )
    assert_close(x[:, 0] / x[0], ones)


def test_cholesky_update():
    a, vector = definite((6, 6), F32), normal((6,), F32)
    updated = run(linalg.cholesky_update, np.linalg.cholesky(a).T, vector)
    assert_close(updated, np.linalg.cholesky(a + np.outer(vector, vector)).T)


@pytest.mark.parametrize("dtype", [F32, C128])
def test_spsolve(dtype):
    dense = np.triu(np.tril(normal((12, 12), dtype), 3), -2)
    a, b = scipy.sparse.csr_array(dense), normal((12,), dtype)
    assert_close(dense @ run(spsolve, a.data, a.indices, a.indptr, b), b, ulps=2000)
    with pytest.raises(jax.errors.JaxRuntimeError, match="out of range"):
        run(spsolve, a.data, a.indices + 1, a.indptr, b)


@pytest.mark.parametrize(
    "target, operands",
    [
        ("pinion.eigh", [(3, 4)]),
        ("pinion.lu", [(3,)]),
        ("pinion.svd", [(3, 3)]),
        ("pinion.ormqr", [(4, 2), (3,), (4, 4)]),
        ("pinion.tridiagonal_solve", [(3,), (4,), (4,), (4, 1)]),
    ],
)
def test_a_malformed_custom_call_is_an_error(target, operands):
    call = jax.ffi.ffi_call(target, jax.ShapeDtypeStruct((4, 1), F32))
    with pytest.raises(jax.errors.JaxRuntimeError, match="do not suit this solver"):
        run(call, *(np.ones(shape, F32) for shape in operands))


def test_a_solver_names_the_dtype_that_it_lacks():
    call = jax.ffi.ffi_call("pinion.lu", jax.ShapeDtypeStruct((4, 1), F32))
    with pytest.raises(jax.errors.JaxRuntimeError, match="Unsupported dtype f16"):
        run(call, np.ones((5, 6), np.float16))
