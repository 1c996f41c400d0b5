"""The shape of the source tree."""

import graphlib
import re

import pytest

from checkout import ROOT

pytestmark = pytest.mark.once


COMPILER = {
    "ir",
    "read",
    "index",
    "partition",
    "passes",
    "model",
    "plan",
    "kernel",
    "codegen",
    "toolchain",
}

# What each folder of src may include, besides itself, base and the public headers.
USES = {
    "base": set(),
    "target": set(),
    "executable": {"target"},
    "ir": {"target"},
    "read": {"ir"},
    "index": {"ir"},
    "partition": {"ir"},
    "passes": {"ir", "index", "target"},
    "model": {"ir", "index", "target"},
    "plan": {"ir", "index", "model", "target", "executable"},
    "kernel": {"target"},
    "codegen": {"ir", "index", "plan", "kernel", "target", "executable"},
    "toolchain": {"kernel", "executable", "target"},
    "compile": COMPILER | {"executable", "target"},
    "device": {"executable", "target", "kernel"},
    "cluster": {"device", "executable", "target"},
    "runtime": {"cluster", "device", "executable", "target"},
    "explain": {"ir", "model", "plan", "kernel", "executable", "target"},
    "cli": set(),
    "api": {
        "compile",
        "toolchain",
        "explain",
        "runtime",
        "cluster",
        "device",
        "executable",
        "target",
    },
    "pjrt": {"api", "runtime", "target"},
}


def test_the_allowed_uses_have_no_cycle():
    assert len(list(graphlib.TopologicalSorter(USES).static_order())) == len(USES)


@pytest.mark.parametrize("folder", sorted(path.name for path in (ROOT / "src").iterdir()))
def test_a_folder_includes_only_what_it_may_use(folder):
    allowed = USES[folder] | {folder, "base", "pinion"}
    strays = [
        f"{file.relative_to(ROOT)} includes {header}"
        for file in (ROOT / "src" / folder).rglob("*.[ch]")
        for header in re.findall(r'#include "(.*)"', file.read_text())
        if "/" in header and header.split("/")[0] not in allowed
    ]
    assert strays == []


@pytest.mark.parametrize(
    ("folder", "later"),
    [(".", "buffers|ffi|programs"), ("buffers", "ffi|programs"), ("ffi", "programs")],
)
def test_the_runtime_is_layered(folder, later):
    files = list((ROOT / "src/runtime" / folder).glob("*.[ch]"))
    assert files
    assert [f.name for f in files if re.search(f'"runtime/({later})/', f.read_text())] == []


def test_one_package_holds_every_private_jax_name():
    private = re.compile(r"\bjax\._src\b|\bjaxlib\.\w|(from|import) jaxlib")
    users = {f.parent for f in (ROOT / "python").rglob("*.py") if private.search(f.read_text())}
    assert users == {ROOT / "python/pinion/compat"}
