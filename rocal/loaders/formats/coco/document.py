"""Opens an annotations file, and finds its lists of images, annotations and categories."""

import json
import mmap
import os
from typing import Any

import msgspec
import numpy as np
from msgspec import Raw, Struct

from rocal.errors import DataError
from rocal.loaders.formats.messages import as_data_errors
from rocal.runtime.reading import CHUNK_BYTES, opened, progress, reading

MALFORMED = (msgspec.DecodeError, ValueError, RecursionError)


class Document(Struct):
    """An annotations file. Entries stay text, so each can be decoded, or found wrong, by itself."""

    images: list[Raw]
    annotations: list[Raw] | None = None
    categories: list[Any] | None = None


def open_document(path: str) -> tuple[Document, mmap.mmap]:
    """Returns the document, and the file's text, which its entries point into."""
    try:
        text = _read(path)
        return _decode(text), text
    except MALFORMED as error:
        raise DataError.about(path, f" is not a COCO annotations file: {_cause(error)}") from None


def _read(path: str) -> mmap.mmap:
    """Copies a file into memory.

    Mapping it would crash the process if it were truncated meanwhile.
    """
    with as_data_errors(path), opened(path) as file:
        with reading(path):
            size = os.fstat(file.fileno()).st_size
        if not size:
            raise ValueError("it is an empty file")
        text = mmap.mmap(-1, size, mmap.MAP_PRIVATE)
        for start in range(0, size, CHUNK_BYTES):
            with reading(path):
                file.readinto(memoryview(text)[start : start + CHUNK_BYTES])
    return text


def release_before(text: mmap.mmap, entry: Raw) -> None:
    """Frees the text before an entry. If `_decode` made a copy, it frees all of the original."""
    start, place = (np.frombuffer(each, np.uint8).ctypes.data for each in (text, memoryview(entry)))
    end = place - start if 0 <= place - start < len(text) else len(text)
    text.madvise(mmap.MADV_DONTNEED, 0, end - end % mmap.PAGESIZE)


def _decode(text: mmap.mmap) -> Document:
    """msgspec takes only strict JSON. But most tools write with Python's json, which allows NaN.

    So that module reads what msgspec refuses, and msgspec writes it again, with null for NaN.
    """
    try:
        return msgspec.json.decode(text, type=Document)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        strict = msgspec.json.encode(json.loads(text[:], object_hook=_as_text))
    return msgspec.json.decode(strict, type=Document)


def _as_text(entry: dict[str, Any]) -> Raw:
    """Turns a parsed object straight back into JSON, which takes a fraction of the memory."""
    progress()
    return Raw(msgspec.json.encode(entry))


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        found = error.doc[error.pos : error.pos + 20]
        return f"its JSON is malformed {f'at {found!r}' if found else 'or truncated'}. {error}"
    if isinstance(error, UnicodeDecodeError):
        return f"save it as UTF-8 ({error})"
    return str(error)
