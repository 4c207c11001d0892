"""Decodes every sample of a data set once, for `rocal check`.

A pipeline would raise at a bad sample, or put another in its place. A sweep notes it and goes on.
"""

import os
import warnings
from contextlib import closing
from dataclasses import replace

import numpy as np

from rocal import fn
from rocal._dtypes import Array
from rocal.backends.cpu import CpuBackend
from rocal.cli.data import Data
from rocal.cli.findings import Findings
from rocal.cli.formats.keyed_shards import KeyedShards
from rocal.cli.formats.shards import Fields, Shards
from rocal.cli.location import READ_TIMEOUT
from rocal.cli.output import progress
from rocal.cli.sweep_videos import sweep_videos
from rocal.errors import ArgumentError, DataError
from rocal.loaders.decoders.audio.op import AudioEdge
from rocal.loaders.formats.records.specs import listed
from rocal.loaders.stores.urls import is_url, shown
from rocal.pipeline import Pipeline
from rocal.runtime.bars import Bar
from rocal.runtime.evaluate import sweep
from rocal.runtime.outputs import Output
from rocal.types import Media

# A batch holds only its encoded images, as each thread decodes one at a time into its own scratch
# memory. But it holds all of its decoded waveforms, so it has fewer of those.
_IMAGES_FOR_A_THREAD, _WAVEFORMS_FOR_A_THREAD = 4, 1
_BATCHES_AT_ONCE = 3


def check_all(data: Data, threads: int) -> Findings:
    """Decodes the whole data set, and lists the files beside it that its reader leaves out."""
    findings = _check_shards(data, threads) if isinstance(data, Shards) else _check(data, threads)
    if findings.files is not None:
        findings.passed_over += data.passed_over(findings.files)
    return findings


def _check(data: Data, threads: int) -> Findings:
    findings = Findings()
    try:
        (sweep_videos if data.media == Media.VIDEO else _sweep_files)(data, threads, findings)
    except DataError as error:
        # A list, a table or an annotations file may itself be damaged. Anything else is an error.
        if not (data.lists_samples and os.path.isfile(data.path)) or is_url(data.root):
            raise
        findings.add_unreadable(data.path, error)
    return findings


def _sweep_files(data: Data, threads: int, findings: Findings) -> None:
    checker = _Checker(data, findings)
    table = checker.program.table
    findings.files = map(table.path, range(len(table)))
    with progress("Decoding", len(table), "sample") as bar:
        checker.run(threads, bar, bar_units=len(table))


def _check_shards(data: Shards, threads: int) -> Findings:
    findings, failed = _sweep_shards(data, threads)
    if isinstance(data, KeyedShards):
        different = data.shards_with_other_fields(failed)
        if 0 < len(different) < len(data.shards):
            findings = _sweep_mixed_shards(data, different, threads)
    findings.files = iter(data.shards)
    findings.damaged += [(shard, "it is missing from its series") for shard in data.missing_shards]
    return findings


def _sweep_shards(data: Shards, threads: int) -> tuple[Findings, dict[str, bool]]:
    """Gives each shard a reader of its own, because one that cannot be indexed stops its reader.

    Also returns the shards that have damage, and for each whether it did stop the reader.
    """
    findings, failed = Findings(), dict[str, bool]()
    with progress("Decoding", len(data.shards), "shard", unit_scale=True) as bar:
        for shard in data.shards:
            try:
                checker = _Checker(replace(data, shards=[shard]), findings)
            except DataError as error:
                if error.passing:
                    raise
                findings.add_unreadable(shard, error)
                failed[shard] = True
                bar.update()
                continue
            damaged_before = len(findings.damaged)
            checker.run(threads, bar, bar_units=1)
            if len(findings.damaged) > damaged_before:
                failed[shard] = False
    return findings, failed


def _sweep_mixed_shards(data: KeyedShards, different: dict[str, Fields], threads: int) -> Findings:
    """Starts again, because shards with other fields than the rest are not damaged.

    Each of those is read by its own keys, and its labels are not counted.
    """
    usual = [shard for shard in data.shards if shard not in different]
    findings, _ = _sweep_shards(replace(data, shards=usual), threads)
    for shard, fields in different.items():
        try:
            more, _ = _sweep_shards(data.only_shard(shard, fields), threads)
        except ArgumentError as error:  # It holds no images.
            findings.passed_over.append((shown(shard), str(error)))
            continue
        findings.samples += more.samples
        findings.decoded += more.decoded
        findings.nbytes += more.nbytes
        findings.sizes += more.sizes
        findings.damaged += more.damaged
    shard, fields = next(iter(different.items()))
    warnings.warn(
        f"the fields differ in {len(different):,} of {len(data.shards):,} files, so one reader "
        f"cannot take them all, and the classes leave those out. {shown(shard)} has "
        f"{listed(fields)}",
        stacklevel=1,
    )
    return findings


class _Checker:
    """A program that decodes all of each sample, and adds what it sees to the findings.

    It keeps only one pixel of an image, or one value of a waveform. It is not optimised, so the
    decoder still makes the rest, and meets any damage there.
    """

    def __init__(self, data: Data, findings: Findings) -> None:
        self._findings, self._is_audio = findings, data.media == Media.AUDIO
        with Pipeline(1, optimize=False, distributed=False, read_timeout=READ_TIMEOUT) as pipe:
            edges = data.declare()
            samples = fn.decoders.audio(edges.samples) if self._is_audio else edges.decoded()
            counted = {"shapes": fn.shapes(samples), "stored": fn.shapes(edges.samples)}
            if edges.labels is not None:
                counted["labels"] = edges.labels
            only_checked = [fn.shapes(each) for each in edges.annotations]
            if isinstance(samples, AudioEdge):
                counted["rates"] = samples.sample_rate
                only_checked.append(fn.audio_crop(samples, 1, position=0))
            elif samples.info.is_images:
                only_checked.append(pixel := fn.crop(samples, crop=(1, 1)))
                if edges.mask is not None:
                    only_checked.append(fn.follow(pixel, edges.mask))
            pipe.set_outputs(*counted.values(), *only_checked)
        self.program = pipe.engine.program
        self._names, self._info = list(counted), samples.info
        self._item_bytes = 1 if edges.encoded else np.dtype(str(samples.info.dtype)).itemsize
        findings.class_names, findings.has_objects = edges.class_names, bool(edges.annotations)

    def run(self, threads: int, bar: Bar, bar_units: int) -> None:
        """Decodes every sample, and meanwhile moves the bar on by `bar_units`."""
        findings, samples = self._findings, range(len(self.program.table))
        for_a_thread = _WAVEFORMS_FOR_A_THREAD if self._is_audio else _IMAGES_FOR_A_THREAD
        start, done = bar.n, 0
        with closing(CpuBackend(threads)) as backend:
            batch_size = for_a_thread * backend.thread_count
            for result in sweep(self.program, backend, samples, batch_size, _BATCHES_AT_ONCE):
                findings.damaged += [(each.path, each.cause) for each in result.bad]
                done += len(result.bad)
                for outputs in result.batches:  # There is none if all of its samples were bad.
                    self._count(outputs, len(result.rows.samples))
                    done += len(result.rows.samples)
                bar.update(start + bar_units * done / len(samples) - bar.n)
        findings.samples += done

    def _count(self, outputs: tuple[Output, ...], rows: int) -> None:
        findings = self._findings
        values: dict[str, Array] = {
            name: np.asarray(output.data)
            for name, output in zip(self._names, outputs, strict=False)
        }
        shapes, stored = values["shapes"].reshape(rows, -1), values["stored"].reshape(rows, -1)
        findings.decoded += rows
        findings.nbytes += int(stored.prod(axis=1).sum()) * self._item_bytes
        if "labels" in values:
            findings.labels.update(values["labels"].ravel().tolist())
        if self._is_audio:
            (lengths, channels), rates = shapes.T, values["rates"].astype(np.int64)
            findings.durations += (lengths / rates).tolist()
            findings.audio_formats.update(zip(rates.tolist(), channels.tolist(), strict=True))
        elif self._info.is_images:
            axes = [str(self._info.layout).index(side) - 1 for side in "HW"]
            findings.sizes.update(map(tuple, shapes[:, axes].tolist()))
        else:
            findings.shapes.update(map(tuple, shapes.tolist()))
