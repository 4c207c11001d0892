"""A data set of clips. It indexes every video when it is built, in order to count them."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.cpu import CpuBackend
from rocal.backends.waiting import Work, at_a_time
from rocal.errors import DataError, printable
from rocal.graph.actions import Read
from rocal.graph.rows import Rows, random_key
from rocal.graph.table import Table, digest_of
from rocal.loaders.decoders.video.asking import workers_of
from rocal.loaders.decoders.video.clips import Clips
from rocal.loaders.decoders.video.colors import Pixels
from rocal.loaders.decoders.video.index import CHANGED, UNREACHABLE, VideoIndex
from rocal.loaders.decoders.video.library import Library, Video, all_found
from rocal.loaders.decoders.video.rule import ClipRule
from rocal.loaders.decoders.video.source import ClipSource
from rocal.loaders.decoders.video.timeline import Timeline, timeline
from rocal.loaders.formats.build_reads import read_or_explain
from rocal.loaders.formats.clips import ClipNumbering
from rocal.loaders.formats.video.in_step import ChosenFrames, positions_in_step
from rocal.loaders.formats.video.listing import VideoListing
from rocal.loaders.stores.file_set import Locations
from rocal.runtime.bars import progress_bar, with_bar
from rocal.runtime.scheduler import run_for
from rocal.types import DecoderMode, ShortVideos

T = TypeVar("T")

_SURVEYED_TOGETHER, _SURVEYS_AT_ONCE = 32, 4  # Videos are indexed in 4 groups of 32 at a time.


@dataclass(frozen=True)
class VideoOptions:
    """The reader's arguments, checked."""

    rule: ClipRule
    frame_rate: float | None
    ranges_in_frames: bool
    short_videos: ShortVideos
    pixels: Pixels
    decoder_mode: DecoderMode
    independent: bool  # Of the pipeline's other video readers.


@dataclass(frozen=True)
class _ReadersClips(Clips):
    """The clips that a reader has cut for a batch."""

    cut: ChosenFrames | None  # For other readers to follow, unless this one is independent.


def _picture(index: VideoIndex) -> tuple[int, int, int]:
    return index.size[0], index.size[1], index.orientation


class VideoTable(Table, ClipSource):
    """The clips of some videos.

    A video that cannot be indexed is counted as if it had one frame, and its clips are bad samples.
    """

    def __init__(self, listing: VideoListing, options: VideoOptions) -> None:
        super().__init__(options.rule.length, options.pixels, options.decoder_mode)
        self.options, self.sequence_length = options, options.rule.length
        self.root = listing.root
        self.class_names = listing.class_names
        self.label_doubt = listing.label_doubt
        self._listing = listing
        self._files, count = listing.open(), len(listing.names)
        self._library = Library()
        self._problems: dict[int, str] = {}
        self._lengths = np.ones(count, np.int64)
        self._digests = np.zeros(count, np.int64)
        self.pictures: set[tuple[int, int, int]] = set()  # Heights, widths and orientations.
        self._survey(range(count))
        self._counted = (
            self._lengths.copy()
        )  # For the fingerprint, which `_readmit` must not change.
        self.clips = ClipNumbering(self._count_clips())
        self.labels = np.array(listing.labels, np.int64).repeat(self.clips.counts)

    def __len__(self) -> int:
        return len(self.clips)

    def name(self, index: int) -> str:
        return self._listing.names[int(self.clips.locate(index)[0])]

    def base_name(self, index: int) -> str:
        video, ordinal = map(int, self.clips.locate(index))
        start = ordinal * self.options.rule.step
        if video in self._listing.ranges or self.options.frame_rate:
            found = self._outside_a_batch(lambda backend: self._load(backend, [video]))[0]
            start = 0 if isinstance(found, str) else self._timeline(video, found).numbers[start]
        return f"{video}#{os.path.basename(self.name(index))}_{start}"

    @cached_property
    def fingerprint(self) -> str:
        listing = self._listing
        described = [listing.names, listing.labels, listing.ranges, self._counted.tolist()]
        return digest_of(ascii(described).encode())

    def contents(self) -> Read:
        return self.frames()

    def _choose(self, backend: Backend, rows: Rows) -> Work[Clips]:
        """Opens the batch's videos, and chooses each clip's frames."""
        streams, ordinals = self.clips.locate(rows.samples)
        numbers: list[int] = streams.tolist()
        lost = (self._problems.get(number) for number in numbers)
        if causes := {row: why for row, why in enumerate(lost) if why and why not in UNREACHABLE}:
            rows.refuse(causes)
        files = yield from self._files.open(
            backend, rows, lambda s: Locations(self.clips.locate(s)[0])
        )
        found = yield from self._library.videos(backend, rows, files)
        videos = all_found(rows, [*map(self._check_unchanged, numbers, found)])

        rule, lengths = self.options.rule, self._lengths[streams]
        key = random_key(rows.seed, self._node.name, "start")
        draws = _native.uniform(key, rows.epoch, rows.sample_ids, max(rule.draws, 1))
        distinct = dict(zip(numbers, videos, strict=True))
        timelines = {number: self._timeline(number, video) for number, video in distinct.items()}
        positions = rule.positions(lengths, ordinals, draws)
        cut = ChosenFrames(
            self._node, rule, self.options.frame_rate, [timelines[n] for n in numbers], positions
        )
        if first := self._leader(rows):
            cut = cut._replace(positions=positions_in_step(rows, first, cut))
        frames = [each.numbers[row] for each, row in zip(cut.timelines, cut.positions, strict=True)]
        to_follow = None if self.options.independent else cut
        return _ReadersClips(videos, np.array(frames), rule.padded(lengths), to_follow)

    def _leader(self, rows: Rows) -> ChosenFrames | None:
        """The choice of the first reader in this batch that has the same `sampling`, if any."""
        if self.options.independent:
            return None
        chosen = (each for each in rows.values.values() if isinstance(each, _ReadersClips))
        cuts = (each.cut for each in chosen if each.cut)
        return next((cut for cut in cuts if cut.rule.sampling == self.options.rule.sampling), None)

    def _survey(self, numbers: range) -> None:
        """Indexes these videos, and notes the length of each or why it cannot be read."""
        surveyed = 0

        def survey(backend: Backend, some: range) -> Work[None]:
            nonlocal surveyed
            for number, video in zip(some, (yield from self._load(backend, some)), strict=True):
                if isinstance(video, str):
                    self._problems[number] = video
                elif length := len(self._timeline(number, video).numbers):
                    self._lengths[number], self._digests[number] = length, video.frame_index.digest
                    self.pictures.add(_picture(video.frame_index))
                else:
                    self._problems[number] = "it has no frame in the listed range"
            surveyed += len(some)

        def survey_all(backend: Backend) -> Work[object]:
            starts = numbers[::_SURVEYED_TOGETHER]
            works = (survey(backend, numbers[at : at + _SURVEYED_TOGETHER]) for at in starts)
            bar = progress_bar("Indexing", len(numbers), "video")
            return with_bar(at_a_time(works, _SURVEYS_AT_ONCE), bar, lambda: surveyed)

        self._outside_a_batch(survey_all)

    def _outside_a_batch(self, work: Callable[[Backend], Work[T]]) -> T:
        with closing(CpuBackend(0)) as backend:
            self._node.closers.append(end := workers_of(backend).end)
            try:
                return run_for(self._node, work(backend), backend)
            finally:
                self._node.closers.remove(end)

    def _load(self, backend: Backend, numbers: Sequence[int]) -> Work[list[Video | str]]:
        """Some videos by their places in the listing, or why each cannot be had."""

        def load(rows: Rows) -> Work[list[Video | str]]:
            files = yield from self._files.open(backend, rows, Locations)
            return (yield from self._library.videos(backend, rows, files))

        return read_or_explain(self._node, numbers, load)

    def _count_clips(self) -> Array:
        rule, policy = self.options.rule, self.options.short_videos
        counts = rule.counts(self._lengths)
        short = [v for v in np.flatnonzero(self._lengths < rule.span) if v not in self._problems]
        if not short or policy == ShortVideos.PAD:
            return counts
        example = os.path.join(self.root, self._listing.names[int(short[0])])
        found = (
            f"{len(short)} videos have under the {rule.span} frames that a clip spans, such as "
            f"{example} with {self._lengths[short[0]]}"
        )
        counts[short] = 0
        if policy == ShortVideos.RAISE or not counts.any():
            raise DataError(found)
        warnings.warn(printable(f"{found}, and are left out"), stacklevel=1)
        return counts

    def _check_unchanged(self, number: int, video: Video | str) -> Video | str:
        """Returns the video if it is as it was at the build, or else why it is bad."""
        if isinstance(video, str):
            return video
        if self._problems.get(number) in UNREACHABLE:
            self._readmit(number, video)
        has_changed = video.frame_index.digest != self._digests[number]
        return self._problems.get(number) or (CHANGED if has_changed else video)

    def _readmit(self, number: int, video: Video) -> None:
        """Accepts a video that was out of reach at the build, if its clips were counted right."""
        index, rule = video.frame_index, self.options.rule
        length = len(self._timeline(number, video).numbers)
        least = 1 if self.options.short_videos == ShortVideos.PAD else rule.span
        counted = self.clips.counts[number]
        is_as_counted = length >= least and rule.counts(np.array(length)) == counted
        # The graph's bounds on sizes may have come from the other videos.
        if is_as_counted and (not self.pictures or _picture(index) in self.pictures):
            self._lengths[number], self._digests[number] = length, index.digest
            del self._problems[number]
        else:
            self._problems[number] = (
                f"it could not be read when the pipeline was built ({self._problems[number]}), so "
                "its clips were not counted. Build the pipeline again"
            )

    def _timeline(self, number: int, video: Video) -> Timeline:
        span, options = self._listing.ranges.get(number, (0, 0)), self.options
        times = video.frame_index.frames["time"]
        return timeline(times, span, options.ranges_in_frames, options.frame_rate)
