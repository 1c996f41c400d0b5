"""Bundles of code for AMD's GPUs, as Clang's bundler reads them."""

import ctypes
import struct
import subprocess
from pathlib import Path

import pytest

from pinion import library

BUNDLERS = sorted(Path("/usr/bin").glob("clang-offload-bundler*"))

pytestmark = [pytest.mark.once, pytest.mark.skipif(not BUNDLERS, reason="needs Clang's bundler")]


class Part(ctypes.Structure):
    _fields_ = (("chip", ctypes.c_char_p), ("code", ctypes.c_char_p), ("size", ctypes.c_size_t))


class Packed(ctypes.Structure):
    _fields_ = (("code", ctypes.c_void_p), ("size", ctypes.c_size_t))


def code_object(contents):
    amd = 224
    return struct.pack("<16sHH44x", b"\x7fELF\2\1\1", 3, amd) + contents


def test_each_chip_gets_its_own_code_back(tmp_path):
    chips = {"gfx90a": b"mi210", "gfx942": b"mi300x", "gfx1100": b"rx7900xtx"}
    codes = {name: code_object(chip * 1000) for name, chip in chips.items()}
    parts = (Part * 3)(*(Part(chips[name], code, len(code)) for name, code in codes.items()))
    packed, bundle = Packed(), tmp_path / "bundle"
    library.call("pn_pack_code", parts, len(parts), ctypes.byref(packed))
    bundle.write_bytes(ctypes.string_at(packed.code, packed.size))
    ctypes.CDLL(None).free(ctypes.c_void_p(packed.code))
    for name, code in codes.items():
        target = f"--targets=hipv4-amdgcn-amd-amdhsa--{name}"
        files = f"--inputs={bundle}", f"--outputs={tmp_path / name}"
        subprocess.run([BUNDLERS[-1], "--unbundle", "--type=o", target, *files], check=True)
        assert (tmp_path / name).read_bytes() == code
        assert bundle.read_bytes().index(code) % 4096 == 0
