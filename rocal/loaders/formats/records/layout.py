"""Checks the shards that a folder or a pattern stands for.

It notices shards that are missing, that belong to different splits, or that lie in a subfolder and
would be left out. Shards that the user names one by one, in a list or with braces, are not checked.
"""

import fnmatch
import os
import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, NoReturn

from rocal.errors import DataError
from rocal.loaders.formats.files.splits import splits_in
from rocal.loaders.formats.messages import a_few
from rocal.loaders.formats.paths import common_prefix
from rocal.loaders.stores.store import Entries, Wanted, if_allowed

_NUMBERED = re.compile(r"(.*[-_/]|)(\d{1,6})(-of-(\d{1,6}))((?!\d)[^/]*)", re.ASCII | re.DOTALL)
_SHARD_NAME = re.compile(r"\.(tar|tgz|tfrec|(tf)?records?)\b|\d-of-\d", re.ASCII)
_DIGITS = re.compile(r"\d+")
_MAX_SUBFOLDERS = 100  # To look in. There may be a whole tree of images beside the shards.


class Problem(NamedTuple):
    """Why some shards are probably not the data set that the user wants."""

    message: str
    missing: Sequence[str] = ()  # The paths of shards that should be there.


OnProblem = Callable[[Problem], None]


def refuse(problem: Problem) -> NoReturn:
    raise DataError(problem.message)


def problems_in_folder(
    folder: str, files: list[str], entries: Entries, wanted: Wanted
) -> Iterator[Problem]:
    """Checks a folder.

    `files` are the paths of its shards, which `wanted` chose by lower-case name.
    """
    yield from problems_in_matches(folder, files, "*")
    if nested := _nested_shard(folder, files, entries, wanted):
        yield Problem(
            f"{folder} has shards in a subfolder too, such as {nested}, which would be left out. "
            f"Pass {os.path.join(folder, '**', _pattern_for(nested))!r} to read them all, or "
            f"{os.path.join(folder, _pattern_for(files[0]))!r} to leave them out"
        )


def problems_in_matches(given: str, files: list[str], name_pattern: str) -> Iterator[Problem]:
    """Checks the files that a folder or a pattern gave.

    A shard is missing only if its base name would have matched `name_pattern`.
    """
    top = common_prefix(files).rfind("/") + 1
    examples = {splits_in(file[top:]): file for file in reversed(files)}
    if len(splits := sorted(filter(None, examples), key=lambda each: "train" not in each)) > 1:
        first, second = examples[splits[0]], examples[splits[1]]
        one_split = os.path.join(os.path.dirname(first), _pattern_for(first))
        yield Problem(
            f"{given} has shards of different splits, such as {first[top:]} and {second[top:]}. "
            f"Pass a pattern for one split, such as {one_split!r}, or a list of those to join"
        )
    if missing := list(_missing(files, name_pattern)):
        yield Problem(
            f"{given} lacks {a_few([path[top:] for path in missing])}. Fetch what is missing. To "
            "read only some shards, name them in a list or with braces, as in {00000..00003}",
            missing,
        )


def _missing(files: list[str], name_pattern: str) -> Iterator[str]:
    """Yields the paths that are missing from series such as train-00003-of-00016.

    A series may count from 0 or from 1.
    """

    def would_match(path: str) -> bool:
        return fnmatch.fnmatchcase(os.path.basename(path), name_pattern)

    series = defaultdict[tuple[str, int], dict[int, re.Match[str]]](dict)
    for parts in filter(None, map(_NUMBERED.fullmatch, files)):
        series[parts[1], int(parts[4])][int(parts[2])] = parts
    for (start, total), present in series.items():
        example = next(iter(present.values()))
        digits, end = len(example[2]), example[3] + example[5]
        absent = [number for number in range(1, total) if number not in present]
        # With neither end there, one of the two is missing. But a pattern may leave that one out.
        if present.keys().isdisjoint([0, total]) and would_match(f"{start}{total:0{digits}}{end}"):
            absent.insert(0, 0)
        yield from filter(would_match, (f"{start}{number:0{digits}}{end}" for number in absent))


def _nested_shard(folder: str, files: list[str], entries: Entries, wanted: Wanted) -> str | None:
    """Finds a shard in a subfolder.

    Another split's do not count, as with val/ beside train-000.tar.
    """
    names = [os.path.basename(file) for file in files]
    forms = {_DIGITS.sub("0", name) for name in names}
    own = splits_in(" ".join([os.path.basename(folder.rstrip("/")), *names]))

    def is_shard(name: str) -> bool:
        alike = _SHARD_NAME.search(name.lower()) or _DIGITS.sub("0", name) in forms
        return bool(alike) and wanted(name.lower()) and splits_in(name) <= own

    def subfolders(parent: str, found: list[str]) -> Iterator[str]:
        return (os.path.join(parent, name) for name in found if splits_in(name) <= own)

    waiting = deque(subfolders(folder, entries(folder, lambda name: False)[0]))
    for _ in range(_MAX_SUBFOLDERS):
        if not waiting:
            break
        with if_allowed():  # Someone else's folder.
            folders, shards = entries(inner := waiting.popleft(), is_shard)
            if shards:
                return os.path.join(inner, shards[0])
            waiting += subfolders(inner, folders)
    return None


def _pattern_for(path: str) -> str:
    """Gives train-*.tar for data/train-0017.tar."""
    return re.sub(r"\d+(-of-\d+)?", "*", os.path.basename(path))
