"""jax.profiler traces, read back with XLA's own reader."""

import gzip
import json

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import child
from abi import CUDA, cc
from backend import ON_GPU

X = np.linspace(0, 1, 1 << 12, dtype=np.float32).reshape(64, 64)
TRIPS = 7

# Prints the ranges that Nsight would draw.
NVTX_TOOL = """
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
static int push(const char *name) { return puts(name); }
static int pop(void) { return puts("end"); }
int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table) {
  const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
  NvtxFunctionTable table;
  unsigned size;
  callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE, &table, &size);
  *table[NVTX_CBID_CORE_RangePushA] = (NvtxFunctionPointer)push;
  *table[NVTX_CBID_CORE_RangePop] = (NvtxFunctionPointer)pop;
  return 1;
}
"""


@jax.jit
def model(x, trips):
    ordered = jnp.sort(x)
    summed = lax.scan(lambda c, _: (jnp.cumsum(c, 0) / 64, None), ordered, length=TRIPS)[0]
    step = lambda s: (s[0] + 1, jnp.sort(s[1].T))  # noqa: E731 - one statement to a line.
    return lax.while_loop(lambda s: s[0] < trips, step, (0, summed))


def line_of(statement):
    return f"test_profiler.py:{model.__wrapped__.__code__.co_firstlineno + 1 + statement}"


def trace(folder, work, **options):
    """The events of the device's plane and of the host's."""
    with jax.profiler.trace(folder, **options), jax.profiler.TraceAnnotation("work"):
        jax.block_until_ready(work())
    (path,) = folder.glob("**/*.xplane.pb")
    events = {"/device": [], "/host": []}
    for plane in jax.profiler.ProfileData.from_file(str(path)).planes:
        side = events.get(plane.name.split(":")[0], [])
        side += [event for line in plane.lines for event in line.events]
    return sorted(events["/device"], key=lambda event: event.start_ns), events["/host"]


def named(events, op, statement):
    return [e for e in events if op in e.name and e.name.endswith(" at " + line_of(statement))]


@pytest.mark.parametrize("warm", [False, True])
def test_kernels_have_their_source_lines_and_times(tmp_path, warm):
    if warm:  # Its graphs are then older than the trace.
        jax.block_until_ready(model(X, 4))
    device, host = trace(tmp_path, lambda: [model(X, 4) for _ in range(2)])
    first, scans, last = (
        named(device, "sort", 1),
        named(device, "scan", 2),
        named(device, "sort", 3),
    )
    assert (len(first), len(scans), len(last)) == (2, 2 * TRIPS, 2 * 4)
    assert first[0].start_ns < scans[0].start_ns < last[0].start_ns < first[1].start_ns

    (work,) = [event for event in host if event.name == "work"]
    for event in first + scans + last:
        assert work.start_ns < event.start_ns < event.end_ns < work.end_ns
        stats = dict(event.stats)
        assert stats["hlo_module"] == "jit_model"
        assert stats["source"].startswith(__file__)


def test_kernels_have_their_named_scopes(tmp_path):
    inner = jax.jit(jax.named_scope("inner")(lambda x: jnp.sort(x)))

    def nested(x):
        with jax.named_scope("first"):
            x = inner(x)
        with jax.named_scope("second"):
            return inner(x.T)

    device, _ = trace(tmp_path, lambda: jax.jit(nested)(X))
    assert [dict(event.stats)["tf_op"] for event in device if "sort" in event.name] == [
        f"jit(nested)/{scope}/jit(<lambda>)/inner/jit(sort)/sort:" for scope in ("first", "second")
    ]


def test_the_file_for_perfetto_has_the_kernels(tmp_path):
    trace(tmp_path, lambda: model(X, 1), create_perfetto_trace=True)
    (path,) = tmp_path.glob("**/perfetto_trace.json.gz")
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    devices = {e["pid"] for e in events if "/device:" in str(e.get("args", {}).get("name"))}
    sorts = [e for e in events if e.get("pid") in devices and e["name"].endswith(line_of(1))]
    assert sorts
    assert all(event["dur"] > 0 for event in sorts)


def test_copies_have_their_sizes(tmp_path):
    device, _ = trace(
        tmp_path, lambda: np.asarray(jax.device_put(jax.device_put(X), may_alias=False))
    )
    sizes = {event.name: dict(event.stats).get("bytes") for event in device}
    assert sizes == dict.fromkeys(("MemcpyH2D", "MemcpyD2D", "MemcpyD2H"), X.nbytes)


@pytest.mark.skipif(not ON_GPU or not (CUDA / "nvtx3").exists(), reason="needs a GPU and NVTX")
def test_a_tool_that_injects_itself_gets_nvtx_ranges(tmp_path):
    tool = tmp_path / "tool.so"
    cc(NVTX_TOOL, CUDA, "-shared", "-fPIC", "-o", tool)
    code = "jax.jit(jnp.sort)(np.ones(100)).block_until_ready()"
    ranges = child.run_jax(code, NVTX_INJECTION64_PATH=str(tool))
    assert ranges[-4:] == ["jit_sort", "sort at <string>:2", "end", "end"]
