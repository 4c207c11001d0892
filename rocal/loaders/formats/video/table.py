"""A data set whose samples are clips of videos."""

import hashlib
import os
import warnings
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rocal import _native
from rocal._dlpack import CUDA
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.tasks import BadSamples, Fault, Frames, frame_bytes
from rocal.backends.waiting import Waitable
from rocal.errors import DataError
from rocal.graph.node import verifying
from rocal.graph.rows import Rows, random_key
from rocal.loaders.decoders.video.colors import color_matrix
from rocal.loaders.decoders.video.index import CHANGED, VideoIndex
from rocal.loaders.decoders.video.library import Library
from rocal.loaders.decoders.video.workers import FRAMES_PER_REQUEST, Request, Workers, check_memory
from rocal.loaders.formats.clips import ClipRule, Clips
from rocal.loaders.formats.video.in_step import Cut, positions_in_step
from rocal.loaders.formats.video.listing import VideoListing
from rocal.loaders.formats.video.timeline import Timeline, timeline
from rocal.types import Color, DecoderMode, ShortVideos

# Small frames decode faster on the host's cores than they come back from NVDEC.
_HARDWARE_FROM_PIXELS = {
    DecoderMode.AUTO: 1280 * 720,
    DecoderMode.HARDWARE: 0,
    DecoderMode.SOFTWARE: np.inf,
}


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
    """For each sample of a batch."""

    videos: list[int]
    indexes: list[VideoIndex]
    numbers: Array  # [samples, frames].
    cut: Cut | None  # For other readers to follow, unless this one is independent.


class VideoSource:
    """A video that cannot be indexed counts as one sample, which is bad."""

    def __init__(self, listing: VideoListing, options: VideoOptions) -> None:
        self.options = options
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
        self._clips = Clips(self._count_clips())
        self.labels = np.array(listing.labels, np.int64).repeat(self._clips.counts)

    def __len__(self) -> int:
        return len(self._clips)

    def name(self, index: int) -> str:
        return self._listing.names[self._clips.locate(index)[0]]

    def path(self, index: int, frame: int = 0) -> str:
        return os.path.join(self._listing.root, self.name(index))

    def base_name(self, index: int) -> str:
        video, ordinal = map(int, self._clips.locate(index))
        found, place = self._index(video), ordinal * self.options.rule.step
        start = 0 if isinstance(found, str) else self._timeline(video, found).numbers[place]
        return f"{video}#{os.path.basename(self.name(index))}_{start}"

    def fingerprint(self) -> str:
        listing = self._listing
        described = [listing.names, listing.labels, listing.ranges, self._lengths.tolist()]
        return hashlib.blake2b(ascii(described).encode(), digest_size=8).hexdigest()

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
        draws = _native.uniform(key, rows.epoch, rows.samples, 1)[0]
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
        indexes = [good[video] for video in videos]
        return Choice(videos, indexes, np.array(numbers), None if self.options.independent else cut)

    def _leader(self, rows: Rows) -> Cut | None:
        """The cut of the first reader that has chosen this batch's clips in the same way."""
        if self.options.independent:
            return None
        cuts = (each.cut for each in rows.values.values() if isinstance(each, Choice) and each.cut)
        return next((cut for cut in cuts if cut.rule.sampling == self.options.rule.sampling), None)

    def frame_numbers(self, rows: Rows) -> Array:
        return self.choose(rows).numbers

    def read(
        self, backend: Backend, rows: Rows, kept: dict[Any, Any]
    ) -> Generator[Waitable, None, Frames]:
        """Each distinct frame of the batch is decoded once, however many clips hold it."""
        videos, indexes, numbers, _ = self.choose(rows)
        node = str(rows.node)
        if "video" not in backend.services:
            backend.services["video"] = Workers(backend.thread_count)
        workers: Workers = backend.services["video"]

        table = np.empty(numbers.shape, _native.YUV_FRAME)
        offsets: dict[tuple[str, int], int] = {}
        end = 0
        for row, (video, index) in enumerate(zip(videos, indexes, strict=True)):
            clip = table[row]
            clip["size"], clip["chroma_shift"] = index.size, index.chroma_shift
            clip["matrix"] = color_matrix(index.color_space, index.full_range, self.options.color)
            nbytes = int(frame_bytes(np.array(index.size), np.array(index.chroma_shift)))
            for number in numbers[row].tolist():
                if offsets.setdefault((self._paths[video], number), end) == end:
                    end += nbytes
            clip["offset"] = [
                offsets[self._paths[video], number] for number in numbers[row].tolist()
            ]

        buffer = workers.memory.take(end)
        by_path = {self._paths[video]: index for video, index in zip(videos, indexes, strict=True)}
        requests = self._requests(backend, by_path, offsets, buffer)
        backend.counters["video_frames"] += len(offsets)
        try:
            yield workers.submit(requests)
        finally:
            for request in requests:
                request.wanted = False
        check_memory(requests)
        failed = {
            (r.body["path"], n): r.problem for r in requests if r.problem for n in r.body["frames"]
        }
        bad = {
            row: Fault(node, problem)
            for row, video in enumerate(videos if failed else [])
            for number in numbers[row].tolist()
            if (problem := failed.get((self._paths[video], number)))
        }
        if bad:
            raise BadSamples(bad)
        orientations = np.repeat([index.orientation for index in indexes], numbers.shape[1])
        return Frames(buffer, table.reshape(-1), orientations)

    def _requests(
        self,
        backend: Backend,
        indexes: dict[str, VideoIndex],
        offsets: dict[tuple[str, int], int],
        buffer: Buffer,
    ) -> list[Request]:
        """One for each key frame that decoding has to start at."""
        groups: dict[tuple[str, int], list[int]] = {}
        for path, number in offsets:
            groups.setdefault((path, int(indexes[path].frames["key"][number])), []).append(number)
        kind, device_id = backend.device
        least = _HARDWARE_FROM_PIXELS[self.options.decoder_mode] if kind == CUDA else np.inf
        requests = []
        for (path, key), group in groups.items():
            index = indexes[path]
            pixels = index.size[0] * index.size[1]
            for first in range(0, len(group), FRAMES_PER_REQUEST):
                numbers = group[first : first + FRAMES_PER_REQUEST]
                body = {
                    "folder": str(self._library.folder),
                    "path": path,
                    "digest": index.digest,
                    "frames": numbers,
                    "offsets": [offsets[path, number] for number in numbers],
                    "gpu": device_id if pixels >= least else None,
                }
                packets = int(index.frames["packet"][numbers].max()) - key + 1
                requests.append(Request(body, buffer, packets * pixels))
        return requests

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
                    self.pictures.add((index.size[0], index.size[1], index.orientation))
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
        warnings.warn(f"{found}, and are left out", stacklevel=1)
        return counts

    def _index(self, video: int) -> VideoIndex | str:
        index = self._problems.get(video) or self._library.index(self._paths[video])
        if not isinstance(index, str) and index.digest != self._digests[video]:
            return CHANGED
        return index

    def _timeline(self, video: int, index: VideoIndex) -> Timeline:
        span, options = self._listing.ranges.get(video, (0, 0)), self.options
        return timeline(index.frames["time"], span, options.ranges_in_frames, options.frame_rate)
