"""Helpers for the error messages of every format."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rocal._shortage import reraise_unless_bad_sample
from rocal.errors import DataError


def a_few(names: Sequence[str], most: int = 3) -> str:
    """A short list of names, such as "cat, dog, fox and 97 more"."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


@contextmanager
def as_data_errors(path: str) -> Iterator[None]:
    """Turns an OSError in the block into a DataError that names the file.

    An error that is the machine's fault, such as a lack of memory, is left as it is.
    """
    try:
        yield
    except OSError as error:
        reraise_unless_bad_sample(error)
        raise DataError.in_file(path, str(error.strerror)) from None
