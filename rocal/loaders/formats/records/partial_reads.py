"""Reads WebDataset samples without their videos, which a decoder then reads in pieces.

A tar file's index says only where each sample lies. So this goes from header to header, and usually
needs two small reads for a sample: one before its video and one after.
"""

import tarfile
from collections.abc import Collection, Generator
from typing import NamedTuple

import numpy as np

from rocal import _native, limits
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import bytes_at
from rocal.backends.waiting import Work
from rocal.graph.rows import Rows
from rocal.loaders.stores.file_set import LONG_BYTES, FileSet

_READ_AHEAD_BYTES = 16 << 10  # Usually enough for the next header and any small members.


class PartialRecord(NamedTuple):
    """A sample that was read without some of its members, which appear in it as empty files."""

    record: bytes
    left_out: dict[bytes, tuple[int, int]]  # By field: the offset and size of its data in the file.


def read_partially(
    backend: Backend, rows: Rows, files: FileSet, ranges: Array, fields: Collection[bytes]
) -> Work[list[PartialRecord]]:
    """Reads each row's sample without these `fields`. Raises BadSamples.

    `ranges` has each row's file, offset and size. All rows are walked together, so each round makes
    one read for the whole batch.
    """
    walks = [_walk(offset, offset + size, fields) for _, offset, size in ranges.tolist()]
    done: dict[int, PartialRecord] = {}
    answers: dict[int, bytes | None] = dict.fromkeys(range(len(walks)))
    sparingly, allowed = bool(ranges[:, 2].max() > LONG_BYTES), limits.current()
    while True:
        wanted = {}
        for row, answer in answers.items():
            try:
                wanted[row] = walks[row].send(answer)  # type: ignore[arg-type]
            except StopIteration as stop:
                done[row] = stop.value
        if not wanted:
            return [done[row] for row in range(len(walks))]
        if large := [row for row, (_, size) in wanted.items() if size > allowed.file_bytes]:
            rows.refuse(dict.fromkeys(large, f"it is past {allowed._describe('file_bytes')}"))
        asked = np.array([(ranges[row, 0], *each) for row, each in wanted.items()])
        brought = yield from files.bring(backend, rows, asked, sparingly=sparingly)
        if brought.failures:
            rows.refuse({[*wanted][place]: cause for place, cause in brought.failures.items()})
        places = zip(wanted, brought.addresses.tolist(), asked[:, 2].tolist(), strict=True)
        answers = {row: bytes_at(address, size).tobytes() for row, address, size in places}


def _walk(
    start: int, end: int, fields: Collection[bytes]
) -> Generator[tuple[int, int], bytes, PartialRecord]:
    """Goes through one sample's members.

    It yields each offset and size that it needs, and is sent those bytes.
    """
    kept, left_out, ahead = [], {}, b""  # `ahead` is what has been read from `start` on.
    while start < end:
        if not _native.first_tar_field(ahead) and start + len(ahead) < end:
            ahead = yield start, min(len(ahead) + _READ_AHEAD_BYTES, end - start)
        member = _native.first_tar_field(ahead)
        # Whatever is irregular is kept whole, for the native reader to judge.
        field, offset, size = member or (b"", 0, end - start)
        length = min(offset + size + -size % tarfile.BLOCKSIZE, end - start)
        if field in fields and offset + size <= length:
            left_out[field] = start + offset, size
            kept.append(tarfile.TarInfo(f"_.{field.decode(errors='surrogateescape')}").tobuf())
        else:
            if len(ahead) < length:
                ahead = yield start, min(length + _READ_AHEAD_BYTES, end - start)
            kept.append(ahead[:length])
        start, ahead = start + length, ahead[length:]
    return PartialRecord(b"".join(kept), left_out)
