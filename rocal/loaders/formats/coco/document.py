"""Opens an annotations file, and finds its lists of images, annotations and categories."""

import json
import mmap
from typing import Any

import msgspec
from msgspec import Raw, Struct

from rocal.errors import DataError
from rocal.runtime.reading import chunks_of, opened, progress

MALFORMED = (msgspec.DecodeError, ValueError, RecursionError)


class Document(Struct):
    """An annotations file. Entries stay text, so each can be decoded, or found wrong, by itself."""

    images: list[Raw]
    annotations: list[Raw] | None = None
    categories: list[Any] | None = None


def open_document(path: str) -> tuple[Document, mmap.mmap]:
    """Also returns the mapped file, which the entries point into."""
    try:
        with opened(path) as file:
            for _ in chunks_of(file):  # The parser holds the GIL, so it must not wait for storage.
                pass
            text = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return _decode(text), text
    except OSError as error:
        raise DataError.in_file(path, str(error.strerror)) from None
    except MALFORMED as error:
        raise DataError.about(path, f" is not a COCO annotations file: {_cause(error)}") from None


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
    """Python's lists of numbers would take several times the memory."""
    progress()
    return Raw(msgspec.json.encode(entry))


def _cause(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        found = error.doc[error.pos : error.pos + 20]
        return f"its JSON is malformed {f'at {found!r}' if found else 'or truncated'}. {error}"
    if isinstance(error, UnicodeDecodeError):
        return f"save it as UTF-8 ({error})"
    return str(error)
