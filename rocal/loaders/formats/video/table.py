"""A data set whose samples are clips of videos."""

import os
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.tasks import BadSamples, Fault
from rocal.errors import DataError, printable
from rocal.graph.actions import Read
from rocal.graph.info import Kind, TensorInfo
from rocal.graph.node import verifying
from rocal.graph.rows import Rows, random_key
from rocal.graph.table import Table, digest_of
from rocal.loaders.decoders.video.clips import ClipDecoder, WantedFrames
from rocal.loaders.decoders.video.index import UNREACHABLE, BadVideo, VideoIndex
from rocal.loaders.decoders.video.library import Library
from rocal.loaders.formats.clips import ClipRule, Clips
from rocal.loaders.formats.video.in_step import Cut, positions_in_step
from rocal.loaders.formats.video.listing import VideoListing
from rocal.loaders.formats.video.timeline import Timeline, timeline
from rocal.types import Color, DecoderMode, ShortVideos


@dataclass(frozen=True)
class VideoOptions:
    """The reader's arguments, checked."""

    rule: ClipRule
    frame_rate: float | None
    ranges_in_frames: bool
    short_videos: ShortVideos
    color: Color
    decoder_mode: DecoderMode
    independent: bool  # Of the pipeline's other video readers.


class Choice(NamedTuple):
    """The clips that a reader has cut for a batch."""

    frames: WantedFrames
    cut: Cut | None  # For other readers to follow, unless this one is independent.


def _picture(index: VideoIndex) -> tuple[int, int, int]:
    return index.size[0], index.size[1], index.orientation


class VideoTable(Table):
    """The clips of some videos. One that cannot be indexed counts as one sample, which is bad."""

    def __init__(self, listing: VideoListing, options: VideoOptions) -> None:
        self.options, self.sequence_length = options, options.rule.length
        self._node = verifying()
        self.root = listing.root
        self.class_names = listing.class_names
        self.label_doubt = listing.label_doubt
        self._listing = listing
        self._paths = [os.path.abspath(os.path.join(listing.root, name)) for name in listing.names]
        self._library = Library()
        self._problems: dict[int, str] = {}
        self._lengths = np.ones(len(self._paths), np.int64)
        self._digests = np.zeros(len(self._paths), np.int64)
        self.pictures: set[tuple[int, int, int]] = set()  # Heights, widths and orientations.
        self._survey()
        self._counted = self._lengths.copy()  # A video that comes back must not alter a state.
        self._clips = Clips(self._count_clips())
        self.labels = np.array(listing.labels, np.int64).repeat(self._clips.counts)

    def __len__(self) -> int:
        return len(self._clips)

    def name(self, index: int) -> str:
        return self._listing.names[int(self._clips.locate(index)[0])]

    def base_name(self, index: int) -> str:
        video, ordinal = map(int, self._clips.locate(index))
        found, place = self._index(video), ordinal * self.options.rule.step
        start = 0 if isinstance(found, str) else self._timeline(video, found).numbers[place]
        return f"{video}#{os.path.basename(self.name(index))}_{start}"

    @cached_property
    def fingerprint(self) -> str:
        listing = self._listing
        described = [listing.names, listing.labels, listing.ranges, self._counted.tolist()]
        return digest_of(ascii(described).encode())

    def choose(self, rows: Rows) -> Choice:
        """Raises BadSamples. A batch's frames, their numbers and their times share the result."""
        if self._node not in rows.values:
            rows.values[self._node] = self._choose(rows)
        return rows.values[self._node]

    def _choose(self, rows: Rows) -> Choice:
        streams, ordinals = self._clips.locate(rows.samples)
        videos: list[int] = streams.tolist()
        found = {video: self._index(video) for video in set(videos)}
        if bad := {
            row: Fault(str(rows.node), why)
            for row, video in enumerate(videos)
            if isinstance(why := found[video], str)
        }:
            raise BadSamples(bad)
        key = random_key(rows.seed, self._node.name, "start")
        draws = _native.uniform(key, rows.epoch, rows.sample_ids, 1)[0]
        positions = self.options.rule.positions(self._lengths[streams], ordinals, draws)
        good = {video: index for video, index in found.items() if not isinstance(index, str)}
        timelines = {video: self._timeline(video, index) for video, index in good.items()}
        rule, rate = self.options.rule, self.options.frame_rate
        cut = Cut(self._node, rule, rate, [timelines[video] for video in videos], positions)
        if first := self._leader(rows):
            cut = cut._replace(positions=positions_in_step(rows, first, cut))
        numbers = [
            each.numbers[row] for each, row in zip(cut.timelines, cut.positions, strict=True)
        ]
        paths, indexes = [self._paths[v] for v in videos], [good[v] for v in videos]
        frames = WantedFrames(paths, indexes, np.array(numbers))
        return Choice(frames, None if self.options.independent else cut)

    def _leader(self, rows: Rows) -> Cut | None:
        """The cut of the first reader that has chosen this batch's clips in the same way."""
        if self.options.independent:
            return None
        cuts = (each.cut for each in rows.values.values() if isinstance(each, Choice) and each.cut)
        return next((cut for cut in cuts if cut.rule.sampling == self.options.rule.sampling), None)

    def frame_numbers(self, rows: Rows) -> Array:
        return self.choose(rows).frames.numbers

    def contents(self) -> Read:
        decoder = ClipDecoder(
            self._library.folder_of, self.options.color, self.options.decoder_mode
        )
        return Read(
            TensorInfo.opaque(Kind.RECORDS, frames=self.sequence_length),
            lambda backend, rows: decoder.decode(backend, rows, self.choose(rows).frames),
        )

    def _survey(self) -> None:
        videos_of: dict[str, list[int]] = {}
        for video, path in enumerate(self._paths):
            videos_of.setdefault(path, []).append(video)
        for path, index in self._library.survey(self._paths):
            for video in videos_of[path]:
                if isinstance(index, str):
                    self._problems[video] = index
                elif length := len(self._timeline(video, index).numbers):
                    self._lengths[video], self._digests[video] = length, index.digest
                    self.pictures.add(_picture(index))
                else:
                    self._problems[video] = "it has no frame in the listed range"

    def _count_clips(self) -> Array:
        rule, policy = self.options.rule, self.options.short_videos
        counts = rule.counts(self._lengths)
        short = [v for v in np.flatnonzero(self._lengths < rule.span) if v not in self._problems]
        if not short or policy == ShortVideos.PAD:
            return counts
        found = (
            f"{len(short)} videos have under the {rule.span} frames that a clip spans, such as "
            f"{self._paths[short[0]]} with {self._lengths[short[0]]}"
        )
        counts[short] = 0
        if policy == ShortVideos.RAISE or not counts.any():
            raise DataError(found)
        warnings.warn(printable(f"{found}, and are left out"), stacklevel=1)
        return counts

    def _index(self, video: int) -> VideoIndex | str:
        try:
            if self._problems.get(video) in UNREACHABLE:
                self._take_back(video)
            path, digest = self._paths[video], int(self._digests[video])
            return self._problems.get(video) or self._library.index(path, digest)
        except BadVideo as bad:
            return str(bad)

    def _take_back(self, video: int) -> None:
        """For a video that was out of reach at the build, and so was counted as one clip."""
        index, rule = self._library.load(self._paths[video]), self.options.rule
        length = len(self._timeline(video, index).numbers)
        least = 1 if self.options.short_videos == ShortVideos.PAD else rule.span
        is_one_clip = length >= least and rule.counts(np.array(length)) == 1
        # The graph's bounds on sizes may have come from the other videos.
        if is_one_clip and (not self.pictures or _picture(index) in self.pictures):
            self._lengths[video], self._digests[video] = length, index.digest
            del self._problems[video]
        else:
            self._problems[video] = (
                f"it could not be read when the pipeline was built ({self._problems[video]}), so "
                "its clips were not counted. Build the pipeline again"
            )

    def _timeline(self, video: int, index: VideoIndex) -> Timeline:
        span, options = self._listing.ranges.get(video, (0, 0)), self.options
        return timeline(index.frames["time"], span, options.ranges_in_frames, options.frame_rate)
