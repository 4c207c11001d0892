"""Recognises errors that are the machine's fault, so that no sample is skipped for them."""

import errno

from rocal._interrupts import reraise_interrupt

_NUMBERS = (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EAGAIN, errno.ENOBUFS, errno.ENOSPC)
# Libraries that have no error class for it: Python's threads, PyTorch, OpenCV and XLA.
_WORDS = (
    "can't start new thread",
    "can't allocate memory",
    "out of memory",
    "Insufficient memory",
    "RESOURCE_EXHAUSTED",
)


def is_shortage(error: BaseException) -> bool:
    """Whether it tells of a timeout, or of a lack of memory, threads, descriptors or disk space."""
    if isinstance(error, MemoryError | TimeoutError):
        return True
    if isinstance(error, OSError) and error.errno:
        return error.errno in _NUMBERS
    return any(words in str(error) for words in _WORDS)


def reraise_unless_bad_sample(error: Exception) -> None:
    """The first line of an `except` block that blames a sample for whatever some code raised."""
    reraise_interrupt(error)
    if is_shortage(error) or (error.__cause__ and is_shortage(error.__cause__)):
        raise error
