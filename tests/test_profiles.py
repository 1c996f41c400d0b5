"""Device profiles that users write."""

import jax
import jax.numpy as jnp
import pytest

import pinion
from checkout import PROFILES, write_profile

pytestmark = pytest.mark.once

BIG = jax.ShapeDtypeStruct((1 << 28,), "float32")


def assert_reads_as_h100(path):
    assert pinion.explain(jnp.tanh, BIG, device=path).data == pinion.explain(jnp.tanh, BIG).data


def test_a_profile_may_come_from_another_writer(tmp_path):
    assert_reads_as_h100(write_profile(tmp_path / "copy.toml", "h100"))


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(" = ", "\t=").replace('"', "'").replace("\n", " # Note\n\n  "),
        str.rstrip,
    ],
)
def test_a_profile_reads_the_same_however_it_was_saved(tmp_path, rewrite):
    (tmp_path / "copy.toml").write_bytes(rewrite((PROFILES / "h100.toml").read_text()).encode())
    assert_reads_as_h100(tmp_path / "copy.toml")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("format = 1", "format = 2", ":1:10: this Pinion reads format 1, not 2"),
        ("format = 1\n", "", ":1:1: a profile starts with 'format = 1'"),
        ('"h100"', "h100", ":2:8: name must be text in quotes"),
        ("true", "yes", ":4:12: measured must be true or false"),
        ("processors = 132", "procesors = 132", ":6:1: unknown key 'procesors'"),
        ("processors = 132", "processors: 132", ":6:1: unknown key 'processors:'"),
        ("= 132", "= 0", ":6:14: processors must be a whole number from 1 to 10000, not '0'"),
        ("= 132", "= 1,32", ":6:14: processors must be a whole number"),
        ("= 132", "= 132 SMs", ":6:18: expected the end of the line"),
        ("= 132", "= 132\nprocessors = 1", ":7:1: processors is given twice"),
        ("processors = 132", "", "processors is missing"),
        ("wave_size = 32", "wave_size = 48", ":7:13: wave_size must be 32 or 64"),
    ],
)
def test_a_bad_profile_is_refused_with_its_place(tmp_path, old, new, message):
    path = write_profile(tmp_path / "bad.toml", "h100")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        pinion.explain(jnp.tanh, BIG, device=path)


def test_times_on_an_a6000_are_those_that_xla_expects(tmp_path):
    """XLA's tests of its own model give these figures for ten million floats."""
    a6000 = {"processors": 84, "cache_bytes": 6 << 20, "memory_bandwidth": 0.9 * 768e9}
    profile = write_profile(tmp_path / "a6000.toml", "rtx4090", clock_hz=1.41e9, **a6000)
    x = jax.ShapeDtypeStruct((10**7,), "float32")

    def microseconds(function, *args):
        return 1e6 * pinion.explain(function, *args, device=str(profile)).seconds

    assert microseconds(lambda: jnp.zeros(x.shape)) == pytest.approx(53, abs=10)
    assert microseconds(jnp.add, x, x) == pytest.approx(175, abs=30)
