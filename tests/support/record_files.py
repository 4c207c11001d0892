"""Small writers of TFRecord and tar files, which share no code with the readers."""

import io
import struct
import tarfile

import numpy as np
from PIL import Image

from support import picture, pipeline


def _crc_table():
    for entry in range(256):
        for _ in range(8):
            entry = entry >> 1 ^ (0x82F63B78 if entry & 1 else 0)
        yield entry


_CRC_TABLE = list(_crc_table())


def crc32c(data):
    state = 0xFFFFFFFF
    for byte in data:
        state = _CRC_TABLE[state & 255 ^ byte] ^ state >> 8
    return state ^ 0xFFFFFFFF


def checksum(data, crc=crc32c):
    value = crc(data)
    return struct.pack("<I", ((value >> 15 | value << 17) + 0xA282EAD8) % 2**32)


def header(length):
    return struct.pack("<Q", length) + checksum(struct.pack("<Q", length))


def framed(data, crc=crc32c):
    return header(len(data)) + data + checksum(data, crc)


def varint(value):
    value %= 2**64
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def delimited(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def feature(values, packed=True):
    """From a value or a list. An empty list must be an array, to have a type."""
    values = values if isinstance(values, list | np.ndarray) else [values]
    if len(values) and isinstance(values[0], str | bytes):
        strings = (value.encode() if isinstance(value, str) else value for value in values)
        return delimited(1, b"".join(delimited(1, string) for string in strings))
    if np.asarray(values).dtype.kind == "f":
        number, tag, items = 2, b"\x0d", [struct.pack("<f", value) for value in values]
    else:
        number, tag, items = 3, b"\x08", [varint(int(value)) for value in values]
    if packed:
        return delimited(number, delimited(1, b"".join(items)) if items else b"")
    return delimited(number, b"".join(tag + item for item in items))


def entry(key, encoded_feature):
    return delimited(1, delimited(1, key.encode()) + delimited(2, encoded_feature))


def example(features, packed=True):
    return delimited(1, b"".join(entry(k, feature(v, packed)) for k, v in features.items()))


def write_tfrecord(path, records):
    """Each record is a dict of features, or an Example's bytes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(framed(example(r) if isinstance(r, dict) else r) for r in records))
    return path


def tar_bytes(members, format=tarfile.PAX_FORMAT):
    """Each member is (name, bytes), or a TarInfo with no data."""
    stream = io.BytesIO()
    with tarfile.open(fileobj=stream, mode="w", format=format) as archive:
        for member in members:
            if isinstance(member, tarfile.TarInfo):
                archive.addfile(member)
            else:
                info = tarfile.TarInfo(member[0])
                info.size = len(member[1])
                archive.addfile(info, io.BytesIO(member[1]))
    return stream.getvalue()


def write_tar(path, members, format=tarfile.PAX_FORMAT):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(tar_bytes(members, format))
    return path


def encoded(seed, format="JPEG", size=(24, 32)):
    stream = io.BytesIO()
    Image.fromarray(picture(size[0] + seed % 7, size[1] + seed % 5, seed)).save(stream, format)
    return stream.getvalue()


def pixels(file):
    return np.array(Image.open(io.BytesIO(file)).convert("RGB"))


def fields_of(reader, keys, **options):
    """A pipeline with some fields of `reader()` as its outputs."""

    def graph():
        records = reader()
        return tuple(records[key] for key in keys)

    return pipeline(graph, num_threads=2, **options)


def rows_of(pipe):
    """An epoch's valid rows, each a tuple of plain values. Files come as bytes."""

    def plain(sample):
        if not isinstance(sample, np.ndarray):
            return sample
        return sample.tobytes() if sample.dtype == np.uint8 else sample.tolist()

    return [
        tuple(plain(tensor[row]) for tensor in batch)
        for batch in pipe
        for row in np.flatnonzero(batch.valid)
    ]


def mutated(data, rng):
    """With a few bytes changed, dropped or repeated."""
    data = bytearray(data)
    for _ in range(rng.integers(1, 4)):
        at, count = rng.integers(len(data) + 1), rng.integers(1, 12)
        data[at : at + rng.choice([0, 1, 1, 1, count])] = [
            rng.bytes(1),
            bytes([rng.choice([0, 1, 2, 8, 10, 13, 18, 26, 127, 128])]),
            b"\xff" * count,
            data[at - count : at],
            b"",
        ][rng.choice(5, p=[0.35, 0.35, 0.1, 0.1, 0.1])]
    return bytes(data)
