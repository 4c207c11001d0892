"""PNG files of every type, with any filters. Pillow writes only a few of them."""

import struct
import zlib

import numpy as np

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6
SAMPLES = {GREY: 1, RGB: 3, PALETTE: 1, GREY_ALPHA: 2, RGBA: 4}
TYPES = [(GREY, bits) for bits in (1, 2, 4, 8, 16)] + [(PALETTE, bits) for bits in (1, 2, 4, 8)]
TYPES += [(kind, bits) for kind in (RGB, GREY_ALPHA, RGBA) for bits in (8, 16)]
# The first row and column of each interlaced pass, and its steps down and across.
PASSES = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2)]
PASSES += [(1, 0, 2, 1)]


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def chunks_of(file):
    at = len(SIGNATURE)
    while at < len(file):
        size = int.from_bytes(file[at : at + 4])
        yield file[at + 4 : at + 8], file[at + 8 : at + 8 + size]
        at += 12 + size


def joined(chunks):
    return SIGNATURE + b"".join(chunk(*each) for each in chunks)


def _packed(samples, bits):
    rows = samples.reshape(len(samples), -1)
    if bits == 16:
        return rows.astype(">u2").view(np.uint8)
    digits = rows[..., None] >> np.arange(bits)[::-1] & 1
    return np.packbits(digits.reshape(len(rows), -1).astype(np.uint8), axis=1)


def _filtered(rows, pixel_bytes, filters):
    """As the standard words it."""
    padded = np.pad(rows.astype(int), ((1, 0), (pixel_bytes, 0)))
    left, above = padded[1:, :-pixel_bytes], padded[:-1, pixel_bytes:]
    neighbours = np.stack([left, above, padded[:-1, :-pixel_bytes]])
    nearest = abs(left + above - neighbours[2] - neighbours).argmin(axis=0)
    guesses = [0 * left, left, above, (left + above) // 2, np.choose(nearest, neighbours)]
    differences = rows - np.choose(filters[:, None], guesses)
    return np.c_[filters, differences % 256].astype(np.uint8).tobytes()


def encode(samples, kind, bits, rng, interlaced=False, palette=None, filters=range(5), level=6):
    """`samples` are [height, width, samples]. Each row draws its filter, and the chunks a size."""
    height, width, count = samples.shape
    rows = b""
    for top, left, down, across in PASSES if interlaced else [(0, 0, 1, 1)]:
        if (own := samples[top::down, left::across]).size:
            choices = rng.choice(filters, len(own))
            rows += _filtered(_packed(own, bits), max(count * bits // 8, 1), choices)
    stream, size = zlib.compress(rows, level), rng.choice([7, 300, 1 << 30])
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, kind, 0, 0, interlaced))]
    if palette is not None:
        chunks.append((b"PLTE", palette.tobytes()))
    chunks += [(b"IDAT", stream[at : at + size]) for at in range(0, len(stream), size)]
    return joined([*chunks, (b"IEND", b"")])


def random_file(kind, bits, rng, most=40):
    """A file, its samples and its palette."""
    shape = (*rng.integers(1, most, 2), SAMPLES[kind])
    # Samples that are close together make Paeth's filter break ties.
    samples = rng.integers(0, min(2**bits, rng.choice([4, 2**16])), shape)
    samples = samples if rng.random() < 0.5 else 2**bits - 1 - samples
    palette = rng.integers(0, 256, (2**bits, 3), np.uint8) if kind == PALETTE else None
    return encode(samples, kind, bits, rng, rng.random() < 0.4, palette), samples, palette


def damaged(seed):
    """Most have sound checksums, so that the damage gets past them."""
    rng = np.random.default_rng(seed)
    chunks = list(chunks_of(random_file(*TYPES[rng.integers(len(TYPES))], rng)[0]))

    def changed(data):
        at, removed = rng.integers(len(data) + 1), rng.choice([0, 1, 1, 1, 9])
        return (
            data[:at]
            + bytes(rng.integers(0, rng.choice([7, 256]), rng.choice([0, 1, 1]), "u1"))
            + data[at + removed :]
        )

    target = rng.integers(4)
    if target == 0:
        return changed(joined(chunks))
    if target == 1:
        rows = zlib.decompress(b"".join(data for name, data in chunks if name == b"IDAT"))
        others = [each for each in chunks if each[0] != b"IDAT"]
        return joined([*others[:-1], (b"IDAT", zlib.compress(changed(rows))), others[-1]])
    place = rng.integers(len(chunks) - 1 if target == 2 else 2)
    chunks[place] = chunks[place][0], changed(chunks[place][1])
    return joined(chunks)
