"""Every elementwise op on every element type, against NumPy and Python's integers."""

import math
import operator
from fractions import Fraction

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from numpy.testing import assert_allclose, assert_array_equal

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (2, 4, 8, 16, 32, 64)]
SMALL_FLOATS = [
    "float4_e2m1fn",
    "float8_e3m4",
    "float8_e4m3",
    "float8_e4m3fn",
    "float8_e4m3fnuz",
    "float8_e4m3b11fnuz",
    "float8_e5m2",
    "float8_e5m2fnuz",
    "float8_e8m0fnu",
]
FLOATS = ["float16", "bfloat16", "float32", "float64"]
COMPLEXES = ["complex64", "complex128"]
COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


@pytest.fixture(autouse=True)
def wide_types_and_quiet_numpy():
    with jax.enable_x64(True), np.errstate(all="ignore"):
        yield


def apply_all(ops, *arrays):
    """Runs the `lax` functions named in `ops`, as one program."""
    results = jax.jit(lambda *xs: {name: getattr(lax, name)(*xs) for name in ops})(*arrays)
    return [(name, np.asarray(results[name]), ops[name]) for name in ops]


def pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def integers(dtype):
    info = jnp.iinfo(dtype)
    edges = [info.min, info.min + 1, info.max - 1, info.max, info.max // 3, info.min // 5]
    small = [-7, -2, -1, 0, 1, 2, 3, 5, 10, info.bits - 1, info.bits, info.bits + 1, 64]
    values = sorted({v for v in edges + small if info.min <= v <= info.max})
    return np.array(values, np.int64 if info.min else np.uint64).astype(dtype)


def floats(dtype):
    info = jnp.finfo(dtype)
    ends = [float(v) for v in (info.smallest_subnormal, info.tiny, info.max, info.eps)]
    sizes = [0, 0.3, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 7.7, 20, 130, 1e5, np.inf, *ends]
    return np.array([*sizes, *(-float(v) for v in sizes), np.nan]).astype(dtype)


def exact(array):
    return [int(v) for v in array]


def wrapped(values, dtype):
    info = jnp.iinfo(dtype)
    return [(int(v) - info.min) % 2**info.bits + info.min for v in values]


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else -1


def assert_same_floats(got, want, message):
    got, want = got.astype(np.float64), want.astype(np.float64)
    assert_array_equal(got, want, err_msg=message)
    assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[got == 0]), err_msg=message)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_ops(dtype):
    bits, signed = jnp.iinfo(dtype).bits, dtype.startswith("int")
    size = 2**bits
    unary = {
        "neg": operator.neg,
        "sign": lambda a: (a > 0) - (a < 0),
        "bitwise_not": operator.invert,
        "population_count": lambda a: (a % size).bit_count(),
        "clz": lambda a: bits - (a % size).bit_length(),
        **({"abs": abs} if signed and bits >= 8 else {}),
    }
    binary = {
        "add": operator.add,
        "sub": operator.sub,
        "mul": operator.mul,
        "div": quotient,
        "rem": lambda a, b: a - quotient(a, b) * b,
        "max": max,
        "min": min,
        "bitwise_and": operator.and_,
        "bitwise_or": operator.or_,
        "bitwise_xor": operator.xor,
        "shift_left": lambda a, b: a << min(b % size, bits),
        "shift_right_logical": lambda a, b: a % size >> b % size,
        "shift_right_arithmetic": lambda a, b: (a + size // 2) % size - size // 2 >> b % size,
        **COMPARISONS,
    }
    a, b = pairs(integers(dtype))
    for name, got, oracle in apply_all(unary, a):
        assert exact(got) == wrapped(map(oracle, exact(a)), dtype), name
    for name, got, oracle in apply_all(binary, a, b):
        assert exact(got) == wrapped(map(oracle, exact(a), exact(b)), dtype), name


def test_boolean_ops():
    a, b = pairs(np.array([False, True]))
    ops = {"bitwise_and": np.minimum, "bitwise_or": np.maximum, "bitwise_xor": np.not_equal}
    ops |= {"min": np.minimum, "max": np.maximum, **COMPARISONS}
    for name, got, oracle in apply_all(ops, a, b):
        assert_array_equal(got, oracle(a, b), err_msg=name, strict=True)
    assert_array_equal(jax.jit(lax.bitwise_not)(a), ~a)


def maximum(a, b):
    """Unlike NumPy's, it puts +0 above -0."""
    return np.where((a == 0) & (b == 0), a + b, np.maximum(a, b))


CORRECTLY_ROUNDED = [
    {
        "neg": np.negative,
        "abs": np.abs,
        "sign": lambda x: np.copysign(np.sign(x), x),
        "floor": np.floor,
        "ceil": np.ceil,
        "round": lambda x: np.where(abs(x - np.trunc(x)) == 0.5, x + np.sign(x) / 2, np.rint(x)),
        "sqrt": np.sqrt,
        "is_finite": np.isfinite,
    },
    {
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "div": np.divide,
        "rem": np.fmod,
        "max": maximum,
        "min": lambda a, b: -maximum(-a, -b),
        **COMPARISONS,
    },
]
APPROXIMATE = [
    {
        "rsqrt": lambda x: 1 / np.sqrt(x),
        "erf": np.vectorize(math.erf),
        **{n: getattr(np, n) for n in ("cbrt", "exp", "expm1", "log", "log1p")},
        **{n: getattr(np, n) for n in ("tanh", "sin", "cos", "tan")},
    },
    {"pow": np.vectorize(lambda a, b: np.float64(a) ** np.float64(b)), "atan2": np.arctan2},
]


def float_results(tables, dtype):
    """Yields each op's name, its result, and NumPy's, which is not yet rounded to the type."""
    wide = np.float64 if dtype == "float64" else np.float32
    for ops, arrays in zip(tables, ([floats(dtype)], pairs(floats(dtype))), strict=True):
        if dtype in SMALL_FLOATS:  # JAX cannot lower their erf.
            ops = {name: ops[name] for name in ops if name != "erf"}
        for name, got, oracle in apply_all(ops, *arrays):
            want = oracle(*(x.astype(np.float64) for x in arrays)).astype(wide)
            # A format with no NaN still shows its sign, which is not specified.
            kept = ~np.isnan(want) if dtype == "float4_e2m1fn" else slice(None)
            yield name, got[kept], want[kept]


@pytest.mark.parametrize("dtype", SMALL_FLOATS + FLOATS)
def test_correctly_rounded_float_ops(dtype):
    for name, got, want in float_results(CORRECTLY_ROUNDED, dtype):
        assert_same_floats(got, want.astype(got.dtype), name)


@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", *FLOATS])
def test_math_functions(dtype):
    info = jnp.finfo(dtype)
    steps = 4 if info.bits >= 32 else 1
    for name, got, want in float_results(APPROXIMATE, dtype):
        assert_allclose(
            got.astype(np.float64),
            want.astype(dtype).astype(np.float64),
            rtol=steps * float(info.eps),
            atol=steps * float(info.smallest_subnormal),
            err_msg=name,
        )


def nearest(value, dtype):
    """Rounds a fraction once, to the precision of `dtype`."""
    info = jnp.finfo(dtype)
    exponent = max(math.frexp(value)[1] - 1, int(info.minexp))
    step = Fraction(2) ** (exponent - int(info.nmant))
    return float(round(value / step) * step)


@pytest.mark.skipif(not hasattr(lax, "fma"), reason="this JAX has no fma")
@pytest.mark.parametrize("dtype", ["float8_e5m2", "float16", "bfloat16", "float32"])
def test_fma_rounds_once(dtype):
    """Many of these products are ties, which an addend however small must tip."""
    rng, info = np.random.default_rng(0), jnp.finfo(dtype)
    a = (1 + rng.integers(0, 2**info.nmant, 1000) * float(info.eps)).astype(dtype)
    b = rng.choice([1.5, -3, 20, 768], 1000).astype(dtype)
    c = (rng.choice([-1, 0, 1], 1000) * np.exp2(rng.uniform(info.minexp - 2, 3, 1000))).astype(
        dtype
    )
    x, y, z = ([Fraction(float(v)) for v in array] for array in (a, b, c))
    want = [nearest(p * q + r, dtype) for p, q, r in zip(x, y, z, strict=True)]
    assert np.asarray(jax.jit(lax.fma)(a, b, c)).astype(np.float64).tolist() == want


def test_bfloat16_quotients_that_are_ties_round_to_even():
    """Only subnormal quotients can be, and an approximate reciprocal would tip them."""
    a, b = np.meshgrid(np.arange(0x500), np.arange(0x3F80, 0x4180))
    a, b = (codes.astype(np.uint16).view("bfloat16") for codes in (a, b))
    assert_same_floats(np.asarray(jax.jit(lax.div)(a, b)), a / b, "div")


@pytest.mark.parametrize("dtype", COMPLEXES)
def test_complex_ops(dtype):
    parts = np.random.default_rng(0).uniform(-3, 3, (2, 2, 200))
    a, b = (parts[0] + 1j * parts[1]).astype(dtype)
    unary = {
        "neg": np.negative,
        "sign": lambda z: z / abs(z),
        "rsqrt": lambda z: z**-0.5,
        "logistic": lambda z: 1 / (1 + np.exp(-z)),
        **{n: getattr(np, n) for n in ("abs", "real", "imag", "sqrt", "exp", "expm1", "log")},
        **{n: getattr(np, n) for n in ("log1p", "sin", "cos", "tan", "tanh")},
    }
    binary = {
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "div": np.divide,
        "pow": np.power,
        "atan2": lambda y, x: -1j * np.log((x + 1j * y) / np.sqrt(x * x + y * y)),
        "max": np.maximum,
        "min": np.minimum,
        "eq": np.equal,
        "ne": np.not_equal,
    }
    tolerance = 30 * np.finfo(dtype).eps
    for ops, arrays in ((unary, [a]), (binary, [a, b])):
        for name, got, oracle in apply_all(ops, *arrays):
            want = oracle(*(x.astype(np.clongdouble) for x in arrays)).astype(got.dtype)
            assert_allclose(got, want, rtol=tolerance, err_msg=name)


def saturated(value, dtype):
    info = jnp.iinfo(dtype)
    return 0 if math.isnan(value) else int(min(max(value, info.min), info.max))


@pytest.mark.parametrize("dtype", ["int4", "int8", "uint16", "int32", "uint32", "int64", "uint64"])
def test_conversions_from_integers(dtype):
    x, targets = integers(dtype), ["bool", *INTEGERS, *FLOATS, *COMPLEXES]
    results = jax.jit(lambda x: [lax.convert_element_type(x, to) for to in targets])(x)
    for to, got in zip(targets, map(np.asarray, results), strict=True):
        if to in INTEGERS:
            assert exact(got) == wrapped(x, to), to
        else:
            assert_array_equal(got, np.array(exact(x), np.float64).astype(to), err_msg=to)


@pytest.mark.parametrize("dtype", ["float8_e5m2", *FLOATS])
def test_conversions_from_floats(dtype):
    x, targets = floats(dtype), ["bool", *INTEGERS, *SMALL_FLOATS, *FLOATS]
    results = jax.jit(lambda x: [lax.convert_element_type(x, to) for to in targets])(x)
    wide = x.astype(np.float64)
    for to, got in zip(targets, map(np.asarray, results), strict=True):
        if to in INTEGERS:
            assert exact(got) == [saturated(v, to) for v in wide.tolist()], to
        elif to == "float8_e8m0fnu":  # ml_dtypes goes through float32, whose range is no wider.
            kept = ~(abs(wide) < 2.0**-126)
            assert_same_floats(got[kept], wide[kept].astype(to), to)
        else:
            assert_same_floats(got, wide.astype(to), to)


@pytest.mark.parametrize("dtype", FLOATS)
def test_reduce_precision_rounds_like_the_format_and_flushes_its_subnormals(dtype):
    rng = np.random.default_rng(0)
    x = (rng.integers(-64, 64, 500) * np.exp2(rng.integers(-10, 5, 500))).astype(dtype)
    x[:3] = np.nan, np.inf, -0.0
    want = x.astype(np.float32).astype("float8_e4m3").astype(np.float32)
    want = np.where(abs(x.astype(np.float32)) < 2**-6 * (1 - 2**-5), want * 0, want)
    got = jax.jit(lambda x: lax.reduce_precision(x, exponent_bits=4, mantissa_bits=3))(x)
    assert_same_floats(np.asarray(got), want, dtype)


@pytest.mark.parametrize("dtype", ["float8_e5m2", "float16", "bfloat16"])
def test_moving_a_nan_keeps_its_payload(dtype):
    codes = np.arange(2 ** jnp.finfo(dtype).bits).astype(f"uint{jnp.finfo(dtype).bits}")
    got = jax.jit(lambda x: x[::-1])(codes.view(dtype))
    assert_array_equal(np.asarray(got).view(codes.dtype), codes[::-1])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float8_e4m3fn"])
def test_narrow_floats_round_after_each_op(dtype):
    a, b, c = np.random.default_rng(0).standard_normal((3, 1024)).astype(dtype)
    three = np.array(3, dtype)

    def f(a, b, c):
        return (a * b + c) / three - a

    assert_same_floats(np.asarray(jax.jit(f)(a, b, c)), f(a, b, c), dtype)


def test_division_by_constants_is_correctly_rounded():
    random = np.random.default_rng(0)
    divisors = np.float32([3, 6, -10, 0.002, 17.6, 1e-10, 3e11, *random.uniform(1, 2, 40)])
    bits = random.integers(0, 1 << 32, (2, 2000), np.uint32)
    bits[1] &= 0x80000000 | (1 << random.integers(1, 30, 2000, np.uint32)) - 1
    x = np.append(bits.view(np.float32), np.float32([0, -0.0, np.inf, -np.inf, 3e38]))
    for divisor in divisors:
        # The dividends whose quotients lie nearest to ties.
        whole = int(np.frexp(abs(divisor))[0] * 2**24)
        whole //= whole & -whole
        ties = [
            (m * pow(whole, -1, 1 << s)) % (1 << s) | 1 << 24
            for m in (-3, -1, 1, 3)
            for s in (23, 24, 25)
        ]
        x = np.append(x, np.float32([tie * whole for tie in ties]))
    quotients = jax.jit(lambda x: [x / divisor for divisor in divisors])(x)
    for divisor, actual in zip(divisors, quotients, strict=True):
        with np.errstate(all="ignore"):
            expected = x / divisor
        np.testing.assert_array_equal(actual, expected)
        np.testing.assert_array_equal(np.signbit(actual)[x == 0], np.signbit(expected)[x == 0])


def moves(x, order):
    """Ops that compute nothing, on a float array or on its bits."""
    odd = order % 2 == 1
    rows, blank = x.reshape(8, -1), np.array(-3).astype(f"u{x.dtype.itemsize}").view(x.dtype)

    def rotate(_, state):
        a, b, c = state
        return b, jnp.where(odd, c, a), a

    return (
        jnp.where(odd, x, x[::-1]),
        jnp.where(odd, x, blank),
        jnp.concatenate([x[3:], x[:5]]),
        lax.pad(rows, blank, [(1, 0, 0), (2, 1, 1)]),
        rows.T,
        x[order],
        x.at[order[:9]].set(x[-9:]),
        lax.dynamic_update_slice(x, x[:7], order[:1]),
        lax.sort_key_val(order, x)[1],
        *lax.fori_loop(0, 7, rotate, (x, x[::-1], jnp.full_like(x, blank))),
    )


@pytest.mark.parametrize("dtype", ["float8_e5m2", "float16", "bfloat16"])
def test_moves_keep_the_bits_of_a_nan(dtype):
    random = np.random.default_rng(0)
    unsigned = f"u{np.dtype(dtype).itemsize}"
    order = random.permutation(128).astype(np.int32)
    exponent = np.array(np.inf, dtype).view(unsigned)
    bits = random.integers(0, 1 << 16, 128).astype(unsigned) | exponent
    results = jax.jit(moves)(bits.view(dtype), order)
    with jax.default_device(jax.devices("cpu")[0]):
        wanted = jax.jit(moves)(bits, order)
    for actual, expected in zip(results, wanted, strict=True):
        assert_array_equal(np.asarray(actual).view(unsigned), expected)

    signed = bits.view(f"i{bits.itemsize}")
    ranks = np.where(signed < 0, ~signed ^ np.iinfo(signed.dtype).min, signed)
    descending = np.asarray(lax.top_k(bits.view(dtype), 128)[0])
    assert_array_equal(descending.view(unsigned), bits[np.argsort(ranks)[::-1]])
