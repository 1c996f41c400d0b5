"""`pinion.explain`: its figures against ones worked out by hand, and against the runtime's."""

import json
import math
import re
import shutil
from html.parser import HTMLParser

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import pinion
from child import run, run_jax
from pinion.report import explain_stablehlo, lower

once = pytest.mark.once


def array(*shape, dtype=jnp.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


def only_step(function, *args, **options):
    (step,) = pinion.explain(function, *args, **options).steps
    return step


def layer(x, w):
    h = jax.nn.softmax(x @ w)
    return jnp.sort(h - h.mean(0), 1)


@once
@pytest.mark.parametrize(
    ("function", "shapes", "elements_moved", "flops"),
    [
        (lambda x, y: x + y, [(4096, 1024)] * 2, 3 << 22, 1 << 22),
        (lambda x: x[:1024] * 2, [(4096, 1024)], 2 << 20, 1 << 20),  # Only its part.
        (lambda x: (x + 1, -x), [(4096, 1024)], 3 << 22, 2 << 22),  # One read for both.
        (lambda x, b: x + b, [(4096, 1024), (1024,)], (2 << 22) + 1024, 1 << 22),
        (lambda x: x.sum(1), [(4096, 1024)], (1 << 22) + 4096, 1 << 22),
        (lambda a, b: a @ b, [(4096, 2048), (2048, 1024)], 14 << 20, 2 << 33),
    ],
)
def test_bytes_and_flops(function, shapes, elements_moved, flops):
    step = only_step(function, *(array(*shape) for shape in shapes))
    assert (step["bytes"], step["flops"]) == (4 * elements_moved, flops)


@once
def test_an_update_in_place_costs_only_the_update():
    update = jax.jit(lambda x, u, i: lax.dynamic_update_slice(x, u, (i, 0)), donate_argnums=0)
    report = pinion.explain(update, array(65536, 1024), array(8, 1024), 5)
    assert sum(step["bytes"] for step in report.steps) == pytest.approx(2 * 8 * 4096, rel=0.01)
    assert report.peak_bytes == pytest.approx(65536 * 4096, rel=0.001)


@once
@pytest.mark.parametrize(
    ("device", "peak_bandwidth"),
    [
        *[("h100", 3.352e12), ("h200", 4.8e12), ("a100", 2.039e12), ("l4", 0.3e12)],
        *[("rtx4090", 1.008e12), ("b200", 7.7e12), ("mi300x", 5.3e12)],
    ],
)
def test_a_large_copy_is_bound_by_each_devices_memory(device, peak_bandwidth):
    report = pinion.explain(jnp.negative, array(1 << 29), device=device)
    assert report.steps[0]["bound"] in ("memory", "cache")
    assert 0.75 < (1 << 32) / peak_bandwidth / report.seconds < 1
    assert ("estimates" in str(report)) == (device not in ("h100", "h200"))
    assert pinion.explain(layer, array(4096, 512), array(512, 512), device=device).seconds > 0


@once
def test_what_bounds_a_step():
    def sines(x):
        for _ in range(20):
            x = jnp.sin(x)
        return x

    assert only_step(sines, array(1 << 24))["bound"] == "compute"
    assert only_step(jnp.negative, array(8))["bound"] == "latency"
    assert only_step(jnp.dot, *[array(4096, 4096, dtype=jnp.bfloat16)] * 2)["bound"] == "compute"


@once
def test_steps_name_their_lines_and_why_they_are_apart():
    steps = pinion.explain(layer, array(8192, 1024), array(1024, 1024)).steps
    first = layer.__code__.co_firstlineno
    assert steps[0]["sources"] == [f"{__file__}:{first + 1}"]
    assert f"{__file__}:{first + 2}" in steps[-1]["sources"]
    assert steps[1]["not_fused"] == "with step 1: that step is a library call"
    assert all(step["not_fused"] for step in steps[1:])
    for step in steps[1:]:
        assert int(re.match(r"with step (\d+)", step["not_fused"])[1]) < step["step"]


@once
@pytest.mark.parametrize("width", [32, 2048], ids=["in a kernel", "between kernels"])
def test_loops_are_priced_by_their_iterations(width):
    def loop(trips, x, w):
        return lax.fori_loop(0, trips, lambda _, x: jnp.tanh(x @ w), x)

    args = array(width // 32, width), array(width, width)
    known = [pinion.explain(jax.jit(loop, static_argnums=0), n, *args) for n in (100, 200)]
    each = (known[1].seconds - known[0].seconds) / 100
    assert known[0].data["unknown_loops"] == 0
    unknown = pinion.explain(loop, 100, *args)
    (step,) = [step for step in unknown.steps if step["iteration_seconds"]]
    assert 0.7 * each < step["iteration_seconds"] < 1.5 * each + 1e-5 * (width > 32)
    assert unknown.seconds < known[0].seconds / 5
    assert "one iteration" in str(unknown).splitlines()[0]


@once
def test_the_peak_lists_its_largest_buffers():
    def outer_product_squared(x):
        wide = jnp.sort(x[:, None] * x)
        return (wide @ wide)[0, 0]

    report = pinion.explain(outer_product_squared, array(16384), device="l4")
    memory = report.data["memory"]
    assert memory["largest"][0]["bytes"] >= 1 << 30
    assert sum(memory[part] for part in ("arguments", "results", "constants", "scratch")) == (
        report.peak_bytes
    )
    live = [step["live_bytes"] for step in report.steps]
    assert live[memory["peak_step"] - 1] == max(live) <= report.peak_bytes
    assert "does not fit" in str(pinion.explain(jnp.negative, array(1 << 32), device="l4"))


def test_measuring_times_each_step_and_agrees_on_memory():
    def program(x, w, unused, trips, key):
        x = lax.fori_loop(0, trips, lambda _, x: layer(x, w), x)
        return lax.cond(trips > 0, jnp.sort, jnp.cumsum, x[0]), x + jax.random.uniform(key)

    x, w = np.ones((64, 48), np.float32), np.ones((48, 48), np.float32)
    donating = jax.jit(program, donate_argnums=0)
    report = pinion.explain(donating, x, w, 1.0, trips=3, key=jax.random.key(0), measure=True)
    working = [step for step in report.steps if step["kind"] in ("kernel", "library")]
    untaken = [step for step in working if "scan" in step["operations"]]
    assert [step["measured_seconds"] for step in untaken] == [None]
    assert all(step["measured_seconds"] > 0 for step in working if step["runs"] == 1)
    assert report.measured_seconds > 0
    assert report.data["measured_peak_bytes"] == pytest.approx(report.peak_bytes, rel=0.02)


def test_measuring_passes_closed_over_arrays():
    table = np.arange(5000, dtype=np.float32)
    assert pinion.explain(lambda unused, x: x + table, 0, 1.0, measure=True).measured_seconds > 0


def test_a_callback_is_explained_but_not_measured():
    def show(x):
        jax.debug.print("{}", x)

    assert "transfer" in [step["kind"] for step in pinion.explain(show, 1.0).steps]
    with pytest.raises(NotImplementedError, match="calls the host"):
        pinion.explain(show, 1.0, measure=True)


def test_a_loop_of_unknown_length_is_not_run_on_made_up_values():
    with pytest.raises(RuntimeError, match="needs every argument's values"):
        pinion.explain(lambda x: lax.while_loop(lambda x: x < 9, jnp.sin, x), array(), measure=True)


@once
def test_no_priced_schedule_is_predicted_to_be_much_better_than_the_choice():
    program, _ = lower(jax.nn.softmax, array(4096, 3000))
    times = []
    with pytest.raises(LookupError, match="no schedule"):
        while True:
            times.append(explain_stablehlo(program, device="h100", schedule=len(times)).seconds)
    assert len(set(times)) > 10
    assert times[0] < 1.1 * min(times)


@once
def test_it_works_where_jax_does_not_run_on_pinion():
    code = """
        import pinion
        report = pinion.explain(jnp.linalg.cholesky, jax.ShapeDtypeStruct((512, 512), "float32"))
        print(jax.default_backend(), "cholesky" in [step["operations"] for step in report.steps])
    """
    assert run_jax(code, JAX_PLATFORMS="cpu") == ["cpu True"]


@once
def test_a_program_with_no_steps():
    report = explain_stablehlo(b"func.func @main() { return }", device="h100")
    assert (report.seconds, report.steps) == (0, [])
    assert not re.search(r"\b(nan|inf)\b", str(report) + report.html())


# The page.

NAME = "<img src=x onerror='document.title=1'>&amp;\"é\\"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

# Reports what the browser made of the page in a frame.
PROBE = """<iframe src="report.html" width=1100></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (query) => [...page.querySelectorAll(query)];
  const box = (e) => e.getBoundingClientRect();
  const inside = (a, b) => a.left >= b.left - 1 && a.right <= b.right + 1 &&
                           a.top >= b.top - 1 && a.bottom <= b.bottom + 1;
  document.querySelector("pre").textContent = JSON.stringify({
    heading: all("h1")[0].textContent,
    sources: all("#steps small[title]").map((e) => e.title.trim()),
    foreign: all("img, script").length,
    widths: all("#timeline rect").map((e) => box(e).width),
    dots: ["#roofline", "#accuracy"].map((id) => all(id + " circle").length),
    strays: all("svg a, svg text").filter((e) => !inside(box(e), box(e.closest("svg")))).length,
    dead_links: all("svg a").filter((e) => !page.querySelector(e.getAttribute("href"))).length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  });
}</script>"""


class Elements(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text = [], {}
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if self.tags:
            self.text.setdefault(self.tags[-1][0], data)


def oddly_named(**options):
    def f(x, w):
        return layer(jnp.cos(x), w)

    f.__code__ = f.__code__.replace(co_filename=NAME, co_firstlineno=0)
    program = jax.jit(f).lower(array(256, 256), array(256, 256)).as_text(debug_info=True)
    quoted = NAME.replace("\\", "\\\\").replace('"', '\\"')
    return explain_stablehlo(program.replace("@jit_f", f'@"{quoted}"').encode(), **options)


@once
def test_names_stay_text():
    report = oddly_named(device="h100")
    assert report.data["name"] == NAME
    assert report.steps[0]["sources"] == [f"{NAME}:1"]
    (frame,) = Elements(report._repr_html_()).tags
    page = Elements(frame[1]["srcdoc"])
    assert page.text["h1"] == f"{NAME} on h100"
    assert not [tag for tag, attributes in page.tags if tag == "script" or "src" in attributes]


@once
def test_ffi_targets_and_the_files_in_notes_stay_text():
    def g(x):
        return lax.sort(x)

    g.__code__ = g.__code__.replace(co_filename=NAME)
    mesh = jax.sharding.AbstractMesh((2,), ("x",), (jax.sharding.AxisType.Auto,))
    split = jax.NamedSharding(mesh, jax.P("x"))
    call = pinion.explain(lambda x: jax.ffi.ffi_call(f"{NAME}\x01", array(4))(x), array(4))
    gather = pinion.explain(g, jax.ShapeDtypeStruct((64,), np.float32, sharding=split))
    assert call.steps[0]["operations"] == f"{NAME}?"
    assert NAME in gather.data["notes"][0]
    assert "<img" not in call.html() + gather.html()


@once
def test_control_characters_and_stray_bytes_in_names_are_replaced():
    program = b'module @"a\\1B[2J\\FFb\\0A" { func.func @main() { return } }'
    assert explain_stablehlo(program, device="h100").data["name"] == "a?[2J?b?"


@once
@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_the_page_in_a_browser(tmp_path):
    report = oddly_named(meter=pinion.report.Meter())
    (tmp_path / "report.html").write_text(report.html())
    (tmp_path / "probe.html").write_text(PROBE)
    flags = "--headless", "--no-sandbox", "--allow-file-access-from-files", "--dump-dom"
    quiet = "--disable-background-networking", f"--user-data-dir={tmp_path}/profile"
    dom = run(CHROMIUM, *flags, *quiet, (tmp_path / "probe.html").as_uri(), timeout=120)
    seen, steps = json.loads(Elements(dom).text["pre"]), report.steps
    assert seen["heading"] == f"{NAME} on {report.data['device']}"
    assert seen["sources"][0] == f"{NAME}:1"
    assert seen["dots"] == [sum(step["flops"] > 0 for step in steps), len(steps)]
    times = [step["seconds"] - step["hidden_seconds"] for step in steps]
    times += [step["measured_seconds"] for step in steps]
    scale = math.fsum(seen["widths"]) / math.fsum(times)
    assert seen["widths"] == pytest.approx([scale * time for time in times], abs=0.1)
    assert not any(seen[fault] for fault in ("foreign", "strays", "dead_links", "overflows"))
