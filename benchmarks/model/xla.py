"""XLA:GPU's estimates of its own kernels, and their times by the profiler."""

import collections
import dataclasses
import re
import statistics
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp

from .shapes import Sample

_OPTIONS = {"xla_gpu_collect_cost_model_stats": True, "xla_gpu_enable_command_buffer": ""}
_INSTRUCTION = re.compile(
    r"^\s*(?:ROOT )?%?([\w.-]+) = .*\"reification_cost\":\[(.*?)\]", re.MULTILINE
)
_RUNS = 3


@dataclasses.dataclass
class Kernel:
    program: str
    name: str
    estimates: dict[str, float]  # Seconds, by estimator.
    measured: float

    def kindest(self) -> float:
        """XLA has several estimators. This takes the closest, with or without a launch."""
        options = [seconds + launch for seconds in self.estimates.values() for launch in (0, 1e-6)]
        return min(options, key=lambda seconds: abs(seconds - self.measured))


def estimates(hlo: str, clock_hz: float) -> Iterator[tuple[str, dict[str, float]]]:
    for name, costs in _INSTRUCTION.findall(hlo):
        found = {}
        for cost in re.findall(r"\{(.*?)\}", costs):
            fields = dict(re.findall(r'"(\w+)":"?([^",]*)', cost))
            seconds = float(fields.get("exec_time_us", 0)) * 1e-6
            cycles = float(fields.get("end_to_end_cycles", 0))
            found[fields.get("name") or "classic"] = seconds or cycles / clock_hz
        if found:
            yield name, found


def _device_times(folder: str) -> dict[tuple[str, str], float]:
    """The median time of each instruction of each module, over its executions."""
    (trace,) = Path(folder).rglob("*.xplane.pb")
    kernels = collections.defaultdict(list)
    for plane in jax.profiler.ProfileData.from_file(str(trace)).planes:
        for line in plane.lines if plane.name.startswith("/device:GPU") else ():
            for event in line.events if line.name.startswith("Stream") else ():
                stats = dict(event.stats)
                key = stats.get("hlo_module"), stats.get("hlo_op"), event.name
                kernels[key].append(event.duration_ns * 1e-9)
    times: dict[Any, float] = collections.defaultdict(float)
    for (module, op, _), seconds in kernels.items():
        times[module, op] += statistics.median(seconds)
    return times


def _on_device(leaf: Any, device: Any) -> Any:
    if not isinstance(leaf, jax.ShapeDtypeStruct):
        return jax.device_put(leaf, device)
    return jnp.full(leaf.shape, 0.37, leaf.dtype, device=device)


def measure(samples: list[Sample], clock_hz: float = 1.98e9) -> list[Kernel]:
    jax.config.update("jax_platforms", "cuda")
    device = jax.devices()[0]

    def prepare(number: int) -> tuple[Any, Any]:
        function, args = samples[number].build()

        def named(*args: Any) -> Any:
            return function(*args)

        named.__name__ = f"p{number}"
        args = jax.tree.map(lambda leaf: _on_device(leaf, device), args)
        return jax.jit(named).lower(*args).compile(_OPTIONS), args

    with ThreadPoolExecutor() as pool:
        programs = list(pool.map(prepare, range(len(samples))))
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder):
            for compiled, args in programs:
                for _ in range(_RUNS):
                    jax.block_until_ready(compiled(*args))
        times = _device_times(folder)
    return [
        Kernel(sample.name, name, found, times[f"jit_p{number}", name])
        for number, sample in enumerate(samples)
        for name, found in estimates(programs[number][0].as_text(), clock_hz)
        if times[f"jit_p{number}", name]
    ]
