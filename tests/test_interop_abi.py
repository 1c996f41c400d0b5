"""Our declarations of XLA's FFI, CUPTI and NVTX against the real headers."""

import os
import re

import jax
import pytest

from abi import CUDA, SOURCE, declared, includes, macro_structs, passed_alike, same_fields, verify

pytestmark = pytest.mark.once


def same_structs(header, macro, ours, theirs, after=None):
    """Checks the structs that `macro(name, upstream, fields)` declares, but for unused fields."""
    text = (SOURCE / header).read_text()
    if after:  # It has the macros.
        text = "".join(re.findall(r"#define(?:.*\\\n)*.*\n", (SOURCE / after).read_text())) + text
    structs = macro_structs(text, macro)
    return "".join(same_fields(ours + name, theirs + other, body) for name, other, body in structs)


@pytest.mark.skipif(jax.__version_info__ < (0, 12, 2), reason="its header lacks the newest calls")
def test_ffi():
    source = includes("runtime/ffi/abi.h", "base/foreign_call.h", "xla/ffi/api/c_api.h")
    source += same_structs("runtime/ffi/abi.h", "FFI_PLAIN", "ffi_", "XLA_FFI_")
    source += """
        #define TYPE(name, number) SAME(number, XLA_FFI_DataType_##name)
        #define SLOT(name) FIELD(ffi_api, XLA_FFI_Api, name, XLA_FFI_##name)
        FFI_DATA_TYPES(TYPE)
        FFI_CALLS(SLOT, SLOT, SLOT)
        SAME(FFI_API_MAJOR, XLA_FFI_API_MAJOR)
        SAME(offsetof(ffi_call_frame, future), XLA_FFI_CallFrame_STRUCT_SIZE)
        SAME(FFI_EXTENSION_METADATA, XLA_FFI_Extension_Metadata)
        SAME(FFI_BUFFER, XLA_FFI_ArgType_BUFFER)
        SAME(FFI_BUFFER, XLA_FFI_RetType_BUFFER)
        SAME(FFI_COMMAND_BUFFER_COMPATIBLE, XLA_FFI_HANDLER_TRAITS_COMMAND_BUFFER_COMPATIBLE)
        """
    for stage in ("INSTANTIATE", "PREPARE", "INITIALIZE", "EXECUTE"):
        source += f"SAME(FFI_{stage}, XLA_FFI_ExecutionStage_{stage})\n"
    for form in ("ARRAY", "DICTIONARY", "SCALAR", "STRING"):
        source += f"SAME(PN_FOREIGN_{form}, XLA_FFI_AttrType_{form})\n"
    verify(source, jax.ffi.include_dir())


@pytest.mark.skipif(not (CUDA / "cupti.h").exists(), reason="needs NVIDIA's headers")
def test_cupti_and_nvtx():
    prelude = includes("device/cuda/cupti.h", "cupti.h", "nvtx3/nvToolsExt.h")
    symbols = declared(prelude, CUDA, "PN_CUPTI_SYMBOLS(PLAIN) PN_NVTX_SYMBOLS(PLAIN)")
    source = prelude + passed_alike(prelude, CUDA, [s for s in symbols if s[1].strip() != "void"])
    source += same_structs("device/cuda/cupti.h", "PN_CUPTI_STRUCT", "pn_cupti_", "CUpti_")
    source += "#define CONSTANT(name, value) SAME(CUPTI_##name, value)\n"
    verify(source + "PN_CUPTI_CONSTANTS(CONSTANT)\n", CUDA)


@pytest.mark.skipif("PINION_PJRT_INCLUDE" not in os.environ, reason="set PINION_PJRT_INCLUDE")
def test_pjrt_extensions():
    names = {"gpu": "Gpu_Custom_Call", "ffi": "FFI", "stream": "Stream", "profiler": "Profiler"}
    source = includes(*(f"xla/pjrt/c/pjrt_c_api_{name}_extension.h" for name in names))
    source += includes(
        "pjrt/executables/ffi.h", "pjrt/buffers/streams.h", "pjrt/profiler/profiler.h"
    )
    for header in ("pjrt/executables/ffi.h", "pjrt/buffers/streams.h"):
        source += same_structs(header, "PJRT_PLAIN", "pjrt_", "PJRT_", after="pjrt/abi.h")
    source += same_structs(
        "pjrt/profiler/profiler.h", "PROFILER_STRUCT", "profiler_", "PLUGIN_Profiler_"
    )
    for name in names.values():
        source += f"SAME(PJRT_EXTENSION_{name.upper()}, PJRT_Extension_Type_{name})\n"
    table = (SOURCE / "pjrt/profiler/profiler.h").read_text()
    for call in re.findall(r"\(\*(\w+)\)\(", table):
        source += f"FIELD(pjrt_profiler_api, PLUGIN_Profiler_Api, {call}, {call})\n"
    source += """
        SAME(sizeof(pjrt_profiler_api), PLUGIN_Profiler_Api_STRUCT_SIZE)
        SAME(sizeof(pjrt_profiler_extension), sizeof(PJRT_Profiler_Extension))
        """
    verify(source, os.environ["PINION_PJRT_INCLUDE"])
