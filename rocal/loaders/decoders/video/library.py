"""The indexes of a data set's videos: made once, in parallel, and kept in the cache."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from rocal._cache import cache_folder, if_possible, private_folder
from rocal._interrupts import Finalize
from rocal.backends.threads import usable_cores
from rocal.errors import RocalError
from rocal.graph.node import verifying
from rocal.loaders.decoders.video.index import (
    CHANGED,
    FOLDER,
    KEEPS_CHANGING,
    BadVideo,
    VideoIndex,
    check_opens,
    stamp_of,
    stored_index,
)
from rocal.loaders.decoders.video.workers import Request, Workers, check_shortages
from rocal.runtime.bars import counting, progress_bar, with_bar
from rocal.runtime.reading import reading
from rocal.runtime.scheduler import run_for
from rocal.runtime.watch import watch

_INDEXES_IN_MEMORY = 1024


class Library:
    """Gives each video's index, and has workers make those that the cache lacks.

    Once the cache folder fails to keep an index, new ones go to a temporary folder.
    """

    def __init__(self) -> None:
        self._node = verifying()
        with reading(cache_folder()):
            self._cache = private_folder(FOLDER)
        self._cache_has_room = _has_room(self._cache)
        self._not_in_cache: set[str] = set()  # The videos whose indexes are temporary.
        self._at_work: set[Workers] = set()
        self._node.closers.append(self._end_workers)
        # Only an index is remembered. A failure may pass.
        self.index = lru_cache(_INDEXES_IN_MEMORY)(self.load)

    def folder_of(self, path: str) -> Path:
        return self._temporary if path in self._not_in_cache else self._cache

    def load(self, path: str, digest: int | None = None) -> VideoIndex:
        """Raises BadVideo if there is none, or if it does not have the digest that is given."""
        index = watch(self._node, lambda: dict(self.survey([path]))[path])
        if isinstance(index, str):
            raise BadVideo(index)
        if digest not in (None, index.digest):
            raise BadVideo(CHANGED)
        return index

    def survey(
        self, paths: list[str], again: bool = True
    ) -> Iterator[tuple[str, VideoIndex | str]]:
        """Each path with its index, or with why it has none, in any order.

        With `again`, files that change meanwhile get a second try.
        """
        stamps, changed, not_kept = {}, [], []
        for path in counting(dict.fromkeys(paths), "Opening", "video"):
            try:
                if index := stored_index(self.folder_of(path), path):
                    yield path, index
                else:
                    check_opens(path)
                    stamps[path] = stamp_of(path)
            except BadVideo as bad:
                yield path, str(bad)
        for path, problem in self._make_indexes(list(stamps)).items():
            try:
                if result := problem or stored_index(self.folder_of(path), path):
                    yield path, result
                elif stamp_of(path) == stamps[path]:
                    not_kept.append(path)
                elif again:
                    changed.append(path)
                else:
                    yield path, KEEPS_CHANGING
            except BadVideo as bad:
                yield path, str(bad)
        if not_kept:
            self._give_up_cache(not_kept[0])
            yield from self.survey(not_kept, again)
        if changed:
            yield from self.survey(changed, again=False)

    def _make_indexes(self, paths: list[str]) -> dict[str, str | None]:
        """What is wrong with each video, if anything."""
        if not paths:
            return {}
        if not self._cache_has_room:
            self._not_in_cache.update(paths)
        requests = [Request({"folder": str(self.folder_of(path)), "path": path}) for path in paths]
        bar = progress_bar("Indexing", len(requests), "video")

        def count() -> int:
            return sum(request.problem is not None for request in requests)

        with contextlib.closing(Workers(usable_cores())) as workers:
            self._at_work.add(workers)
            try:
                work = (replies for replies in [workers.submit(requests)])
                run_for(self._node, with_bar(work, bar, count))
            finally:
                self._at_work.discard(workers)
        check_shortages(requests)
        return {request.body["path"]: request.problem for request in requests}

    def _end_workers(self) -> None:
        for workers in list(self._at_work):
            workers.end()

    def _give_up_cache(self, path: str) -> None:
        """After the index of this video could not be kept."""
        if path in self._not_in_cache:
            error = RocalError(
                f"cannot keep the index of {path} in {self._cache} or in {self._temporary}: make "
                "room, or set ROCAL_CACHE_DIR to another folder"
            )
            error.passing = True
            raise error
        self._cache_has_room = False

    @cached_property
    def _temporary(self) -> Path:
        folder = Path(tempfile.mkdtemp(prefix="rocal-"))
        Finalize(self, _remove, folder, os.getpid())
        return folder


def _has_room(folder: Path) -> bool:
    with if_possible(), reading(folder):
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(b"probe")
        return True
    return False


def _remove(folder: Path, process: int) -> None:
    if os.getpid() == process:
        shutil.rmtree(folder, ignore_errors=True)
