"""Small writers of Caffe's, Caffe2's and MXNet's records, which share no code with the readers."""

import struct

import lmdb
import numpy as np

from support.record_files import delimited, varint

MAGIC = struct.pack("<I", 0xCED7230A)


def integer(number, value):
    return varint(number << 3) + varint(value)


def real(number, value):
    return varint(number << 3 | 5) + struct.pack("<f", value)


def datum(image, label=0):
    """From an encoded file, or from RGB or grey pixels."""
    if isinstance(image, bytes):
        return delimited(4, image) + integer(5, label) + integer(7, 1)
    planes = np.atleast_3d(image)[..., ::-1].transpose(2, 0, 1)
    sides = b"".join(integer(1 + axis, side) for axis, side in enumerate(planes.shape))
    return sides + delimited(4, planes.tobytes()) + integer(5, label)


def annotated_datum(image, boxes_by_class):
    def group(label, boxes):
        corners = (b"".join(real(1 + n, side) for n, side in enumerate(box)) for box in boxes)
        objects = (
            delimited(2, integer(1, n) + delimited(2, each)) for n, each in enumerate(corners)
        )
        return delimited(3, integer(1, label) + b"".join(objects))

    groups = b"".join(group(*pair) for pair in boxes_by_class.items())
    return delimited(1, datum(image, -1)) + integer(2, 0) + groups


def tensor(dims=(), *, string=None, raw=None, ints=(), floats=(), packed=True):
    message = b"".join(integer(1, side) for side in dims)
    if string is not None:
        message += integer(2, 4) + delimited(6, string)
    if raw is not None:
        message += integer(2, 3) + delimited(5, raw)
    if not packed:
        message += b"".join([*(integer(4, n) for n in ints), *(real(3, x) for x in floats)])
    elif ints:
        message += delimited(4, b"".join(map(varint, ints)))
    elif floats:
        message += delimited(3, np.float32(floats).tobytes())
    return delimited(1, message)


def write_lmdb(folder, values, keys=None):
    keys = keys or [b"%08d_%d.jpg" % (number, number) for number in range(len(values))]
    with lmdb.open(str(folder), map_size=1 << 28) as database, database.begin(write=True) as writer:
        for key, value in zip(keys, values, strict=True):
            writer.put(key, value)
    return folder


def image_record(image, label=0, id=0):
    """`label` is a number or a list."""
    if isinstance(label, list):
        return struct.pack("<IfQQ", len(label), 0, id, 0) + np.float32(label).tobytes() + image
    return struct.pack("<IfQQ", 0, label, id, 0) + image


def in_parts(data):
    cuts = [at for at in range(0, len(data), 4) if data[at : at + 4] == MAGIC]
    parts = [data[a + 4 : b] for a, b in zip([-4, *cuts], [*cuts, len(data)], strict=True)]
    kinds = [1, *[2] * (len(cuts) - 1), 3] if cuts else [0]
    return b"".join(
        MAGIC + struct.pack("<I", kind << 29 | len(part)) + part + bytes(-len(part) % 4)
        for kind, part in zip(kinds, parts, strict=True)
    )


def write_recordio(path, records, keys=None):
    """With `keys` it also writes an index, in the order of its keys."""
    framed = list(map(in_parts, records))
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(framed))
    if keys:
        offsets = np.cumsum([0, *map(len, framed)])
        lines = sorted(pair for pair in zip(keys, offsets, strict=False) if pair[0] is not None)
        path.with_suffix(".idx").write_text("".join(f"{key}\t{at}\n" for key, at in lines))
    return path
