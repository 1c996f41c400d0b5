"""jax.ffi, with handlers that are built against jaxlib's header. XLA:CPU is the oracle."""

import ctypes
import os
import shutil

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.errors import JaxRuntimeError
from jax.experimental import serialize_executable
from jax.extend.core import Primitive
from jax.ffi import ffi_call, pycapsule
from jax.interpreters import mlir
from numpy.testing import assert_array_equal

import child
import ffi
from backend import ON_GPU, eventually
from numeric import on_xla

pytestmark = pytest.mark.skipif(not shutil.which("c++"), reason="needs a C++ compiler")

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4) ** 2


def register(path, platform):
    library = ctypes.CDLL(path)
    parts = {"type_id": library.counter_id, "type_info": library.counter_info}
    for name, function in parts.items():
        function.restype = ctypes.c_void_p
        parts[name] = pycapsule(ctypes.c_void_p(function()))
    jax.ffi.register_ffi_type(f"{platform} counter", parts, platform)
    for name in ("ramp", "accumulate", "attributes", "swap", "note", "negate"):
        jax.ffi.register_ffi_target(name, pycapsule(getattr(library, name)), platform)
    stages = {"instantiate": pycapsule(library.make_counter), "execute": pycapsule(library.count)}
    jax.ffi.register_ffi_target("count", stages, platform)
    return library


@pytest.fixture(scope="module", autouse=True)
def handlers(tmp_path_factory):
    """The library that Pinion's backend runs."""
    for platform, flags in [("cpu", []), ("CUDA", ["-DON_GPU"])][: 1 + ON_GPU]:
        library = register(ffi.build("handlers", tmp_path_factory.mktemp("ffi"), *flags), platform)
    return library


def agrees_with_xla(function, *args):
    ours = jax.jit(function)(*args)
    assert all(x.device.platform == "pinion" for x in jax.tree.leaves(ours))
    jax.tree.map(assert_array_equal, ours, on_xla(function, *args))
    return ours


def ramp(x, step=1, **options):
    dims = jax.ShapeDtypeStruct((x.ndim,), np.int32)
    return ffi_call("ramp", (x, dims), **options)(x, step=np.float32(step))


def accumulate(x, total):
    return ffi_call("accumulate", (x, x), input_output_aliases={1: 1})(x, total)


def swap(x):
    return ffi_call("swap", x)(x)


def count(start):
    result = jax.ShapeDtypeStruct((), np.int32)
    return ffi_call("count", result, has_side_effect=True)(start=np.int32(start))


def test_a_handler_runs_between_kernels():
    y, dims = agrees_with_xla(lambda x: jax.tree.map(jnp.negative, ramp(x * 2, 0.5)), X)
    assert_array_equal(y, -(2 * X + 0.5 * np.arange(24).reshape(X.shape)))
    assert_array_equal(dims, [-2, -3, -4])


def test_empty_arrays_and_constants_are_operands_too():
    agrees_with_xla(lambda x: (ramp(x[:, :0]), ramp(jnp.ones(5)), ramp(x[0, 0, 0])), X)


@pytest.mark.parametrize(("given", "made"), [((2, 0, 1), (2, 0, 1)), ((0, 1, 2), (1, 2, 0))])
def test_layouts(given, made):
    agrees_with_xla(lambda x: ramp(x, input_layouts=[given], output_layouts=[made, None]), X)


def test_an_alias_is_written_in_place_and_spares_other_readers():
    agrees_with_xla(lambda x: (accumulate(x, x), accumulate(x + 1, 2 * x), x), X)
    total = jnp.asarray(X)
    jax.jit(accumulate)(X, total)
    assert_array_equal(total, X)
    _, donated = jax.jit(accumulate, donate_argnums=1)(X, total)
    assert_array_equal(donated, 2 * X)


ATTRIBUTES = {
    **{t.__name__: t(100) for t in (np.int8, np.int16, np.int32, np.uint8, np.uint16, np.uint32)},
    "widest": np.uint64(2**63 - 3),
    "negative": -7,
    "single": np.float32(0.1),
    "double": np.float64(0.1),
    "yes": True,
    "no": False,
    "text": "naïve",
    "binary": b"a\0b\xff\0",
    "ints": np.int32([3, -1, 2]),
    "equal": np.full(5, 2.5),
    "none": np.zeros(0, np.int64),
    "nested": {"b": np.float32(2), "a": "x"},
}


def test_attributes_of_every_kind():
    call = ffi_call("attributes", jax.ShapeDtypeStruct((400,), np.uint8))
    spelled = agrees_with_xla(lambda: call(**ATTRIBUTES))
    assert (
        b"binary\4a\0b\xff\0double\3\14" + np.float64(0.1).tobytes() in np.array(spelled).tobytes()
    )


def test_handlers_in_loops_and_branches():
    def function(x, trips):
        scanned = lax.scan(lambda c, i: (swap(c) + i, ramp(i)[0]), x, jnp.arange(301.0))
        looped = lax.while_loop(
            lambda s: s[0] < trips, lambda s: (s[0] + 1, swap(s[1]) * 2), (0, x)
        )
        summed = lax.fori_loop(0, trips, lambda _, total: accumulate(x, total)[1], x)
        return scanned, looped, summed, lax.cond(trips > 2, swap, jnp.negative, x)

    def expected(x, trips):
        carry = x
        for i in range(301):
            carry = carry[::-1] + np.float32(i)
        return (carry, np.arange(301)), (trips, x[::-1] * 2**trips), x * (1 + trips), x[::-1]

    jax.tree.map(assert_array_equal, jax.jit(function)(X, 3), expected(X, 3))


@pytest.mark.skipif(not ON_GPU, reason="only a GPU has graphs")
def test_a_handler_that_may_be_recorded_replays_in_a_graph(handlers):
    function = jax.jit(lambda x: lax.fori_loop(0, 1001, lambda _, c: swap(c) + 1, x))
    calls = ctypes.c_int.in_dll(handlers, "swaps")
    function(X).block_until_ready()
    recorded = calls.value
    assert_array_equal(function(X + 1), X[::-1] + 1002)
    assert calls.value == recorded


def test_platform_dependent_takes_the_branch_whose_handler_is_here():
    def choose(x, **branches):
        return jax.jit(lambda x: lax.platform_dependent(x, **branches))(x)

    both = dict.fromkeys(("cpu", "cuda"), lambda x: ffi_call("absent", x)(x))
    assert_array_equal(choose(X, **both, default=jnp.negative), -X)
    both["cuda" if ON_GPU else "cpu"] = jax.jit(swap)
    assert_array_equal(choose(X, **both), X[::-1])
    assert_array_equal(choose(X, **both, default=jnp.negative), X[::-1])


def test_a_primitive_may_have_rules_only_for_xlas_platforms():
    own, other = ("cuda", "cpu") if ON_GPU else ("cpu", "cuda")
    primitive = Primitive("swapped")
    primitive.def_abstract_eval(lambda x: x)
    mlir.register_lowering(primitive, jax.ffi.ffi_lowering("absent"), platform=other)
    with pytest.raises(NotImplementedError, match=f"no lowering rule for {own} or pinion"):
        jax.jit(lambda x: primitive.bind(x))(X)
    mlir.register_lowering(primitive, jax.ffi.ffi_lowering("swap"), platform=own)
    assert_array_equal(jax.jit(primitive.bind)(X), X[::-1])


def test_vmap():
    agrees_with_xla(jax.vmap(lambda x: ramp(x, vmap_method="sequential")), X)


def test_calls_with_effects_run_in_order(handlers):
    def function(x):
        ffi_call("note", (), has_side_effect=True)(x)
        token = lax.create_token()
        for value in (x + 1, x + 1, x * 5):
            token = ffi_call("note", jax.typeof(token), has_side_effect=True)(value, token)
        return x

    jax.jit(function)(np.float32(3)).block_until_ready()
    jax.effects_barrier()
    assert (ctypes.c_float * 5).in_dll(handlers, "noted")[:] == [4, 3, 4, 4, 15]


def test_each_call_site_has_state_that_goes_with_its_executable(handlers):
    live = ctypes.c_int.in_dll(handlers, "live_counters")
    compiled = jax.jit(lambda: (count(10), count(20))).lower().compile()
    assert [jax.device_get(compiled()) for _ in range(2)] == [(10, 20), (11, 21)]
    assert live.value == 2
    del compiled
    jax.clear_caches()
    assert eventually(lambda: live.value == 0)


def test_a_stored_executable_finds_its_handlers_again():
    compiled = jax.jit(lambda x: ramp(x, 3)[0]).lower(X).compile()
    loaded = serialize_executable.deserialize_and_load(*serialize_executable.serialize(compiled))
    assert_array_equal(loaded(X), X + 3 * np.arange(24).reshape(X.shape))


def test_a_call_on_several_devices(handlers):
    code = f"""
        import ctypes
        swap = jax.ffi.pycapsule(ctypes.CDLL("{handlers._name}").swap)
        jax.ffi.register_ffi_target("swap", swap, "pinion")
        call = lambda x: jax.ffi.ffi_call("swap", jax.ShapeDtypeStruct(x.shape, x.dtype))(x)
        mesh, split = jax.sharding.Mesh(jax.devices(), "d"), jax.P("d")
        x = jax.device_put(np.arange(4), jax.NamedSharding(mesh, split))
        each = jax.shard_map(call, mesh=mesh, in_specs=split, out_specs=split, check_vma=False)
        print(jax.jit(each)(x), jax.jit(call)(x))
        """
    assert child.run_jax(code, PINION_DEVICES="2") == ["[1 0 3 2] [2 3 0 1]"]


@pytest.mark.skipif(ON_GPU, reason="the handler is for the host")
def test_a_handler_may_finish_on_other_threads():
    negate = jax.jit(lambda x: ffi_call("negate", x)(x) + 1)
    assert_array_equal(negate(X + 1), -X)
    with pytest.raises(JaxRuntimeError, match="it met a zero"):
        negate(X).block_until_ready()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: ramp(x, -1), r"OUT_OF_RANGE: .*ramp at .*test_ffi.py:\d+: the step is 100%"),
        (lambda x: lax.scan(lambda c, _: ramp(c, -1), x, length=9), "the step is 100% negative"),
        (lambda x: ffi_call("ramp", x)(x), "Wrong number of results"),
        (lambda x: count(-1), r"count at .*: it starts below zero"),
        (lambda x: ffi_call("absent", x)(x), 'NOT_FOUND: .*"absent" has no handler'),
        (lambda x: ffi_call("swap", x)(x, sizes=(1, 2)), '"sizes" .* as a NumPy array'),
        (lambda x: swap(x.astype(jnp.int4)), "expects i4 packed"),
    ],
)
def test_a_failure_is_an_error_and_the_device_goes_on(function, message):
    with pytest.raises(JaxRuntimeError, match=message):
        jax.block_until_ready(jax.jit(function)(X))
    assert_array_equal(swap(X), X[::-1])


def test_a_name_takes_one_handler(handlers):
    jax.ffi.register_ffi_target("only ours", pycapsule(handlers.swap), "pinion")
    assert_array_equal(ffi_call("only ours", X)(X), X[::-1])
    with pytest.raises(ValueError, match="already has another handler"):
        jax.ffi.register_ffi_target("only ours", pycapsule(handlers.ramp), "pinion")


def test_another_package_may_own_the_plugins_folder(handlers, tmp_path):
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/__init__.py").write_text(
        "__path__ = __import__('pkgutil').extend_path(__path__, __name__)"
    )
    code = f"""
        import ctypes
        swap = jax.ffi.pycapsule(ctypes.CDLL("{handlers._name}").swap)
        jax.ffi.register_ffi_target("swap", swap, "pinion")
        print(jax.ffi.ffi_call("swap", jnp.arange(4))(jnp.arange(4)))
        """
    path = f"{tmp_path}:{os.environ['PYTHONPATH']}"
    assert child.run_jax(code, PYTHONPATH=path) == ["[2 3 0 1]"]


def test_a_target_may_be_registered_before_jax_starts(handlers, tmp_path):
    """Even if another plugin starts first and takes it, as NVIDIA's may."""
    (tmp_path / "jax_plugins").mkdir()
    (tmp_path / "jax_plugins/other.py").write_text("def initialize(): print('found')")
    platform = "CUDA" if ON_GPU else "cpu"
    code = f"""
        import ctypes
        from jaxlib import xla_client
        swap = jax.ffi.pycapsule(ctypes.CDLL("{handlers._name}").swap)
        jax.ffi.register_ffi_target("swap", swap, "{platform}")
        xla_client.register_custom_call_handler("{platform}", lambda *_: None)
        x = jnp.arange(4)
        print(x.device.platform, jax.ffi.ffi_call("swap", x)(x))
        """
    path = f"{tmp_path}:{os.environ['PYTHONPATH']}"
    assert child.run_jax(code, PYTHONPATH=path) == ["found", "pinion [2 3 0 1]"]
