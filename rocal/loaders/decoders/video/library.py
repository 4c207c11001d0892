"""The indexes of a data set's videos: made once, in parallel, and kept in the cache."""

import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from rocal._cache import cache_folder, private_folder
from rocal.backends.threads import usable_cores
from rocal.errors import RocalError
from rocal.graph.node import verifying
from rocal.loaders.decoders.video.index import (
    FOLDER,
    KEEPS_CHANGING,
    BadVideo,
    VideoIndex,
    stamp_of,
    stored_index,
)
from rocal.loaders.decoders.video.workers import Request, Workers, check_memory
from rocal.runtime.reading import reading
from rocal.runtime.scheduler import wait_for
from rocal.runtime.watch import watch

_INDEXES_IN_MEMORY = 1024


class Library:
    """Gives each video's index, and has workers make those that the cache lacks."""

    def __init__(self) -> None:
        self._node = verifying()
        with reading(cache_folder()):
            self.folder = private_folder(FOLDER)
        try:
            with reading(self.folder):
                tempfile.TemporaryFile(dir=self.folder).close()
        except OSError:
            self.folder = Path(tempfile.mkdtemp(prefix="rocal-"))
            weakref.finalize(self, _remove, self.folder, os.getpid())
        self.index = lru_cache(_INDEXES_IN_MEMORY)(self._load)

    def survey(
        self, paths: list[str], again: bool = True
    ) -> Iterator[tuple[str, VideoIndex | str]]:
        """Each path with its index, or with why it has none, in any order.

        With `again`, files that change meanwhile get a second try.
        """
        requests, stamps, changed = {}, {}, []
        for path in dict.fromkeys(paths):
            try:
                if index := stored_index(self.folder, path):
                    yield path, index
                else:
                    stamps[path] = stamp_of(path)
                    requests[path] = Request({"folder": str(self.folder), "path": path})
            except BadVideo as bad:
                yield path, str(bad)
        if requests:
            with contextlib.closing(Workers(usable_cores())) as workers:
                wait_for(self._node, workers.submit(list(requests.values())))
            check_memory(requests.values())
        for path, request in requests.items():
            try:
                if result := request.problem or stored_index(self.folder, path):
                    yield path, result
                elif stamp_of(path) == stamps[path]:
                    raise RocalError(
                        f"cannot keep the index of {path} in {self.folder}: is it full?"
                    )
                elif again:
                    changed.append(path)
                else:
                    yield path, KEEPS_CHANGING
            except BadVideo as bad:
                yield path, str(bad)
        if changed:
            yield from self.survey(changed, again=False)

    def _load(self, path: str) -> VideoIndex | str:
        return watch(self._node, lambda: dict(self.survey([path]))[path])


def _remove(folder: Path, process: int) -> None:
    if os.getpid() == process:
        shutil.rmtree(folder, ignore_errors=True)
