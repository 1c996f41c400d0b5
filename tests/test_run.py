"""`pinion compile`, `run` and `doctor`, and the files that they read and write."""

import io
import os
import re
import stat
from pathlib import Path

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from jax.experimental.layout import Format, Layout
from numpy.lib import format as npy
from numpy.testing import assert_allclose, assert_array_equal

import child
from backend import ON_GPU

# JAX stored this through release 0.1, with a header of its own before Pinion's file and the
# device's id after it.
RELEASED = (Path(__file__).parent / "data/released/step.executable").read_bytes()
RELEASED_FILE = RELEASED[RELEASED.index(b"\x89PINION") : -4]
X = np.linspace(-1, 1, 6, dtype=np.float32).reshape(2, 3)
SCALE = """func.func @main(%x: tensor<2x3xf32>) -> (tensor<2x3xf32>, tensor<2x3xi32>) {
  %c = stablehlo.constant dense<10.0> : tensor<2x3xf32>
  %y = stablehlo.multiply %x, %c : tensor<2x3xf32>
  %z = stablehlo.convert %c : (tensor<2x3xf32>) -> tensor<2x3xi32>
  return %y, %z : tensor<2x3xf32>, tensor<2x3xi32>
}
"""
PRINTED = "f32[2,3] -10 -6 -2 2 6 10\ni32[2,3] 10 10 10 10 10 10\n"

once = pytest.mark.once


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scale.mlir").write_text(SCALE)
    np.save("x.npy", X)
    return child.pinion


def outputs(count):
    return " ".join(f"-o out{i}.npy" for i in range(count))


def test_text_bytecode_and_stored_programs_run(command):
    exported = jax.export.export(jax.jit(lambda x: (10 * x, jnp.full(x.shape, 10))))(X)
    Path("scale.mlirbc").write_bytes(exported.mlir_module_serialized)
    Path("windows.mlir").write_bytes(("\ufeff" + SCALE.replace("\n", "\r\n")).encode())
    command("compile scale.mlirbc -o scale.pnx")
    for file in ("scale.mlir", "windows.mlir", "scale.mlirbc", "scale.pnx"):
        done = command(f"run {file} x.npy")
        assert (done.stdout, done.stderr) == (PRINTED, "")
    assert command(f"run scale.pnx x.npy {outputs(2)}").stdout == ""
    assert_array_equal(np.load("out0.npy"), 10 * X, strict=True)
    assert "multiply" in command("explain scale.pnx").stdout


def test_an_export_carries_linear_algebra_and_what_text_leaves_as_chlo(command):
    model = jax.jit(lambda x: jnp.linalg.svdvals(jnp.sinh(x)))
    Path("model.mlir").write_text(model.lower(X).as_text())
    assert "with jax.export" in command("run model.mlir x.npy", 1).stderr
    allowed = [jax.export.DisabledSafetyCheck.custom_call("pinion.svd")]
    exported = jax.export.export(model, disabled_checks=allowed)(X)
    Path("model.mlirbc").write_bytes(exported.mlir_module_serialized)
    command("run model.mlirbc x.npy -o y.npy")
    assert_allclose(np.load("y.npy"), np.linalg.svd(np.sinh(X), compute_uv=False), rtol=1e-5)


@once
def test_a_stored_program_loads_without_a_compiler(command):
    settings = {"PINION_BACKEND": "host", "PINION_CACHE_DIR": "", "PINION_INTERPRET_BELOW": "0"}
    command("compile scale.mlir --device host -o scale.pnx", **settings)
    assert command("run scale.pnx x.npy", CC="absent", **settings).stdout == PRINTED
    assert "'absent'" in command("run scale.mlir x.npy", 1, CC="absent", **settings).stderr

    command("compile scale.pnx -o other.pnx", PINION_BACKEND="sim")
    failure = command("run other.pnx x.npy", 1, CC="absent", **settings).stderr
    assert "stored this for simulated h100" in failure


def test_a_program_for_another_chip_is_compiled_again(command):
    if "nvJitLink  missing" in command("doctor").stdout:
        pytest.skip("needs nvJitLink")
    command("compile scale.mlir --device b200 -o scale.pnx")
    done = command("run scale.pnx x.npy")
    assert done.stdout == PRINTED
    assert "compiled again" in done.stderr


@pytest.mark.skipif(not ON_GPU, reason="needs a GPU")
def test_a_program_is_refused_if_a_library_that_it_needs_is_too_old(command, tmp_path):
    images, kernel = np.ones((8, 64, 28, 28), np.float32), np.ones((64, 64, 3, 3), np.float32)
    convolve = jax.jit(lambda x, w: jax.lax.conv(x, w, (1, 1), "SAME"))
    Path("convolve.mlir").write_text(convolve.lower(images, kernel).as_text())
    np.save("images.npy", images)
    np.save("kernel.npy", kernel)
    command("compile convolve.mlir -o convolve.pnx")
    child.run("cc", "-shared", "-xc", "-", "-o", "libcudnn.so.9", stdin="int old;")
    failure = command("run convolve.pnx images.npy kernel.npy", 1, tmp_path).stderr
    assert re.search(r"cuDNN is too old: it lacks \w+; install version 9 or later", failure)


def test_an_executable_from_release_0_1_runs(command):
    arguments = np.ones((2, 4), np.float32), X, np.int32(5)
    mixed = 1 + np.tanh(X @ np.arange(12).reshape(3, 4) / 16)
    expected = mixed, np.sort(-X.ravel()), 58, X > 0

    device = jax.devices()[0]
    loaded = device.client.deserialize_executable(RELEASED, [device], None)
    placed = [jax.device_put(argument, device) for argument in arguments]
    through_jax = loaded.execute(placed)
    assert placed[0].is_deleted()

    Path("step.pnx").write_bytes(RELEASED_FILE)
    for i, argument in enumerate(arguments):
        np.save(f"in{i}.npy", argument)
    command(f"run step.pnx in0.npy in1.npy in2.npy {outputs(4)}")
    for results in (through_jax, [np.load(f"out{i}.npy") for i in range(4)]):
        for result, wanted in zip(results, expected, strict=True):
            assert_allclose(np.asarray(result, float), wanted, atol=2e-3)


def test_bench_feeds_donated_results_back(command):
    Path("donating.mlir").write_text(
        SCALE.replace(">) -> (", "> {tf.aliasing_output = 0 : i32}) -> (")
    )
    lines = command(f"run donating.mlir x.npy --bench {outputs(2)}").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["load", "first", "fastest", "median", "runs"]
    assert int(lines[-1].split()[1]) >= 5
    assert_array_equal(np.load("out0.npy"), 10 * X)


@pytest.mark.parametrize("function", [jnp.ravel, jnp.flip])
def test_arguments_take_the_programs_layout_in_every_run(command, function):
    """Neither result can stand in for the argument that is donated to it."""
    columns = Format(Layout((1, 0)), jax.device_put(X).sharding)
    text = jax.jit(function, in_shardings=columns).lower(X).as_text()
    Path("laid.mlir").write_text(text.replace("{mhlo.lay", "{jax.buffer_donor = true, mhlo.lay", 1))
    command("run laid.mlir x.npy --bench -o out.npy")
    assert_array_equal(np.load("out.npy"), function(X))


@once
@pytest.mark.parametrize(
    ("second", "status", "message"),
    [
        ("absent/b.npy", 1, "cannot write absent/b.npy: No such file"),
        ("x.npy/b.npy", 1, "Not a directory"),
        (".", 1, "Is a directory"),
        ("-", 2, "must be a path"),
        ("./x.npy", 2, "two outputs are ./x.npy"),
        ("./scale.mlir", 2, "is the program itself"),
    ],
)
def test_a_bad_output_leaves_every_file_as_it_was(command, second, status, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in command(f"run scale.mlir x.npy -o x.npy -o {second}", status).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@once
def test_an_output_replaces_a_file_whole_or_not_at_all(command):
    Path("kept.pnx").write_text("old")
    Path("kept.pnx").chmod(0o660)
    Path("link.pnx").symlink_to("kept.pnx")
    Path("broken.mlir").write_text(SCALE.replace("%x, %c", "%x, %d"))
    assert "broken.mlir:3:31: " in command("compile broken.mlir -o link.pnx", 1).stderr
    assert Path("kept.pnx").read_text() == "old"
    with open("kept.pnx") as reader:
        command("compile scale.mlir -o link.pnx")
        assert reader.read() == "old"
    assert Path("link.pnx").is_symlink()
    assert stat.S_IMODE(Path("kept.pnx").stat().st_mode) == 0o660

    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        command("run kept.pnx x.npy -o pipe -o out.npy")
        assert_array_equal(np.load(io.BytesIO(pipe.read())), 10 * X)
    assert not list(Path().glob("*.part"))


# NumPy's files.

TYPES = {
    "i1": "?",
    **{f"i{8 * size}": f"i{size}" for size in (1, 2, 4, 8)},
    **{f"ui{8 * size}": f"u{size}" for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": f"f{size}" for size in (2, 4, 8)},
    "complex<f32>": "c8",
    "complex<f64>": "c16",
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    "i4": ml_dtypes.int4,
}


def identity(types):
    names = ", ".join(f"%x{i}" for i in range(len(types)))
    parameters = ", ".join(f"%x{i}: {type}" for i, type in enumerate(types))
    listed = ", ".join(types)
    return f"func.func @main({parameters}) -> ({listed}) {{ return {names} : {listed} }}"


@once
@pytest.mark.parametrize(("version", "layout"), [(1, "C<"), (2, "F<"), (3, "C>"), (1, "F>")])
def test_npy_files_read_as_numpy_wrote_them(command, version, layout):
    random, arrays, types = np.random.default_rng(0), [], []
    for name, dtype in TYPES.items():
        for shape in ((), (5,), (2, 3, 4), (3, 0, 2)):
            values = np.asarray(random.integers(0, 7, shape) * (1.25 + 0.5j))
            array = (values if "complex" in name else values.real).astype(dtype)
            stored = array.dtype.newbyteorder(layout[1]) if isinstance(dtype, str) else dtype
            with open(f"in{len(arrays)}.npy", "wb") as file:
                npy.write_array(file, array.astype(stored, order=layout[0]), (version, 0))
            arrays.append(array)
            types.append(f"tensor<{''.join(f'{size}x' for size in shape)}{name}>")
    Path("identity.mlir").write_text(identity(types))
    inputs = " ".join(f"in{i}.npy" for i in range(len(arrays)))
    command(f"run identity.mlir {inputs} {outputs(len(arrays))}", PINION_BACKEND="sim")
    for i, array in enumerate(arrays):
        result = np.load(f"out{i}.npy")
        result = result.view(array.dtype) if result.dtype.kind == "V" else result
        assert_array_equal(result, array, strict=True)


def with_header(header, data=b""):
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header.encode() + data


def saved(array, save=np.save):
    save(file := io.BytesIO(), array)
    return file.getvalue()


@once
def test_headers_of_other_writers(command):
    header = '{ "shape":(2L,3L),"fortran_order" : False,\t"descr":"=f4"}'
    Path("other.npy").write_bytes(with_header(header, X.tobytes()))
    assert command("run scale.mlir other.npy").stdout == PRINTED


@once
@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (saved(X.astype(float)), "it holds f64[2,3], but must hold f32[2,3]"),
        (saved(X.T), "it holds f32[3,2], but must hold f32[2,3]"),
        (saved(X.astype(ml_dtypes.bfloat16)), "it holds bf16[2,3]"),
        (saved(X.astype(ml_dtypes.int4)), "it holds anonymous bytes"),
        (saved(X.astype("U3")), "it holds NumPy's type '<U3'"),
        (saved(X.astype(object)), "it holds NumPy's type '|O'"),
        (saved(np.zeros(2, "f4,i4")), "it holds records"),
        (saved(X, np.savez), "it is a .npz archive"),
        (saved(X, np.savetxt), "it is not a .npy file"),
        (saved(X)[:-1], "it ends after 23 of its 24 bytes"),
        (saved(X).replace(b"Y\1", b"Y\4"), "it has .npy version 4.0"),
        (saved(X).replace(b"(2, 3)", b"(2,-3)"), "expected a size at byte 63"),
        (with_header("{'descr': '<f4', 'shape': ()}"), "expected descr, fortran_order and shape"),
        (with_header(f"{{'shape': ({'9' * 20},)}}"), "expected a smaller size"),
        (saved(X).replace(b"(2, 3), }" + 20 * b" ", b"(4294967296,4294967296), }   "), "too large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_npy_file_is_refused(command, contents, message):
    Path("bad.npy").write_bytes(contents)
    failure = command("run scale.mlir bad.npy", 1).stderr
    assert failure.startswith("pinion: bad.npy (argument 0): ")
    assert message in failure


# Errors and help.


@once
@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("compile scale.mlir", 2, "one -o OUT.pnx"),
        ("compile scale.mlir -o absent/a.pnx", 1, "cannot write absent/a.pnx: No such file"),
        ("run", 2, "run takes a file"),
        ("run scale.mlir", 2, "one .npy file for each argument: 1"),
        ("run scale.mlir x.npy -o a.npy", 2, "gives 2 results"),
        ("run scale.mlir x.npy --device h100", 2, "run has no option --device"),
        ("run scale.mlir -xo a.npy", 2, "the option -x"),
        ("run x.npy", 1, "x.npy:1:1: "),
        ("run damaged.pnx", 1, "damaged.pnx: the stored executable is damaged"),
        ("run /dev/null", 1, "/dev/null: the program has no function @main"),
        ("run pair.mlir x.npy", 1, "runs on 2 devices"),
        ("doctor now", 2, "takes no file"),
    ],
)
def test_errors(command, line, status, message):
    Path("damaged.pnx").write_bytes(RELEASED_FILE[:5000])
    Path("pair.mlir").write_text(f"module attributes {{mhlo.num_replicas = 2 : i32}} {{{SCALE}}}")
    done = command(line, status)
    assert message in done.stderr
    assert not done.stdout


def test_a_program_without_results_reports_its_failure(command):
    Path("prints.mlir").write_text(jax.jit(lambda x: jax.debug.print("{}", x)).lower(X).as_text())
    assert "no host callback" in command("run prints.mlir x.npy", 1).stderr


@once
@pytest.mark.parametrize("name", ["compile", "run", "explain", "calibrate", "doctor"])
def test_each_command_has_its_help(command, name):
    assert command(f"{name} --help").stdout.startswith(f"Usage: pinion {name}")
    assert f"\n{name} " in command("--help").stdout


@once
def test_doctor_names_what_is_too_old_and_what_is_needed(command, tmp_path):
    functions = "Create Destroy AddData Complete GetLinkedCubin GetErrorLog GetInfoLog"
    names = [f"nvJitLink{name}{size}" for name in functions.split() for size in ("", "Size")]
    Path("old.c").write_text(
        "int nvJitLinkVersion(unsigned *a, unsigned *b) { *a = 12; *b = 4; return 0; }\n"
        "int cuDriverGetVersion(int *version) { *version = 12020; return 0; }\n"
        + "".join(f"int {name}(void) {{ return 1; }}\n" for name in names)
    )
    for name in ("libnvJitLink.so.13", "libcudnn.so.9", "libcuda.so.1"):
        child.run("cc", "-shared", "-fPIC", "old.c", "-o", name)

    report = command("doctor", libraries=tmp_path, PINION_BACKEND="sim", CC="absent").stdout
    report = " ".join(report.split())
    assert f"nvJitLink 12.4, {tmp_path}/libnvJitLink.so.13" in report
    assert re.search(r"cuDNN is too old: it lacks \w+; install version 9 or later", report)
    assert "it supports CUDA 12.2, and Pinion needs 12.8" in report
    assert "install gcc or clang" in report
    assert "rocBLAS missing" not in report or Path("/dev/kfd").exists()
    assert report.endswith("A test program ran correctly on sim.")
    assert "needs 12.8" in command("doctor", 1, tmp_path, PINION_BACKEND="cuda").stderr
    failure = command("compile scale.mlir --device b200 -o a.pnx", 1, tmp_path).stderr
    assert "nvJitLink 12.4 is too old for sm_100; install version 12.8 or later" in failure
