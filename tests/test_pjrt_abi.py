"""Our declarations of the PJRT ABI against the real header.

Set PINION_PJRT_INCLUDE to the folder that holds xla/pjrt/c/pjrt_c_api.h.
"""

import os
import re

import pytest

from abi import SOURCE, macro_structs, same_fields, verify
from checkout import ROOT

CONSTANTS = {
    "PJRT_MAJOR_VERSION": "PJRT_API_MAJOR",
    "PJRT_EXTENSION_LAYOUTS": "PJRT_Extension_Type_Layouts",
    "PJRT_EXTENSION_MEMORY_DESCRIPTIONS": "PJRT_Extension_Type_MemoryDescriptions",
    "PJRT_EXTENSION_SHARDINGS": "PJRT_Extension_Type_Shardings",
    "PJRT_STRING": "PJRT_NamedValue_kString",
    "PJRT_INT64": "PJRT_NamedValue_kInt64",
    "PJRT_INT64_LIST": "PJRT_NamedValue_kInt64List",
    "PJRT_FLOAT": "PJRT_NamedValue_kFloat",
    "PJRT_BOOL": "PJRT_NamedValue_kBool",
    "PJRT_LAYOUT_TILED": "PJRT_Buffer_MemoryLayout_Type_Tiled",
    "PJRT_LAYOUT_STRIDES": "PJRT_Buffer_MemoryLayout_Type_Strides",
}

PRELUDE = """
#include "xla/pjrt/c/pjrt_c_api_layouts_extension.h"
#include "xla/pjrt/c/pjrt_c_api_memory_descriptions_extension.h"
#include "xla/pjrt/c/pjrt_c_api_shardings_extension.h"
#include "xla/pjrt/c/pjrt_c_api_raw_buffer_extension.h"
#include "pjrt/calls.h"
#define TYPE(name, number) SAME(number, PJRT_Buffer_Type_##name)
#define SLOT(name) FIELD(pjrt_api, PJRT_Api, name, PJRT_##name)
typedef struct { pjrt_extension base; PJRT_LAYOUTS_CALLS(PJRT_SLOT, PJRT_SLOT) } layouts_api;
#define LAYOUTS_SLOT(name) FIELD(layouts_api, PJRT_Layouts_Extension, name, PJRT_##name)
PJRT_LAYOUTS_CALLS(LAYOUTS_SLOT, LAYOUTS_SLOT)
typedef struct { pjrt_extension base; PJRT_RAW_BUFFER_CALLS(PJRT_SLOT, PJRT_SLOT) } raw_buffer_api;
#define RAW_SLOT(name) FIELD(raw_buffer_api, PJRT_RawBuffer_Extension, name, PJRT_##name)
PJRT_RAW_BUFFER_CALLS(RAW_SLOT, RAW_SLOT)
SAME(PJRT_EXTENSION_RAW_BUFFER, PJRT_Extension_Type_RawBuffer)
PJRT_BUFFER_TYPES(TYPE)
PJRT_CALLS(SLOT, SLOT)
FIELD(pjrt_api, PJRT_Api, pjrt_api_version, pjrt_api_version)
_Static_assert(PJRT_MINOR_VERSION <= PJRT_API_MINOR, "the header is older than our declarations");
#if PJRT_API_MINOR == MINOR
SAME(sizeof(pjrt_api), sizeof(PJRT_Api))
#endif
"""


@pytest.mark.once
@pytest.mark.skipif("PINION_PJRT_INCLUDE" not in os.environ, reason="set PINION_PJRT_INCLUDE")
def test_declarations_match_the_header():
    header = "".join((SOURCE / "pjrt" / name).read_text() for name in ("abi.h", "memory_abi.h"))
    codes = re.findall(r"PN_(\w+) = \d+", (ROOT / "include/pinion/status.h").read_text())
    checks = [f"SAME({ours}, {theirs})" for ours, theirs in CONSTANTS.items()]
    checks += [f"SAME(PN_{code}, PJRT_Error_Code_{code})" for code in codes]
    declared = macro_structs(header, "PJRT_PLAIN")
    assert len(declared) == len(re.findall(r"^PJRT_(?:PLAIN|SIZED|ARGS)\(", header, re.MULTILINE))
    for name, upstream, body in declared:
        ours, theirs = f"pjrt_{name}", f"PJRT_{upstream}"
        checks.append(same_fields(ours, theirs, body))
        if not theirs.endswith(("_Args", "ExecuteOptions")):  # The others are used whole.
            checks.append(f"SAME(sizeof({ours}), sizeof({theirs}))")

    minor = re.search(r"PJRT_MINOR_VERSION = (\d+)", header)[1]
    source = f"#define MINOR {minor}\n" + PRELUDE + "\n".join(checks)
    verify(source, os.environ["PINION_PJRT_INCLUDE"])
