"""Turns a column of paths and URLs into file names, a chunk at a time, as there may be millions."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rocal._dtypes import Array
from rocal.loaders.formats.files.listing import path_of
from rocal.loaders.formats.table.copies import byte_spans
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.urls import is_url

_URL = r"^[A-Za-z][A-Za-z0-9+.-]*://"
_ROWS_AT_ONCE = 2**16


class Paths(NamedTuple):
    """Each row's path, which is empty if it has none."""

    names: Names
    is_url: Array


def read_paths(chunks: Iterable[pa.Array], root: str) -> Paths:
    """Packs a column's paths. `root` is where to look if a path can be spelt in two ways."""
    packed, urls = bytearray(), []
    for chunk in chunks:
        texts = chunk.cast(pa.large_string()).fill_null("")
        data = _with_nuls(texts)
        # A search of the bytes is far quicker than a pattern's, and usually finds nothing.
        if b"\\" in data or not data.isascii() or data.count(0) > len(texts):
            data = _with_nuls(_respelled(texts, root))
        if b"://" in data:
            urls.append(np.asarray(pc.match_substring_regex(texts, _URL)))
        else:
            urls.append(np.zeros(len(texts), bool))
        packed += data
    return Paths(Names(np.frombuffer(packed, np.uint8)), np.concatenate(urls))


def joined_texts(parts: Sequence[str | pa.ChunkedArray], count: int) -> Iterator[pa.Array]:
    """Each row's parts, end to end. A part is a column of large strings, or one text for all."""
    for start in range(0, count, _ROWS_AT_ONCE):
        own = [
            pa.scalar(part, pa.large_string())
            if isinstance(part, str)
            else part.slice(start, _ROWS_AT_ONCE)
            for part in [*parts, ""]  # The last is what goes between them.
        ]
        yield from pc.binary_join_element_wise(*own).chunks


def _with_nuls(texts: pa.Array) -> bytes:
    """The texts end to end, with a NUL after each."""
    nul, empty = (pa.scalar(each, texts.type) for each in ("\0", ""))
    spans, data = byte_spans(pc.binary_join_element_wise(texts, nul, empty))
    return bytes(data[spans[0, 0] : spans[-1].sum()]) if len(texts) else b""


def _respelled(texts: pa.Array, root: str) -> pa.Array:
    """Backslashes and accents that are stored apart become what the file system has."""
    texts = pc.replace_substring(texts, "\0", "\ufffd")
    odd = pc.match_substring_regex(texts, r"\\|\p{M}")
    names = [
        name if is_url(name) else path_of(name, root) for name in texts.filter(odd).to_pylist()
    ]
    return pc.replace_with_mask(texts, odd, pa.array(names, texts.type))
