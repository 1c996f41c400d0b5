"""Scores the cost model on this machine's GPU, with programs that it was not fitted to."""

import argparse
import collections
import contextlib
import dataclasses
import itertools
import json
import multiprocessing
import os
import statistics
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from pinion.report import Meter, Report, explain_stablehlo, lower

from . import calibration, fusions, held_out, xla
from .shapes import Sample, samples

SHORTEST_SECONDS = 5e-6
HOPELESS = 3  # A schedule that is predicted to be so many times slower is not run.
PARTS = "kernels", "choices", "xla"


def print_errors(title: str, pairs: Iterable[tuple[float, float]]) -> None:
    errors = sorted(abs(predicted / measured - 1) for predicted, measured in pairs)
    if errors:
        figures = statistics.mean(errors), statistics.median(errors), errors[len(errors) * 9 // 10]
        print(f"{title:34}{len(errors):6}", *(f"{figure:8.1%}" for figure in figures), flush=True)


def lowered(sample: Sample) -> tuple[bytes, Any]:
    function, args = sample.build()
    return lower(function, *args, contents=True)


def score_kernels(meter: Meter, chosen: list[Sample]) -> dict[str, Any]:
    def measure(program: tuple[bytes, Any]) -> Report:
        return explain_stablehlo(program[0], meter=meter, arguments=program[1])

    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(measure, map(lowered, chosen)))
    kinds = collections.defaultdict(list)
    for step in (step for report in reports for step in report.steps):
        if (step["measured_seconds"] or 0) > SHORTEST_SECONDS:
            kind = step["operations"] if step["kind"] == "library" else "generated"
            kinds[kind].append((step["seconds"], step["measured_seconds"]))
    print(f"{reports[0].data['measured_on']:34} count     mean   median      90%")
    print_errors("Kernels over 5 us", (pair for pairs in kinds.values() for pair in pairs))
    for kind, pairs in sorted(kinds.items(), key=lambda item: -len(item[1])):
        print_errors(f"  {kind}", pairs)
    print_errors("Whole programs", ((r.seconds, r.data["measured_seconds"]) for r in reports))
    print_errors("Peak memory", ((r.peak_bytes, r.data["measured_peak_bytes"]) for r in reports))
    return {sample.name: report.data for sample, report in zip(chosen, reports, strict=True)}


def contenders(program: bytes, device: str) -> list[int]:
    """The planner's choice, which is 0, and the other schedules that it priced."""
    predicted = []
    with contextlib.suppress(LookupError):
        for schedule in itertools.count():
            predicted.append(explain_stablehlo(program, device=device, schedule=schedule).seconds)
    return [n for n, seconds in enumerate(predicted) if seconds < HOPELESS * predicted[0]]


def score_choices(meter: Meter, device: str, chosen: list[Sample]) -> dict[str, Any]:
    def measure(program: bytes, schedule: int) -> float:
        report = explain_stablehlo(program, device=device, meter=meter, schedule=schedule)
        return float(report.data["measured_seconds"])

    trials = {}
    with ThreadPoolExecutor() as pool:
        runs = [
            [pool.submit(measure, program, n) for n in contenders(program, device)]
            for program, _ in map(lowered, chosen)
        ]
        for sample, futures in zip(chosen, runs, strict=True):
            times = trials[sample.name] = [future.result() for future in futures]
            print(
                f"  {sample.name:32}{len(times) - 1:6} {times[0] / min(times) - 1:8.1%}", flush=True
            )
    print_errors("Choice, over the best tried", ((t[0], min(t)) for t in trials.values()))
    return trials


def score_xla(chosen: list[Sample]) -> list[dict[str, Any]]:
    """In a process without Pinion, whose profiler would keep XLA's from the GPU."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        measured = pool.submit(xla.measure, chosen).result()
    kernels = [kernel for kernel in measured if kernel.measured > SHORTEST_SECONDS]
    print_errors("XLA, by its closest estimator", ((k.kindest(), k.measured) for k in kernels))
    for name in sorted({name for kernel in kernels for name in kernel.estimates}):
        having = [kernel for kernel in kernels if name in kernel.estimates]
        print_errors(f"  {name}", ((k.estimates[name], k.measured) for k in having))
    return [dataclasses.asdict(kernel) for kernel in kernels]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.model", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--count", type=int, default=8, help="shapes for each program")
    parser.add_argument("--xla-count", type=int, default=1, help="how many of those XLA runs")
    parser.add_argument("--seed", type=int, default=0, help="draws other shapes")
    parser.add_argument("--device", default="h200", help="the profile to choose schedules for")
    parser.add_argument("--calibration", action="store_true", help="runs the programs for fitting")
    parser.add_argument("--json", type=Path, help="saves the model's inputs and every time")
    options = parser.parse_args()
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

    families = calibration.FAMILIES if options.calibration else held_out.FAMILIES
    meter, results = Meter(), dict[str, Any]()
    if "kernels" in options.only:
        results["kernels"] = score_kernels(meter, samples(families, options.count, options.seed))
    if "choices" in options.only:
        results["choices"] = score_choices(
            meter, options.device, samples(fusions.FAMILIES, 3, options.seed)
        )
    if "xla" in options.only:
        results["xla"] = score_xla(samples(families, options.xla_count, options.seed))
    if options.json:
        options.json.write_text(json.dumps(results))


main()
