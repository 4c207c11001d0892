"""Finds out whether a codec may have failed for want of memory or descriptors."""

import contextlib
import mmap
import os

_PIECE_BYTES = 256 << 20  # Linux refuses one mapping that is larger than its memory, unused or not.


def check_room(nbytes: int) -> None:
    """Raises MemoryError if `nbytes` cannot be allocated, and OSError if no file can be opened.

    The memory is never touched, so this is quick.
    """
    with contextlib.ExitStack() as pieces:
        try:
            for start in range(0, nbytes, _PIECE_BYTES):
                size = min(_PIECE_BYTES, nbytes - start)
                pieces.enter_context(mmap.mmap(-1, size, mmap.MAP_PRIVATE))
        except OSError:
            raise MemoryError from None
    os.close(os.open(os.devnull, os.O_RDONLY))
