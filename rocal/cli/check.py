"""Decodes every sample, and lists damaged files, class counts and sizes."""

import argparse
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from rocal.cli.data import Data, hiding_nodes
from rocal.cli.findings import Findings
from rocal.cli.output import Outcome, Status, counted, in_bytes
from rocal.cli.recognise import DATA_HELP, add_data_options, recognise
from rocal.cli.script import names_script
from rocal.cli.sweep import check_all
from rocal.errors import ArgumentError
from rocal.graph.arguments import integer
from rocal.types import Media

_MAX_LINES = 20  # A longer list is shortened, unless it is of damage. --json has all of it.
_LINES_AT_EACH_END = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--threads", type=int, default=0, metavar="N", help="default: one a core")
    add_data_options(parser)


def run(options: argparse.Namespace) -> Outcome:
    if names_script(options.data):
        raise ArgumentError("check takes DATA: scripts are for preview and bench")
    threads, data = integer("--threads", options.threads, 0, 4096), recognise(options)
    with hiding_nodes():
        found = check_all(data, threads)
    report = _report(data, found)
    lines = [str(data), *_lines(report, "object" if found.has_objects else "sample")]
    return Outcome(report, lines, Status.DAMAGED if found.damaged else Status.OK)


def _report(data: Data, found: Findings) -> dict[str, Any]:
    damaged = sorted(found.damaged, key=lambda each: _in_natural_order(each[0]))
    return {
        "data": data.report(),
        "samples": found.samples,
        "sound": found.decoded,
        "frames": found.frames if data.media == Media.VIDEO else None,
        "bytes": found.nbytes,
        "sizes": _sizes(found.sizes),
        "shapes": [{"shape": list(s), "count": count} for s, count in found.shapes.most_common()],
        "seconds": _seconds(found.durations),
        "audio_formats": [
            {"sample_rate": rate, "channels": channels, "count": count}
            for (rate, channels), count in found.audio_formats.most_common()
        ],
        "classes": [
            {"label": label, "name": found.class_names.get(label), "count": found.labels[label]}
            for label in sorted({*found.labels, *found.class_names})
        ],
        "passed_over": [{"path": path, "reason": why} for path, why in sorted(found.passed_over)],
        "damaged": [{"path": path, "reason": why} for path, why in damaged],
    }


def _in_natural_order(path: str) -> list[str]:
    """A key that sorts record 2 before record 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path)]


def _sizes(sizes: Counter[tuple[int, int]]) -> dict[str, Any] | None:
    """The smallest, median and largest image, by their number of pixels."""
    if not sizes:
        return None
    ranked = sorted(sizes, key=lambda size: (size[0] * size[1], size))
    ends = np.cumsum([sizes[size] for size in ranked])
    median = ranked[np.searchsorted(ends, ends[-1] / 2)]
    chosen = {"smallest": ranked[0], "median": median, "largest": ranked[-1]}
    return {"distinct": len(sizes)} | {
        name: {"width": width, "height": height} for name, (height, width) in chosen.items()
    }


def _seconds(durations: list[float]) -> dict[str, float] | None:
    if not durations:
        return None
    return {
        "shortest": min(durations),
        "median": statistics.median(durations),
        "longest": max(durations),
        "total": sum(durations),
    }


def _lines(report: dict[str, Any], labelled: str) -> Iterator[str]:
    """The report as text. `labelled` is the word for what has a label: a sample or an object."""
    yield from _size_lines(report)
    if report["sound"]:
        frames = f", {counted(report['frames'], 'frame')}" if report["frames"] else ""
        each = in_bytes(report["bytes"] / report["sound"])
        yield f"Stored: {in_bytes(report['bytes'])}, {each} a sample{frames}"
    if classes := report["classes"]:
        counts = [each["count"] for each in classes]
        least = f"{min(counts):,} to " if min(counts) < max(counts) else ""
        yield f"Classes: {len(classes):,}, with {least}{counted(max(counts), labelled)} each"
        if len(classes) > _MAX_LINES:  # The two ends of the list then show how uneven they are.
            classes = sorted(classes, key=lambda each: -each["count"])
        rows = [(each["count"], each["name"] or f"label {each['label']}") for each in classes]
        yield from _shortened([f"{count:7,}  {name}" for count, name in rows])
    if passed := report["passed_over"]:
        yield f"Passed over: {len(passed):,}"
        yield from _shortened(["  {path}: {reason}".format(**each) for each in passed])
    if damaged := report["damaged"]:
        yield f"Damaged: {len(damaged):,}"
        yield from ("  {path}: {reason}".format(**each) for each in damaged)
    verdict = f"{len(damaged):,} damaged" if damaged else "no damage found"
    if split := report["data"]["split"]:
        yield f"Only the split {split!r} was checked. --split chooses another."
    yield f"Decoded {report['sound']:,} of {counted(report['samples'], 'sample')}: {verdict}."


def _size_lines(report: dict[str, Any]) -> Iterator[str]:
    """The sizes of images, the shapes of other arrays, or the lengths and formats of audio."""
    if sizes := report["sizes"]:
        smallest, median, largest = (
            "{width}x{height}".format(**sizes[key]) for key in ("smallest", "median", "largest")
        )
        spread = f"{smallest} to {largest}, median {median}"
        yield f"Sizes: {spread if sizes['distinct'] > 1 else f'all {median}'}"
    if shapes := report["shapes"]:
        yield f"Shapes: {len(shapes):,}"
        yield from _shortened(["{count:7,}  {shape}".format(**each) for each in shapes])
    if seconds := report["seconds"]:
        spread = "{shortest:,.2f} to {longest:,.2f} s, median {median:,.2f} s".format(**seconds)
        yield f"Lengths: {spread}, {_in_time(seconds['total'])} in all"
    if formats := report["audio_formats"]:
        yield f"Formats: {len(formats):,}"
        rows = [(f["count"], f["sample_rate"], counted(f["channels"], "channel")) for f in formats]
        yield from _shortened([f"{n:7,}  {rate:,} Hz, {channels}" for n, rate, channels in rows])


def _in_time(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds / 3600:,.1f} hours"
    return f"{seconds / 60:.1f} minutes" if seconds >= 60 else f"{seconds:.1f} s"


def _shortened(lines: list[str]) -> list[str]:
    if len(lines) <= _MAX_LINES:
        return lines
    gap = f"  ... {len(lines) - 2 * _LINES_AT_EACH_END:,} more, which --json lists"
    return [*lines[:_LINES_AT_EACH_END], gap, *lines[-_LINES_AT_EACH_END:]]
