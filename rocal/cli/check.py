"""Decodes every sample, and lists damaged files, class counts and sizes."""

import argparse
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rocal.cli.data import Data, hiding_nodes
from rocal.cli.formats.shards import Shards, odd_shards, with_own_keys
from rocal.cli.output import Outcome, Status, counted, in_bytes
from rocal.cli.recognise import DATA_HELP, add_data_options, recognise
from rocal.cli.script import names_script
from rocal.cli.sweep import Findings, check_all
from rocal.errors import ArgumentError
from rocal.graph.arguments import integer
from rocal.loaders.formats.records.specs import listed
from rocal.loaders.stores.urls import shown

_SHOWN = 20  # Classes, and files that are passed over. --json has them all.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    parser.add_argument("--threads", type=int, default=0, metavar="N", help="default: one a core")
    add_data_options(parser)


def run(options: argparse.Namespace) -> Outcome:
    if names_script(options.data):
        raise ArgumentError("check takes DATA: scripts are for preview and bench")
    threads, data = integer("--threads", options.threads, 0, 4096), recognise(options)
    with hiding_nodes():
        if isinstance(data, Shards):
            found, passed_over = _check_shards(data, threads)
            found.damaged += [(s, "it is missing from its series") for s in data.missing_shards]
        else:
            found, passed_over = check_all(data, threads), []
        if found.files is not None:
            passed_over += data.passed_over(found.files)
    damaged = sorted(found.damaged, key=lambda each: _in_natural_order(each[0]))
    report = {
        "data": data.report(),
        "samples": found.samples,
        "sound": found.sizes.total() + found.shapes.total(),
        "frames": found.frames if data.is_video else None,
        "bytes": found.nbytes,
        "sizes": _sizes(found.sizes),
        "shapes": [{"shape": list(s), "count": count} for s, count in found.shapes.most_common()],
        "classes": [
            {"label": label, "name": found.class_names.get(label), "count": found.labels[label]}
            for label in sorted({*found.labels, *found.class_names})
        ],
        "passed_over": [{"path": p, "reason": why} for p, why in sorted(passed_over)],
        "damaged": [{"path": path, "reason": reason} for path, reason in damaged],
    }
    lines = list(_lines(data, report, "object" if found.has_objects else "sample"))
    return Outcome(report, lines, Status.DAMAGED if damaged else Status.OK)


def _check_shards(data: Shards, threads: int) -> tuple[Findings, list[tuple[str, str]]]:
    """Shards with other fields than the rest are not damaged: each is read by its own keys, and
    its labels are not counted. The list has those that hold no images."""
    found, unread = check_all(data, threads), []
    odd = odd_shards(data, found.failed_shards)
    if not (odd and (usual := [shard for shard in data.shards if shard not in odd])):
        return found, []
    found = check_all(replace(data, shards=usual), threads)
    found.files = iter(data.shards)
    for shard, fields in odd.items():
        try:
            more = check_all(with_own_keys(replace(data, shards=[shard]), fields), threads)
        except ArgumentError as error:
            unread.append((shown(shard), str(error)))
            continue
        found.samples += more.samples
        found.nbytes += more.nbytes
        found.sizes += more.sizes
        found.damaged += more.damaged
    shard, fields = next(iter(odd.items()))
    warnings.warn(
        f"the fields differ in {len(odd):,} of {len(data.shards):,} files, so one reader cannot "
        f"take them all, and the classes leave those out. {shown(shard)} has {listed(fields)}",
        stacklevel=1,
    )
    return found, unread


def _in_natural_order(path: str) -> list[str]:
    """Record 2 comes before record 10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path)]


def _sizes(sizes: Counter[tuple[int, int]]) -> dict[str, Any] | None:
    """Images are ranked by their pixels."""
    if not sizes:
        return None
    ranked = sorted(sizes, key=lambda size: (size[0] * size[1], size))
    ends = np.cumsum([sizes[size] for size in ranked])
    places = {"smallest": 0, "median": int(np.searchsorted(ends, ends[-1] / 2)), "largest": -1}
    return {"distinct": len(sizes)} | {
        name: {"width": ranked[place][1], "height": ranked[place][0]}
        for name, place in places.items()
    }


def _lines(data: Data, report: dict[str, Any], noun: str) -> Iterator[str]:
    """`noun` is what has a label."""
    yield str(data)
    if sizes := report["sizes"]:
        smallest, median, largest = (
            "{width}x{height}".format(**sizes[key]) for key in ("smallest", "median", "largest")
        )
        spread = f"{smallest} to {largest}, median {median}"
        yield f"Sizes: {spread if sizes['distinct'] > 1 else f'all {median}'}"
    if shapes := report["shapes"]:
        yield f"Shapes: {len(shapes):,}"
        yield from _some(["{count:7,}  {shape}".format(**each) for each in shapes])
    if report["sound"]:
        frames = f", {counted(report['frames'], 'frame')}" if report["frames"] else ""
        each = in_bytes(report["bytes"] / report["sound"])
        yield f"Stored: {in_bytes(report['bytes'])}, {each} a sample{frames}"
    if classes := report["classes"]:
        counts = [each["count"] for each in classes]
        least = f"{min(counts):,} to " if min(counts) < max(counts) else ""
        yield f"Classes: {len(classes):,}, with {least}{counted(max(counts), noun)} each"
        if len(classes) > _SHOWN:  # The two ends show how uneven they are.
            classes = sorted(classes, key=lambda each: -each["count"])
        rows = [(each["count"], each["name"] or f"label {each['label']}") for each in classes]
        yield from _some([f"{count:7,}  {name}" for count, name in rows])
    if passed := report["passed_over"]:
        yield f"Passed over: {len(passed):,}"
        yield from _some(["  {path}: {reason}".format(**each) for each in passed])
    if damaged := report["damaged"]:
        yield f"Damaged: {len(damaged):,}"
        yield from ("  {path}: {reason}".format(**each) for each in damaged)
    verdict = f"{len(damaged):,} damaged" if damaged else "no damage found"
    yield f"Decoded {report['sound']:,} of {counted(report['samples'], 'sample')}: {verdict}."


def _some(lines: list[str]) -> list[str]:
    if len(lines) <= _SHOWN:
        return lines
    gap = f"  ... {len(lines) - _SHOWN // 2:,} more, which --json lists"
    return [*lines[: _SHOWN // 4], gap, *lines[-_SHOWN // 4 :]]
