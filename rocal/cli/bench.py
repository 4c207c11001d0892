"""Measures a pipeline's rate and its stages, and says what limits it and what to change."""

import argparse
from collections.abc import Iterator

from rocal.cli.location import start_of
from rocal.cli.measure import measure
from rocal.cli.output import FILE, Outcome, check_folder_of, counted
from rocal.cli.target import Defaults, add_target_arguments, opened
from rocal.cli.verdict import Measurements, Verdict, judge
from rocal.errors import ArgumentError
from rocal.graph.arguments import number
from rocal.views.spans import START

_DEFAULTS = Defaults(images=256, clips=8, frames=16, fills=True)
_LONGEST_SECONDS = 86400
_PLACES = {"python": "Python", "threads": "threads", "gpu": "GPU"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser, _DEFAULTS)
    add = parser.add_argument
    add("--seconds", type=float, default=5.0, help="how long to measure the rate (default: 5)")
    add("--trace", help="write a timeline that Perfetto opens", **FILE)


def run(options: argparse.Namespace) -> Outcome:
    seconds = number("--seconds", options.seconds, 0, _LONGEST_SECONDS)
    check_folder_of(options.trace)
    if options.trace and not START.encode().startswith(start_of(options.trace, len(START))):
        raise ArgumentError(f"{options.trace} exists and is no trace: give another --trace")
    with opened(options, _DEFAULTS) as target:
        measured = measure(target.pipe, target.started, seconds, options.trace)
        device = target.pipe.engine.backend.describe()
    verdict = judge(measured)
    report = target.report() | {
        "device": "gpu" if measured.on_gpu else "cpu",
        "threads": measured.threads,
        "batch_size": target.pipe.engine.settings.batch_size,
        "first_batch_seconds": measured.first_batch_seconds,
        "batches": measured.batches,
        "samples_per_second": measured.batch_size / measured.seconds,
        "seconds_per_batch": measured.seconds,
        "busy": {"python": measured.python_load, "threads": measured.thread_load},
        "stages": [stage._asdict() for stage in measured.stages],
        **verdict._asdict(),
        "trace": options.trace,
    }
    lines = [*target.lines(), f"{device}; {counted(round(measured.batch_size), 'sample')} a batch"]
    lines += _lines(measured, verdict)
    if options.trace:
        lines.append(f"Wrote {options.trace}")
    return Outcome(report, lines)


def _lines(measured: Measurements, verdict: Verdict) -> Iterator[str]:
    rate, each = measured.batch_size / measured.seconds, measured.seconds * 1e3
    yield ""
    yield f"First batch  {measured.first_batch_seconds:.2f} s"
    yield f"Rate         {rate:,.{0 if rate > 100 else 1}f} samples/s, {each:,.2f} ms a batch"
    threads = counted(measured.threads, "thread")
    yield f"Busy         Python {measured.python_load:.0%}, {threads} {measured.thread_load:.0%}"
    yield ""
    yield "ms a batch  Where    Stage"
    for stage in measured.stages:
        yield f"{stage.seconds * 1e3:10,.2f}  {_PLACES[stage.place]:8} {stage.name}"
    yield ""
    yield verdict.summary
    yield from (f"- {advice}" for advice in verdict.advice)
    if measured.epochs > 1 and measured.source != "python":
        times = counted(measured.epochs, "time")
        yield ""
        yield f"It read the data {times}, so this may time the cache, not storage."
