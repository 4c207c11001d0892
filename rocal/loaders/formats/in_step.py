"""Pairs the samples of readers that are read in step, such as images and their masks.

A folder is listed in order of name, and that order can differ between `1.png` and `1_mask.png`, or
slip when a file is missing. So where two readers' names correspond, the names decide.
"""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from string import digits

import numpy as np

from rocal.errors import DataError, GraphError
from rocal.graph.node import Node
from rocal.graph.table import Table
from rocal.loaders.formats.paths import common_prefix

_LEADING_ZEROS = re.compile(r"(?<!\d)0+(?=\d)")

# The part of a name that its partner shares, and how many earlier samples have that part too.
_Key = tuple[str, int]


def pair_readers(tables: Mapping[Node, Table]) -> None:
    """Puts each later reader in the order of the first, or refuses samples that have no partner."""
    first, *others = tables
    for node in others:
        # A Python source's samples have no names, and two lists say themselves what goes together.
        unnamed = tables[first].mutable or tables[node].mutable
        if not unnamed and not (_is_listed(first) and _is_listed(node)):
            _pair_by_name(first, node, tables)
        if len(tables[node]) != len(tables[first]):
            raise GraphError(
                f"{node} has {len(tables[node])} samples and {first} has {len(tables[first])}, "
                "but the readers of a pipeline are read in step"
            )


def _pair_by_name(first: Node, node: Node, tables: Mapping[Node, Table]) -> None:
    leading, own = _names(tables[first]), _names(tables[node])
    if not (keys := _matching_keys(leading, own)) or keys[0] == keys[1]:
        return
    _check_partners(first, leading, keys[0], node, keys[1])
    _check_partners(node, own, keys[1], first, keys[0])
    if _reorder(node, tables[node], keys[1], keys[0]):
        return
    if len(tables) == 2 and _reorder(first, tables[first], *keys):
        return
    place = next(place for place, key in enumerate(keys[0]) if key != keys[1][place])
    raise DataError(
        f"{first} and {node} have the same names in different orders, and would pair "
        f"{leading[place]} with {own[place]}. Give each a file_list in the same order"
    )


def _is_listed(node: Node) -> bool:
    """Whether the user has given this reader a list, and so has chosen its order."""
    return bool(node.arguments.get("file_list") or node.arguments.get("files"))


def _names(table: Table) -> list[str]:
    return [table.name(index) for index in range(len(table))]


def _matching_keys(*readers: list[str]) -> tuple[list[_Key], list[_Key]] | None:
    """Finds a key for each name of two readers, such that partners have the same key.

    It tries whole paths, file names alone, and both without the parts that never vary, and takes
    the way that pairs the most. It returns None if there is nothing to do, because the names are
    unrelated or differ only in their extensions.
    """
    paths = [[os.path.splitext(name)[0] for name in names] for names in readers]
    if paths[0] == paths[1]:
        return None
    folders = [[path.rpartition("/")[0] for path in each] for each in paths]
    stems = [[path.rpartition("/")[2] for path in each] for each in paths]
    cores = list(map(_varying_parts, stems))
    with_folders = [
        [f"{folder}/{core}" for folder, core in zip(_varying_parts(own), each, strict=True)]
        for own, each in zip(folders, cores, strict=True)
    ]
    options = [(_keys(one), _keys(other)) for one, other in (paths, with_folders, stems, cores)]
    best = max(options, key=lambda keys: len(set(keys[0]).intersection(keys[1])))
    shared = len(set(best[0]).intersection(best[1]))
    return best if 2 * shared > min(map(len, readers)) else None


def _varying_parts(texts: Sequence[str]) -> list[str]:
    """Removes the start and the end that all texts share, and the leading zeros of numbers.

    So "img_010_mask" and "img_011_mask" become "10" and "11". A number is never cut in two.
    """
    start = _shared_letters(texts)
    rests = [text[start:] for text in texts]
    end = _shared_letters([rest[::-1] for rest in rests])
    return [_LEADING_ZEROS.sub("", rest[: len(rest) - end]) for rest in rests]


def _shared_letters(texts: Sequence[str]) -> int:
    """How many characters all start with, less any digits at the end of those."""
    return len(common_prefix(texts).rstrip(digits))


def _keys(texts: Sequence[str]) -> list[_Key]:
    """Tells equal texts apart by counting them, since a video's name comes once for each clip."""
    seen: Counter[str] = Counter()
    keys = []
    for text in texts:
        keys.append((text, seen[text]))
        seen[text] += 1
    return keys


def _check_partners(
    node: Node, names: list[str], keys: list[_Key], other: Node, others: list[_Key]
) -> None:
    known = set(others)
    if unpaired := [name for name, key in zip(names, keys, strict=True) if key not in known]:
        more = f", nor for {len(unpaired) - 1} more" if len(unpaired) > 1 else ""
        raise DataError(
            f"{other} is read in step with {node}, and has no partner for its {unpaired[0]}{more}. "
            "Add or remove such files. To pair them in another way, give each reader a file_list "
            "in that order"
        )


def _reorder(node: Node, table: Table, keys: list[_Key], wanted: list[_Key]) -> bool:
    """Puts a table in the order of `wanted`. Returns False if its order cannot be changed."""
    places = {key: place for place, key in enumerate(keys)}
    return not _is_listed(node) and table.reorder(np.array([places[key] for key in wanted]))
