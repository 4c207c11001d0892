"""Indexes a file of records through a store's reads. For URLs this runs in a fetcher process."""

import numpy as np

from rocal import _native
from rocal.errors import DataError
from rocal.loaders.formats.records.index import START_BYTES, IndexEntry, RecordIndex, scanned
from rocal.loaders.formats.records.inflate import is_compressed
from rocal.loaders.stores.file_set import Scanned
from rocal.loaders.stores.urls import shown
from rocal.runtime.file_lock import file_lock

_LEAST_TAR_SAMPLE, _LONGEST_TAR_END = 2 * 512, 22 * 512  # In bytes. A tar block has 512.


def index_stored(format: str, shard: Scanned) -> RecordIndex:
    stamp = f"{shard.key}-zeros-checked"
    if not shard.file.version:
        return _scan(format, shard, stamp)
    entry = IndexEntry(format, shown(shard.file.path), stamp)
    if index := entry.load() or _unchecked_index(format, shard):
        return index
    with file_lock(entry.path.with_suffix(".lock")):
        return entry.load() or entry.save(_scan(format, shard, stamp))


def _unchecked_index(format: str, shard: Scanned) -> RecordIndex | None:
    """An entry under the bare key is from a scan that passed over runs of zeros in silence.

    It saves downloading the object again if it leaves no room for one.
    """
    index = IndexEntry(format, shown(shard.file.path), shard.key).load()
    if not index or not len(index.ranges):
        return None
    starts, ends = index.ranges[:, 0], index.ranges.sum(axis=1)
    widest_gap, tail = (starts - np.append(0, ends[:-1])).max(), shard.file.size - ends[-1]
    return index if widest_gap < _LEAST_TAR_SAMPLE and tail < _LONGEST_TAR_END else None


def _scan(format: str, shard: Scanned, stamp: str) -> RecordIndex:
    native: _native.RecordFormat = getattr(_native, format.upper())
    path, size = shown(shard.file.path), shard.file.size
    start = shard.window(0, min(size, START_BYTES))[1][:START_BYTES] if size else b""
    if not native.recognises(start) and is_compressed(start):
        raise DataError.in_file(
            path,
            "it is compressed, so it cannot be read out of order. Store it decompressed, or copy "
            "it to a local disk",
        )
    return scanned(path, stamp, start, lambda: native.scan_fetched(size, shard.window))
