"""Progressive JPEG files with any order of scans. The encoders at hand have only one.

A scan is (components, first coefficient, last, the earlier scan's shift or 0, its own shift).
"""

from itertools import pairwise

import numpy as np

from support.jpeg_files import segment

_DC_LENGTHS = [3] * 4 + [5] * 6 + [12] * 2
_AC_BYTES = [zeros << 4 | size for zeros in range(16) for size in range(11)]
_AC_LENGTHS = [4] * 4 + [8] * 60 + [10] * 30 + [11] * 40 + [16] * 42


def random_script(components, rng):
    """Bands of any width, each of which gets its last bits one scan at a time."""
    groups = [tuple(range(components))] if rng.random() < 0.6 else [(c,) for c in range(components)]
    bands = [(group, 0, 0) for group in groups]
    for c in range(components):
        edges = [1, *sorted(rng.choice(range(2, 64), rng.integers(3), replace=False)), 64]
        bands += [((c,), first, end - 1) for first, end in pairwise(edges)]
    shifts = rng.integers(0, 4, len(bands))
    script = [(*band, 0, shift) for band, shift in zip(bands, shifts, strict=True)]
    while shifts.any():
        place = rng.choice(np.flatnonzero(shifts))
        shifts[place] -= 1
        script.append((*bands[place], shifts[place] + 1, shifts[place]))
    return script


def _table(number, symbols, lengths):
    """Its segment, and each symbol's code as text."""
    codes, code = {}, 0
    for symbol, length, longer in zip(symbols, lengths, [*lengths[1:], 16], strict=True):
        codes[symbol], code = f"{code:0{length}b}", code + 1 << longer - length
    counts = [lengths.count(length) for length in range(1, 17)]
    return segment(0xC4, bytes([number, *counts, *symbols])), codes


def _coded(codes, zeros, value):
    size = abs(value).bit_length()
    return codes[zeros << 4 | size] + f"{value + (value < 0) * (2**size - 1):016b}"[16 - size :]


def _ac_bits(blocks, codes, refines):
    """`blocks` are the bands' coefficients, shifted. Blocks that end early are counted in runs."""
    bits, ended, waiting = "", 0, ""

    def end_run():
        size = ended.bit_length() - 1
        return codes[size << 4] + f"{ended:016b}"[16 - size :] + waiting if ended else ""

    for band in blocks:
        is_new = [abs(value) == 1 if refines else value != 0 for value in band]
        zeros, corrections = 0, ""
        for k, value in enumerate(band):
            if is_new[k] or (value == 0 and zeros == 15 and any(is_new[k:])):
                bits += end_run() + _coded(codes, zeros, value) + corrections
                ended, waiting, zeros, corrections = 0, "", 0, ""
            elif value:
                corrections += str(value % 2)
            else:
                zeros += 1
        if zeros or corrections:
            ended, waiting = ended + 1, waiting + corrections
    return bits + end_run()


def _dc_bits(blocks, codes, refines):
    """`blocks` are pairs of a component and a shifted coefficient."""
    bits, before = "", {}
    for c, value in blocks:
        bits += str(value % 2) if refines else _coded(codes, 0, value - before.get(c, 0))
        before[c] = value
    return bits


def _mcus(planes, members, samplings, size):
    """Lists of a component and a block."""
    if len(members) == 1:
        c = members[0]
        rows, columns = -(-size * samplings[c] // (8 * samplings[0]))
        return [[(c, block)] for block in planes[c][:rows, :columns].reshape(-1, 64)]
    return [
        [
            (c, planes[c][tuple(samplings[c] * mcu + place)])
            for c in members
            for place in np.ndindex(*samplings[c])
        ]
        for mcu in np.ndindex(*planes[0].shape[:2] // samplings[0])
    ]


def _scan(scan, mcus, restart, rng):
    members, (first, last, earlier, shift) = scan[0], map(int, scan[1:])
    symbols, lengths = (_AC_BYTES, _AC_LENGTHS) if first else (range(12), _DC_LENGTHS)
    table, codes = _table(0x10 if first else 0, rng.permutation(symbols).tolist(), lengths)
    header = [len(members), *(n for c in members for n in (c + 1, 0)), first, last]
    file = table + segment(0xDD, restart.to_bytes(2))
    file += segment(0xDA, bytes([*header, earlier << 4 | shift]))
    for number, start in enumerate(range(0, len(mcus), restart or len(mcus))):
        blocks = [each for mcu in mcus[start:][: restart or None] for each in mcu]
        if first:
            bands = np.array([block[first : last + 1] for _, block in blocks])
            bits = _ac_bits((np.sign(bands) * (abs(bands) >> shift)).tolist(), codes, earlier)
        else:
            bits = _dc_bits([(c, int(block[0]) >> shift) for c, block in blocks], codes, earlier)
        bits += "1" * (-len(bits) % 8)
        file += bytes([0xFF, 0xD0 + (number - 1) % 8]) * (number > 0)
        file += int(bits, 2).to_bytes(len(bits) // 8).replace(b"\xff", b"\xff\0")
    return file


def random_file(seed, scans=None, restarts=True):
    """Its blocks are empty, sparse or full. It has all of its script, or so many `scans`."""
    rng = np.random.default_rng(seed)
    size = rng.integers([1, 5], 50)
    samplings = [[(1, 1)], [(1, 1)] * 3, [(1, 2), (1, 1), (1, 1)], [(2, 2), (1, 1), (1, 1)]]
    samplings = np.array(samplings[rng.integers(4)])
    planes, frame = [], b"\x08" + size.astype(">u2").tobytes() + bytes([len(samplings)])
    for c, sampling in enumerate(samplings):
        shape = (*(-(-size // (8 * samplings[0])) * sampling), 64)
        kept = rng.random(shape) < rng.choice([0, 0, 0.03, 0.3, 1], (*shape[:2], 1))
        planes.append(kept * rng.integers(-20, 21, shape))
        planes[c][..., 0] = rng.integers(-300, 300, shape[:2])
        frame += bytes([c + 1, sampling[1] << 4 | sampling[0], 0])
    file = b"\xff\xd8" + segment(0xDB, bytes([0] + [2] * 64)) + segment(0xC2, frame)
    for scan in random_script(len(samplings), rng)[:scans]:
        file += _scan(
            scan,
            _mcus(planes, scan[0], samplings, size),
            restarts * int(rng.choice([0, 0, 3])),
            rng,
        )
    return file + b"\xff\xd9"
