"""The indexes of a data set's videos: made once, in parallel, and kept in the cache."""

import os
import shutil
import tempfile
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import NamedTuple

from rocal._cache import cache_folder, if_possible, private_folder
from rocal._interrupts import Finalize
from rocal.backends.base import Backend
from rocal.backends.waiting import Work
from rocal.graph.open_file import OnDisk, OpenFile
from rocal.graph.rows import Rows
from rocal.loaders.decoders.video.asking import ask
from rocal.loaders.decoders.video.index import (
    FOLDER,
    BadVideo,
    VideoIndex,
    check_opens,
    index_path,
    stamp_of,
    stored_index,
)
from rocal.loaders.decoders.video.messages import Indexing
from rocal.runtime.reading import reading
from rocal.runtime.shared_work import SharedWork, wait_for_all
from rocal.runtime.watch import in_threads

_MAX_INDEXES, _MAX_BYTES = 1024, 256 << 20  # In memory.

Outcome = VideoIndex | str  # A string says why a file has no index.


class Video(NamedTuple):
    """A file and its index."""

    file: OpenFile
    frame_index: VideoIndex

    @property
    def key(self) -> Hashable:
        return _key(self.file), *self.frame_index.stamp


def all_found(rows: Rows, videos: Sequence[Video | str]) -> list[Video]:
    """Returns the videos, or refuses the rows that have a reason in place of a video."""
    if causes := {row: each for row, each in enumerate(videos) if isinstance(each, str)}:
        rows.refuse(causes)
    return [each for each in videos if isinstance(each, Video)]


def _key(file: OpenFile) -> Hashable:
    return file if isinstance(file, OnDisk) else file.key


class _InProgress(dict[Hashable, SharedWork[Outcome]]):
    """The indexes that a back end's workers are making."""

    def close(self) -> None:
        self.clear()


class Library:
    """Gives each video's index, and has workers make those that the cache lacks.

    If the cache folder cannot be written to, new indexes go to a temporary folder. Failures are not
    remembered, because they may be temporary.
    """

    def __init__(self, files_come_back: bool = True) -> None:
        """`files_come_back` says whether a file will be read again, as a data set's files are. If
        not, indexes are kept only in memory."""
        self._folders: list[Path] = []  # New indexes go to the last.
        if files_come_back:
            with reading(cache_folder()):
                self._folders.append(private_folder(FOLDER))
            if not _is_writable(self._folders[0]):
                self._give_up_cache()
        self._recent = OrderedDict[Hashable, VideoIndex]()
        self._recent_bytes = 0

    def videos(
        self, backend: Backend, rows: Rows, files: Sequence[OpenFile]
    ) -> Work[list[Video | str]]:
        """Each file with its index, or else why it has none."""
        distinct = {_key(file): file for file in files}
        known = yield from in_threads(self._look_up, [*distinct.values()], threads=1, brief=True)
        found, made = dict(zip(distinct, known, strict=True)), {}
        in_progress = backend.service(self, _InProgress)
        for key, entry in found.items():
            if not isinstance(entry, Outcome):
                if key not in in_progress or not in_progress[key].is_running:
                    in_progress[key] = SharedWork(self._make(backend, rows, distinct[key], entry))
                made[key] = in_progress[key]
        try:
            yield from wait_for_all(made.values())
        finally:
            for key in [key for key, work in in_progress.items() if not work.is_running]:
                del in_progress[key]
        found |= {key: work.result() for key, work in made.items()}
        for key, outcome in found.items():
            if isinstance(outcome, VideoIndex):
                self._remember(key, outcome)
        outcomes = ((file, found[_key(file)]) for file in files)
        return [
            Video(f, each) if isinstance(each, VideoIndex) else str(each) for f, each in outcomes
        ]

    def _look_up(self, file: OpenFile) -> Outcome | Path | None:
        """Returns a file's known index, or the reason why it is bad.

        For a file that has yet to be indexed, it returns the path to store its index at, or None.
        """
        try:
            stamp, entry = stamp_of(file), None
            if (index := self._recent.get(_key(file))) and index.stamp == stamp:
                return index
            for folder in self._folders if isinstance(file, OnDisk) or file.has_version else ():
                if index := stored_index(entry := index_path(folder, file), stamp):
                    return index
            if isinstance(file, OnDisk):
                check_opens(file.path)
            return entry
        except BadVideo as bad:
            return str(bad)

    def _make(
        self, backend: Backend, rows: Rows, file: OpenFile, entry: Path | None
    ) -> Work[Outcome]:
        try:
            reply, stored = yield from ask(backend, rows, file, Indexing(entry))
        except BadVideo as bad:
            return str(bad)
        if entry and not reply.kept:
            self._give_up_cache()
        return VideoIndex.from_bytes(stored)

    def _remember(self, key: Hashable, index: VideoIndex) -> None:
        self._recent_bytes += _bytes_of(index) - _bytes_of(self._recent.get(key))
        self._recent[key] = index
        self._recent.move_to_end(key)
        while len(self._recent) > _MAX_INDEXES or (
            self._recent_bytes > _MAX_BYTES and len(self._recent) > 1
        ):
            self._recent_bytes -= _bytes_of(self._recent.popitem(last=False)[1])

    def _give_up_cache(self) -> None:
        if len(self._folders) == 1:
            with if_possible():
                self._folders.append(folder := Path(tempfile.mkdtemp(prefix="rocal-")))
                Finalize(self, _remove, folder, os.getpid())


def _bytes_of(index: VideoIndex | None) -> int:
    return index.packets.nbytes + index.frames.nbytes if index else 0


def _is_writable(folder: Path) -> bool:
    with if_possible(), reading(folder):
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(b"probe")
        return True
    return False


def _remove(folder: Path, process: int) -> None:
    if os.getpid() == process:
        shutil.rmtree(folder, ignore_errors=True)
