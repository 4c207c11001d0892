"""Runs a pipeline as fast as it goes, and measures it."""

import time
from collections import Counter
from collections.abc import Iterator
from itertools import chain, repeat
from typing import Any

import numpy as np

from rocal import _native
from rocal.backends.gpu.device import count_gpus
from rocal.backends.tasks import Files
from rocal.backends.threads import usable_cores
from rocal.cli.output import progress, writing
from rocal.cli.verdict import Measurements, Stage
from rocal.errors import DataError
from rocal.loaders.formats.external.table import PythonTable
from rocal.loaders.formats.records.table import RecordTable
from rocal.loaders.formats.video.table import VideoTable
from rocal.pipeline import Pipeline
from rocal.runtime.bars import Bar
from rocal.runtime.batches import MadeBatch
from rocal.tensor import Batch

# As shares of --seconds. Tracing has a run of its own, because it would lower the rate.
_WARM_UP, _TRACED = 0.2, 0.4
_SOURCES = {VideoTable: "video", PythonTable: "python", RecordTable: "records"}
_KINDS = ("plan", "call", "read", "upload", "decode", "stage", "wait")  # In the order shown.
_SCALING = {"min_decoded_size", "max_decoded_width", "max_decoded_height", "decode_size_policy"}


def measure(pipe: Pipeline, started: float, seconds: float, trace_path: str | None) -> Measurements:
    """Times the first batch, warms up, measures the rate, and then traces the stages.

    `started` is when the clock for the first batch started, by time.perf_counter.
    """
    first_epoch = iter(pipe)
    # The first batch is taken from the engine, because a Batch would not have the files' headers.
    if (facts := pipe.engine.take(pipe.engine.cursor, pipe.engine.fills, _facts_of_batch)) is None:
        raise DataError("the pipeline has no batches")
    first_batch_seconds = time.perf_counter() - started
    batches = chain(first_epoch, chain.from_iterable(map(_epoch, repeat(pipe))))
    program, backend = pipe.engine.program, pipe.engine.backend

    total = seconds * (1 + _WARM_UP + _TRACED)
    with progress("Measuring", total, "s", bar_format="{l_bar}{bar}| {elapsed}") as bar:
        _loop(pipe, batches, seconds * _WARM_UP, bar)
        count, steady = _loop(pipe, batches, seconds, bar)
        backend.call_seconds.clear()
        with writing(trace_path), pipe.trace(trace_path) as trace:
            traced, _ = _loop(pipe, batches, seconds * _TRACED, bar)

    audio = [node.name for node in program.all_declared if node.op.op_name == "decoders.audio"]
    stages = list(_stages(trace.seconds(), backend.call_seconds, audio))
    stages.sort(key=lambda stage: _KINDS.index(stage.kind))
    decoders = [decode.result.arguments for decode in program.decodes]
    kinds = (kind for cls, kind in _SOURCES.items() if isinstance(program.table, cls))
    return Measurements(
        seconds=steady["seconds"],
        python_seconds=steady["next_seconds"] - steady["wait_seconds"],
        thread_seconds=steady["read_thread_seconds"] + steady["work_thread_seconds"],
        cpu_seconds=steady["cpu_seconds"],
        stages=[stage._replace(seconds=stage.seconds / traced) for stage in stages],
        batch_size=steady["samples"],
        threads=backend.thread_count,
        cores=usable_cores(),
        on_gpu=backend.on_gpu,
        idle_gpu=not backend.on_gpu and count_gpus() > 0,
        source="remote" if "fetched_bytes" in backend.counters else next(kinds, "files"),
        has_audio=bool(audio),
        has_libjpeg="libjpeg-turbo" in _native.LINKED,
        decoder_on_host=any(str(given.get("device")).lower() == "cpu" for given in decoders),
        scaled_decode=any(given.get(key) for given in decoders for key in _SCALING),
        optimized=pipe.engine.settings.optimize,
        batches=count,
        epochs=pipe.engine.cursor.epoch,
        first_batch_seconds=first_batch_seconds,
        **facts,
    )


def _epoch(pipe: Pipeline) -> Iterator[Batch]:
    batches = iter(pipe)
    if pipe.engine.at_end():
        raise DataError("the pipeline ran out of batches: try fewer --seconds")
    return batches


def _loop(
    pipe: Pipeline, batches: Iterator[Batch], seconds: float, bar: Bar
) -> tuple[int, Counter[str]]:
    """Takes batches for a time. Returns how many, and the mean that one added to each counter."""

    def counters() -> dict[str, float]:
        return pipe.stats() | {"seconds": time.perf_counter(), "cpu_seconds": time.process_time()}

    before, count, elapsed = counters(), 0, 0.0
    pacing = pipe.engine.open().pacing
    in_flight = (pacing.flights + 1) * pacing.together  # These may have been made already.
    while elapsed < seconds or count <= in_flight:
        next(batches)
        shown, elapsed = elapsed, time.perf_counter() - before["seconds"]
        bar.update(min(elapsed, seconds) - min(shown, seconds))
        count += 1
    added = {key: (value - before.get(key, 0)) / count for key, value in counters().items()}
    return count, Counter(added)


def _stages(
    traced: dict[str, float], calls: dict[str, float], audio_decoders: list[str]
) -> Iterator[Stage]:
    """A trace's sums as stages. The time in the user's Python `calls` is told from planning."""
    for key, seconds in traced.items():
        place, _, name = key.partition(": ")
        verb, _, node = name.partition(" ")
        if verb == "compute" and node in audio_decoders:  # A trace lists it among ops on arrays.
            verb, name = "decode", f"decode {node}"
        kind = verb if verb in _KINDS else "stage"
        if kind == "plan":
            yield Stage(name, kind, place, max(seconds - sum(calls.values()), 0))
            yield from (Stage(f"call {node}", "call", place, calls[node]) for node in calls)
        else:
            yield Stage(name, kind, place, seconds)


def _facts_of_batch(result: MadeBatch) -> dict[str, Any]:
    """The fields of Measurements that describe the data, such as the mean size of a file."""
    assert result.rows is not None
    facts: dict[str, Any] = {"skipped_share": len(result.bad) / len(result.samples)}
    if sizes := [output.images.sizes for output in result.outputs if output.images]:
        facts["output_pixels"] = max(each.prod(axis=0).mean() for each in sizes)
    for files in (value for value in result.rows.values.values() if isinstance(value, Files)):
        headers = files.samples["header"]
        pixels = np.mean(headers["height"].astype(float) * headers["width"])
        if headers["format"].any() and pixels > facts.get("source_pixels", 0):
            facts["source_pixels"], facts["file_bytes"] = pixels, files.samples["size"].mean()
            facts["jpeg_share"] = np.mean(headers["format"] == _native.IMAGE_FORMATS.index("JPEG"))
    return {name: float(value) for name, value in facts.items()}
