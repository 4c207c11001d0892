"""JPEG files of every kind that the GPU decodes, whole and damaged."""

import io

import cv2
import numpy as np
from PIL import Image

from support import picture

SAMPLINGS = {
    "444": cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444,
    "422": cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422,
    "440": cv2.IMWRITE_JPEG_SAMPLING_FACTOR_440,
    "420": cv2.IMWRITE_JPEG_SAMPLING_FACTOR_420,
    "411": cv2.IMWRITE_JPEG_SAMPLING_FACTOR_411,
    "410": None,
    "grey": None,
}


def encode(pixels, sampling="420", quality=90, restart=0, optimize=False, progressive=False):
    if sampling == "410":
        return with_samplings(pixels.shape[:2], [0x42, 0x11, 0x11], restart, quality)
    options = {
        cv2.IMWRITE_JPEG_QUALITY: quality,
        cv2.IMWRITE_JPEG_RST_INTERVAL: restart,
        cv2.IMWRITE_JPEG_OPTIMIZE: int(optimize),
        cv2.IMWRITE_JPEG_PROGRESSIVE: int(progressive),
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR: SAMPLINGS[sampling] or SAMPLINGS["444"],
    }
    pixels = pixels[..., 0] if sampling == "grey" else pixels
    return cv2.imencode(".jpg", pixels, [n for item in options.items() for n in item])[1].tobytes()


def segments(file):
    """Each marker up to the scan, and where its segment starts and ends."""
    at, marker = 2, 0
    while marker != 0xDA:
        marker, end = file[at + 1], at + 2 + int.from_bytes(file[at + 2 : at + 4])
        yield marker, at, end
        at = end


def segment(marker, body):
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body


def with_samplings(size, samplings, restart=0, quality=90):
    """Any sampling, which no encoder at hand offers: a grey file's blocks, dealt out to three
    components that share its tables. It is a valid file, though no picture."""
    blocks = sum((s >> 4) * (s & 15) for s in samplings)
    mcus = -(-size[0] // (8 * (samplings[0] & 15))) * -(-size[1] // (8 * (samplings[0] >> 4)))
    # A faint picture keeps the dealt-out DC differences from adding up beyond any real level.
    strip = 128 + (picture(8 * mcus, 8 * blocks).astype(int) - 128) // 8
    grey = encode(strip.astype(np.uint8), "grey", quality, restart * blocks)
    components = b"".join(bytes([c + 1, s, 0]) for c, s in enumerate(samplings))
    replaced = {
        0xC0: segment(
            0xC0, b"\x08" + size[0].to_bytes(2) + size[1].to_bytes(2) + b"\x03" + components
        ),
        0xDD: segment(0xDD, restart.to_bytes(2)),
        0xDA: segment(0xDA, bytes([3, 1, 0, 2, 0, 3, 0, 0, 63, 0])),
    }
    parts = list(segments(grey))
    header = b"".join(replaced.get(marker, grey[start:end]) for marker, start, end in parts)
    return grey[:2] + header + grey[parts[-1][2] :]


def with_third_tables(file):
    """Cr gets copies of Cb's Huffman tables, as tables of its own."""
    parts = list(segments(file))
    scan = parts[-1][1]
    copies = b"".join(
        file[start : start + 4] + bytes([file[start + 4] & 0xF0 | 2]) + file[start + 5 : end]
        for marker, start, end in parts
        if marker == 0xC4 and file[start + 4] & 15 == file[scan + 8] & 15
    )
    return file[:scan] + copies + file[scan : scan + 10] + b"\x22" + file[scan + 11 :]


def with_pillow(pixels, orientation=1, **options):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(pixels).save(file, "JPEG", exif=exif, **options)
    return file.getvalue()


def damaged(seed):
    """A small file with a few changed, lost or added bytes, in its header or its data."""
    rng = np.random.default_rng(seed)
    file = bytearray(
        encode(
            picture(*rng.integers(1, 120, 2), rng.integers(1 << 30)),
            rng.choice(list(SAMPLINGS)),
            int(rng.choice([5, 75, 100])),
            int(rng.choice([0, 0, 1, 5])),
            optimize=rng.random() < 0.5,
        )
    )
    scan = list(segments(file))[-1][2]
    low, high = (2, scan) if rng.random() < 0.35 else (scan, len(file) - 2)
    for at in sorted(rng.integers(low, high, rng.integers(1, 4)), reverse=True):
        length = rng.integers(1, 40)
        changes = [
            (1, bytes([file[at] ^ 1 << rng.integers(8)])),
            (1, rng.bytes(1)),
            (2, bytes([0xFF, rng.choice([0x00, 0xD0, 0xD3, 0xD9, 0xFF, 0xC4])])),
            (length, b""),
            (0, rng.bytes(length)),
            (length, rng.choice([b"\xff\x00", b"\x00\x00"]).ljust(2, b"\0") * length),
        ]
        removed, added = changes[rng.integers(len(changes))]
        file[at : min(at + removed, len(file) - 2)] = added
    return bytes(file)


def save_files(folder, files):
    for index, file in enumerate(files):
        (folder / f"{index:05}.jpg").write_bytes(file)
    return folder
