"""How much memory a decoded video frame takes. csrc/ops/yuv.h describes its layout."""

from rocal._dtypes import Array


def frame_bytes(sizes: Array, chroma_shifts: Array) -> Array:
    """Three planes, and a byte that says if they are interlaced. Pairs are along the last axis."""
    chroma_sizes = ((sizes - 1) >> chroma_shifts) + 1
    return sizes.prod(axis=-1, dtype=int) + 2 * chroma_sizes.prod(axis=-1, dtype=int) + 1
