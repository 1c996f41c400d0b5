"""The C library as users get it: installed by CMake, and used from outside the checkout."""

import math
import os
import re
import shlex
import shutil
import sys

import pytest

from checkout import BUILD, ROOT
from child import run

pytestmark = pytest.mark.once

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
SETTLED = " 0.0 25.0 50.0 75.0 100.0"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installed tree, moved away from where it was installed."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture(scope="module")
def library(prefix):
    (path,) = prefix.rglob("libpinion.so")
    return path


def build_example(name, prefix, folder):
    """Returns the program."""
    source = shutil.copytree(ROOT / "examples" / name, folder / name)
    flags = f"-DCMAKE_C_FLAGS={' '.join(STRICT)}"
    run("cmake", "-S", source, "-B", folder / "build", f"-DCMAKE_PREFIX_PATH={prefix}", flags)
    run("cmake", "--build", folder / "build")
    return folder / "build" / name


def test_own_kernel_example(prefix, tmp_path):
    assert run(build_example("own_kernel", prefix, tmp_path)).splitlines()[1] == SETTLED


def test_run_model_example(prefix, tmp_path):
    program = build_example("run_model", prefix, tmp_path)
    exported, compiled = tmp_path / "model.mlirbc", tmp_path / "model.pnx"
    run(sys.executable, ROOT / "examples/run_model/export.py", exported)
    run(prefix / "bin/pinion", "compile", exported, "--device", "host", "-o", compiled)
    for model in exported, compiled:
        points = re.findall(r"model\((.*)\) = (.*)", run(program, model))
        assert len(points) == 8
        assert all(abs(math.sin(float(x)) - float(y)) < 2e-3 for x, y in points)


@pytest.mark.skipif(not shutil.which("pkg-config"), reason="needs pkg-config")
def test_pkg_config(library, tmp_path):
    flags = run(
        "pkg-config", "--cflags", "--libs", "pinion", PKG_CONFIG_PATH=library.parent / "pkgconfig"
    )
    run("cc", ROOT / "examples/own_kernel/main.c", "-o", tmp_path / "a", *shlex.split(flags))
    assert run(tmp_path / "a", LD_LIBRARY_PATH=library.parent).splitlines()[1] == SETTLED


def test_the_command_finds_its_library(prefix):
    assert "explain" in run(prefix / "bin/pinion", "--help", LD_LIBRARY_PATH=None)


@pytest.mark.parametrize(("compiler", "language"), [("cc", "c"), ("c++", "c++")])
def test_each_header_stands_alone(prefix, compiler, language):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    headers = sorted((prefix / "include/pinion").iterdir())
    assert [h.name for h in headers] == sorted(h.name for h in (ROOT / "include/pinion").iterdir())
    everything = [word for header in headers for word in ("-include", header)]
    standard = f"-std={language}11"
    for included in [*(["-include", header] for header in headers), everything]:
        options = [standard, *STRICT, "-fsyntax-only", "-I", prefix / "include", *included]
        run(compiler, *options, "-x", language, os.devnull)


def test_exactly_the_public_functions_are_exported(prefix, library):
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", library).split()
    text = "".join(header.read_text() for header in (prefix / "include/pinion").iterdir())
    declared = re.findall(r"^PN_API [^(;]*\b(\w+)\(", text, re.MULTILINE)
    assert set(exported) == {*declared, "GetPjrtApi"}


ASK_FOR_GPUS = """
import ctypes, os, sys
pinion, cuda = ctypes.CDLL(sys.argv[1]), ctypes.c_int()
pinion.pn_add_library_folder(os.fsencode(sys.argv[2]))
pinion.pn_platform_named(b"cuda", ctypes.byref(cuda))
pinion.pn_platform_device_count.restype = ctypes.c_void_p
pinion.pn_status_message.restype = ctypes.c_char_p
status = pinion.pn_platform_device_count(cuda, ctypes.byref(ctypes.c_int()))
print(pinion.pn_status_message(ctypes.c_void_p(status)).decode())
"""


def write_driver(path, library, version, error):
    """A stand-in whose cuInit fails. An old one has none of the functions that Pinion asks for."""
    names = set(re.findall(r"(?<=\0)cu[A-Z]\w+(?=\0)", library.read_bytes().decode("latin-1")))
    names = names - {"cuDriverGetVersion"} if version >= 12080 else set()
    result = 0 if version else error
    source = f"int cuDriverGetVersion(int *out) {{ *out = {version}; return {result}; }}"
    source += "".join(f"\nint {name}(void) {{ return {error}; }}" for name in names)
    path.with_suffix(".c").write_text(source)
    run("cc", "-shared", "-fPIC", path.with_suffix(".c"), "-o", path)


@pytest.mark.parametrize(
    ("version", "error", "visible", "words"),
    [
        (None, None, None, "cannot load the NVIDIA driver .* release 570 or later"),
        (12040, 0, None, "too old: it supports CUDA 12.4, and Pinion needs 12.8"),
        (0, 34, None, "toolkit's stub"),
        (13000, 100, None, "finds no GPU; check nvidia-smi"),
        (13000, 100, "7", "CUDA_VISIBLE_DEVICES='7' may be hiding"),
        (13000, 803, None, r"\(for CUDA 13.0\) does not match its kernel module"),
    ],
)
def test_a_driver_that_cannot_start_says_why(library, tmp_path, version, error, visible, words):
    driver = tmp_path / "libcuda.so.1"
    if version is None:
        driver.touch()
    else:
        write_driver(driver, library, version, error)
    said = run(sys.executable, "-c", ASK_FOR_GPUS, library, tmp_path, CUDA_VISIBLE_DEVICES=visible)
    assert re.search(words, said), said
