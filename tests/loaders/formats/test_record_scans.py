"""Finding a file's records takes time in proportion to its size, however it is damaged."""

import struct
import tarfile

from support.legacy_records import MAGIC

from rocal import _native

COUNT = 400


def scanned(format, data):
    """Each record's offset and size, and how many reads it took to find them."""
    reads = []

    def read(offset, count):
        reads.append(offset)
        return offset, data[offset : offset + count]

    ranges, _, _ = format.scan_fetched(len(data), read)
    return ranges.tolist(), len(reads)


def test_a_chain_of_tar_extension_headers_without_a_member():
    extension = tarfile.TarInfo("link")
    extension.type = tarfile.GNUTYPE_LONGLINK
    ranges, reads = scanned(_native.TAR, extension.tobuf() * COUNT)
    assert ranges == [[512 * n, 512] for n in range(COUNT)]
    assert reads < 20 * COUNT


def test_recordio_records_that_all_continue_in_the_same_parts():
    def header(kind, length):
        return MAGIC + struct.pack("<I", kind << 29 | length)

    first_parts = b"".join(header(1, 8 * (COUNT - 1 - n)) for n in range(COUNT))
    middle_parts = header(2, 0) * COUNT
    ranges, reads = scanned(_native.RECORDIO, first_parts + middle_parts)
    assert [offset for offset, _ in ranges] == [8 * n for n in range(COUNT)]
    assert reads < 20 * COUNT
