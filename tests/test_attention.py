"""Attention and its gradient, as users write them, against the same programs in float64."""

import re
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from backend import ON_HOST
from numeric import assert_close, normal, run, whole_numbers

BF16, F16, F32 = jnp.bfloat16, np.float16, np.float32


pytestmark = pytest.mark.skipif(ON_HOST, reason="only matrix units run attention kernels")


def attend(q, k, v, score=lambda s: s, softmax=jax.nn.softmax):
    scores = score(jnp.einsum("bqhd,bkhd->bhqk", q, k) * q.shape[-1] ** -0.5)
    return jnp.einsum("bhqk,bkhd->bqhd", softmax(scores).astype(v.dtype), v)


def distances(scores):
    return jnp.arange(scores.shape[-2])[:, None] - jnp.arange(scores.shape[-1])


def causal(scores, fill=-1e9):
    return jnp.where(
        distances(scores) >= 0, scores.astype(jnp.promote_types(scores.dtype, F32)), fill
    )


def inputs(dtype=BF16, queries=80, keys=150, width=32, heads=2, kv_heads=2, value_width=None):
    return (
        normal((2, queries, heads, width), dtype, 1),
        normal((2, keys, kv_heads, width), dtype, 2),
        normal((2, keys, kv_heads, value_width or width), dtype, 3),
    )


def with_gradients(function):
    def both(q, k, v, *rest):
        out, pull_back = jax.vjp(lambda *qkv: function(*qkv, *rest), q, k, v)
        return out, *pull_back(jnp.asarray(normal(out.shape, BF16, 4), out.dtype))

    return both


def widen(x):
    return x.astype(np.float64) if jnp.issubdtype(x.dtype, jnp.floating) else x


@pytest.fixture
def check(plan_of):
    """Compares with XLA:CPU in float64, and counts the attention kernels of an H100's plan."""

    def compare(function, *arguments, kernels, ulps=3, planned=""):
        actual = run(function, *arguments)
        with jax.enable_x64():
            plan = plan_of(function, *arguments, chip="h100")
        expected = run(function, *map(widen, arguments), platform="cpu")
        dtype = BF16 if arguments[0].dtype == BF16 else F16  # TF32 has the digits of f16.
        for ours, theirs in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
            np.testing.assert_array_equal(np.isnan(widen(ours)), np.isnan(theirs))
            assert_close(np.nan_to_num(widen(ours)), np.nan_to_num(theirs), ulps, dtype)
        assert len(re.findall(r"us: (?:attention|pairwise)", plan)) == kernels
        assert re.search(planned, plan)
        return actual

    return compare


@pytest.mark.parametrize("dtype", [BF16, F16, F32])
def test_matches_numpy(check, dtype):
    q, k, v = inputs(dtype)
    scores = np.einsum("bqhd,bkhd->bhqk", widen(q), widen(k)) / np.sqrt(32)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    expected = np.einsum("bhqk,bkhd->bqhd", weights / weights.sum(-1, keepdims=True), widen(v))
    assert_close(check(attend, q, k, v, kernels=1), expected, 2, BF16 if dtype == BF16 else F16)


@pytest.mark.parametrize(
    ("dtype", "queries", "keys", "width", "value_width"),
    [
        (BF16, 128, 128, 64, 64),
        (BF16, 17, 301, 16, 16),
        (BF16, 131, 33, 20, 7),
        (F16, 70, 90, 80, 40),
        (F32, 50, 77, 24, 64),
    ],
)
def test_sizes(check, dtype, queries, keys, width, value_width):
    arguments = inputs(dtype, queries, keys, width, 1, 1, value_width)
    function = with_gradients(partial(attend, score=causal))
    check(function, *arguments, kernels=3)


def test_widest_heads(check):
    check(attend, *inputs(BF16, 40, 70, 256), kernels=1)


def by_matmul(q, k, v):
    q, k, v = (x.transpose(0, 2, 1, 3) for x in (q, k, v))
    return jax.nn.softmax(q @ k.mT / np.sqrt(32, dtype=float).item()) @ v


def keys_first(q, k, v):
    weights = jax.nn.softmax(jnp.einsum("bqhd,bkhd->kbqh", q, k) / 6, axis=0)
    return jnp.einsum("kbqh,bkhd->bhdq", weights, v)


def divided_afterwards(q, k, v):
    scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) / 6
    weights = jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))
    return jnp.einsum("bhqk,bkhd->bhqd", weights, v) / weights.sum(-1, keepdims=True)


def exponentials(scores):
    return jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1, keepdims=True)))


def normalised(weights):
    return weights / weights.sum(-1, keepdims=True)


def spelled_out(scores):
    return normalised(exponentials(scores))


def dropout(scores):
    keep = np.random.default_rng(0).random(scores.shape) < 0.8
    return jnp.where(keep, jax.nn.softmax(scores) / 0.8, 0)


def alibi(scores):
    return scores - (jnp.abs(distances(scores)) * F32([[[0.5]], [[0.125]]])).astype(scores.dtype)


def two_products(q, k, v):
    more = jnp.einsum("bqhd,bkd->bhqk", q[..., :16], k[:, :, 0, 16:]) / 8
    return attend(q, k, v, score=lambda s: s + more)


def flax_attention(q, k, v):
    linen = pytest.importorskip("flax.linen")
    return linen.dot_product_attention(q, k, v, mask=np.tri(80, 150, dtype=bool))


FORMS = {
    "matmul": by_matmul,
    "keys first": keys_first,
    "divided afterwards": divided_afterwards,
    "spelled out": partial(attend, softmax=spelled_out),
    "dropout": partial(attend, softmax=dropout),
    "alibi": partial(attend, score=alibi),
    "window": partial(attend, score=lambda s: jnp.where(abs(distances(s)) > 9, -jnp.inf, s)),
    "where": partial(attend, softmax=lambda s: jax.nn.softmax(s, where=distances(s) > 20)),
    "jax.nn": partial(jax.nn.dot_product_attention, is_causal=True),
    "flax": flax_attention,
    "two products": two_products,
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(check, form):
    check(with_gradients(FORMS[form]), *inputs(), kernels=3)


def merged_groups(q, k, v):
    """The softmax sees one dimension of heads, and the products two."""
    scores = jnp.einsum("bqhgd,bkhd->bhgqk", q.reshape(2, 80, 2, 3, 32), k) / 6
    weights = jax.nn.softmax(scores.reshape(2, 6, 80, 150)).reshape(scores.shape)
    return jnp.einsum("bhgqk,bkhd->bqhgd", weights, v).reshape(q.shape)


@pytest.mark.parametrize(
    "function",
    [
        jax.nn.dot_product_attention,
        merged_groups,
        lambda q, k, v: attend(q, jnp.repeat(k, 3, axis=2), jnp.repeat(v, 3, axis=2)),
    ],
)
def test_grouped_heads(check, function):
    check(with_gradients(function), *inputs(heads=6), kernels=3)


# So many heads that no block needs to share its rows, and blocks skip tiles.
many_heads = partial(inputs, width=16, heads=40, kv_heads=40)


@pytest.mark.parametrize("fill", [-1e9, float(np.finfo(F32).min), -np.inf])
@pytest.mark.parametrize(("heads", "planned"), [(1, r"[2-9] splits"), (40, "under a mask")])
def test_rows_that_are_masked_everywhere(check, fill, heads, planned):
    """A finite fill gives such a row the mean of all values, and their gradients its share."""

    def function(q, k, v, lengths):
        mask = (jnp.arange(80) < lengths[:, None])[:, None, :, None] & (jnp.arange(400) < 70)
        return attend(q, k, v, score=lambda s: jnp.where(mask, s.astype(F32), fill))

    arguments = *many_heads(keys=400, heads=heads, kv_heads=heads), np.int32([70, 0])
    out, *_ = check(with_gradients(function), *arguments, kernels=3, planned=planned)
    assert np.isnan(widen(out[0, 70:])).all() == (fill == -np.inf)


def with_a_least_sum(scores, mask, v):
    weights = jnp.where(mask, jnp.exp(scores - jax.lax.stop_gradient(scores.max(-1)[..., None])), 0)
    return weights @ v / jnp.maximum(weights.sum(-1, keepdims=True), 1e-6)


def with_the_unmasked_sum(scores, mask, v):
    total = jnp.exp(scores - scores.max(-1, keepdims=True)).sum(-1)
    return jnp.where(mask, jax.nn.softmax(scores), 0) @ v, total


def with_a_finite_maximum(scores, mask, v):
    scores = jnp.maximum(scores, -9)
    weights = jnp.where(mask, jnp.exp(scores - scores.max(-1, keepdims=True)), 0)
    return jnp.where(mask, weights / weights.sum(-1, keepdims=True), 0) @ v


@pytest.mark.parametrize("finish", [with_a_least_sum, with_the_unmasked_sum, with_a_finite_maximum])
def test_each_result_of_an_empty_row_is_zero_or_nan_as_written(check, finish):
    def function(q, k, v, lengths):
        mask = jnp.arange(400) < lengths[:, None]
        return finish(jnp.where(mask, q @ k.T / 6, -jnp.inf), mask, v)

    arguments = *(x[0, :, 0] for x in inputs(queries=4, keys=400)), np.int32([70, 0, 400, 0])
    check(function, *arguments, kernels=1, planned=r"\d splits")


@pytest.mark.parametrize(("heads", "planned"), [(1, r"[2-9] splits"), (40, r"\b1 splits")])
def test_dropout_hides_no_nan(check, heads, planned):
    """Rows of minus infinity keep many, none and one of their weights. One drops an infinity."""
    keep = np.random.default_rng(0).random((80, 400)) < 0.8
    keep[1:3], keep[2, 399], keep[3, 9] = False, True, False
    bias = np.zeros(keep.shape, F32)
    bias[:3], bias[3, 9] = -np.inf, np.inf

    def function(q, k, v, bias, keep):
        return attend(
            q, k, v, lambda s: s + bias, lambda s: jnp.where(keep, jax.nn.softmax(s) / 0.8, 0)
        )

    arguments = *many_heads(keys=400, heads=heads, kv_heads=heads), bias, keep
    out = check(function, *arguments, kernels=1, planned=planned)
    assert set(np.argwhere(np.isnan(widen(out)))[:, 1]) == {0, 2, 3}


def soft_cap(q, k, v):
    return attend(q, k, v, score=lambda s: causal(2 * jnp.tanh(s / 2)))


@pytest.mark.parametrize("function", [FORMS["where"], FORMS["window"], soft_cap])
def test_skipping(check, function):
    check(with_gradients(function), *many_heads(keys=300), kernels=3, planned="under a mask")


def test_scores_below_the_fill_leave_the_weight_to_masked_keys(check):
    def function(q, k, v):
        return attend(q, k, v, score=lambda s: causal(s.astype(F32) - 302, fill=-300))

    check(with_gradients(function), *many_heads(keys=300), kernels=3, planned="under a mask")


@pytest.mark.parametrize("fill", [-1e30, -np.inf])
def test_decoding(check, fill):
    def function(q, k, v, position):
        return attend(
            q, k, v, lambda s: jnp.where(jnp.arange(1000) <= position, s.astype(F32), fill)
        )

    arguments = *inputs(queries=4, keys=1000, width=64), np.int32(517)
    check(function, *arguments, kernels=1, planned=r"\d\d splits")


@pytest.mark.parametrize(("dtype", "width"), [(BF16, 64), (F16, 120)])
def test_teams(check, dtype, width):
    arguments = inputs(dtype, 125, 125, width, heads=33, kv_heads=33)
    function = with_gradients(partial(attend, score=causal))
    check(function, *arguments, kernels=3, planned="under a mask.* in teams")


@pytest.mark.parametrize(
    ("weigh", "kernels"),
    [
        (lambda scores, kept: normalised(exponentials(scores) * kept), 2),
        (lambda scores, kept: normalised(jnp.where(kept, exponentials(scores), 0)), 2),
        (lambda scores, kept: normalised(exponentials(scores) * (1e6 + kept)), 2),
        (lambda scores, kept: jax.nn.softmax(scores, where=kept), 1),
    ],
)
def test_weights_that_fit_f16_only_once_they_are_normalised(check, weigh, kernels):
    def function(q, k, v, kept):
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k, preferred_element_type=F32) * 2
        return jnp.einsum("bhqk,bkhd->bqhd", weigh(scores, kept).astype(v.dtype), v)

    check(function, *many_heads(F16), np.arange(150) % 9 == 0, kernels=kernels)


def test_some_score_reaches_the_maximum(plan_of):
    def function(q, k, v):
        scores = jnp.einsum("bqhd,bkhd->bhqk", q, k)
        reaches = scores >= jnp.maximum(scores.max(-1, keepdims=True), -1e4)
        out = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)
        return out, reaches.astype(F32).sum(-1)

    assert "us: attention" in plan_of(function, *many_heads(), chip="h100")
    assert run(function, *many_heads())[1].min() == 1


def test_a_bias_swallows_scores_as_it_was_written():
    q, k, v = inputs()
    out = run(lambda *qkv: attend(*qkv, score=lambda s: s + BF16(-1e4)), q, k, v)
    assert_close(out, np.broadcast_to(widen(v).mean(1, keepdims=True), out.shape), 2)


def test_nan_and_infinities_reach_their_rows_only(check):
    q, k, v = inputs()
    bias = np.zeros((80, 150), F32)
    bias[3, 140], bias[5, 0], bias[7], bias[9, :149], bias[11] = (
        np.nan,
        np.inf,
        -np.inf,
        -np.inf,
        -3e38,
    )
    q[1, 20, 0, 0] = np.nan

    def function(q, k, v, bias):
        return attend(q, k, v, score=lambda s: s + bias)

    out = check(function, q, k, v, bias, kernels=1)
    assert set(np.argwhere(np.isnan(widen(out)))[:, 1]) == {3, 5, 7, 20}


def test_masked_tiles_are_not_read():
    q, k, v = many_heads(keys=512)
    clean = run(partial(attend, score=causal), q, k, v)
    v[:, 256:] = np.nan
    np.testing.assert_array_equal(run(partial(attend, score=causal), q, k, v), clean)


def test_statistics_and_a_learned_scale(check):
    def function(q, k, v, scale):
        def loss(scale):
            scores = jnp.einsum("bqhd,bkhd->bhqk", q, k) * scale
            out = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), v)
            return (out * out).sum(), (scores.max(-1), jax.nn.softmax(scores).sum(-2))

        return jax.grad(loss, has_aux=True)(scale)

    check(function, *many_heads(F32), F32(0.2), kernels=3)


def test_layers_in_a_scan_and_recomputed(check):
    def function(q, k, v):
        layer = jax.checkpoint(lambda x, _: (attend(x + q, x + k, x + v, causal) / 2, None))
        return jax.lax.scan(layer, q, length=2)[0]

    check(with_gradients(function), *many_heads(queries=128, keys=128), kernels=5, ulps=6)


def test_one_attention_straight_into_another(check):
    check(lambda q, k, v: attend(attend(q, k, v), k, v), *inputs(), kernels=2)


def test_padded_keys(check):
    def function(q, k, v, lengths):
        return jax.nn.dot_product_attention(q, k, v, key_value_seq_lengths=lengths)

    check(with_gradients(function), *inputs(keys=300, width=64), np.int32([37, 256]), kernels=3)


tied_numbers = partial(whole_numbers, largest=2)  # Among their products, ties are common.


def nearest(x, centres):
    distance = (x * x).sum(-1)[:, None] - 2 * x @ centres.T + (centres * centres).sum(-1)
    return distance.argmin(-1), distance.min(-1), (distance < 70).sum(-1)


def similarity(x, y):
    return jnp.exp(x @ y.T / 16)


PAIRWISE = {
    "nearest": nearest,
    "columns": lambda x, y: (x @ y.T).argmax(0),
    "logsumexp": lambda x, y: jax.nn.logsumexp(x @ y.T, -1),
    "total": lambda x, y: similarity(x, y).sum(),
    "vector": lambda x, y: similarity(x, y) @ y[:, 0],
    "matrix": lambda x, y: jax.nn.relu(x @ y.T) @ y[:, :5],
}


@pytest.mark.parametrize("form", PAIRWISE)
def test_other_reductions_of_a_product(check, form):
    x, y = tied_numbers((4100, 24)), tied_numbers((1001, 24))
    x[7, 3] = np.nan if form == "nearest" else 0
    actual = check(PAIRWISE[form], x, y, kernels=1)
    for ours, theirs in zip(
        *map(jax.tree.leaves, (actual, run(PAIRWISE[form], x, y, platform="cpu"))), strict=True
    ):
        assert ours.dtype.kind != "i" or (ours == theirs).all()


def test_without_a_softmax_every_op_rounds(check):
    x, y = 9 * tied_numbers((4100, 64), BF16), tied_numbers((1001, 64), BF16)
    rounded = (widen(x) @ widen(y).T).astype(BF16) / BF16(3) + y[:, 0]
    out = check(lambda x, y: (x @ y.T / 3 + y[:, 0]).max(-1), x, y, kernels=1)
    np.testing.assert_array_equal(out, rounded.max(-1))


def test_a_product_with_another_use_is_not_computed_twice(check):
    def function(x, y):
        kept = x @ (y / 2).T
        return kept, (x @ y.T * kept).max(-1)

    check(
        function,
        tied_numbers((4100, 24)),
        tied_numbers((1001, 24)),
        kernels=1,
        planned="1 products",
    )


def returns_weights(q, k, v):
    weights = jax.nn.softmax(jnp.einsum("bqhd,bkhd->bhqk", q, k) / 6)
    return jnp.einsum("bhqk,bkhd->bqhd", weights, v), weights


def at_highest_precision(q, k, v):
    with jax.default_matmul_precision("highest"):
        return attend(q, k, v)


def maximum_with_a_gradient(scores):
    weights = jnp.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    "function",
    [
        returns_weights,
        at_highest_precision,
        with_gradients(partial(attend, softmax=maximum_with_a_gradient)),
        lambda q, k, v: attend(q[:, :1], k, v),
        lambda q, k, v: attend(q, k[:, :80], v[:, :80], score=lambda s: s + s.mT),
    ],
)
def test_other_programs_stay_as_they_are(check, function):
    check(function, *inputs(F32), kernels=0)
