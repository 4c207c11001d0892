"""What all data sets of records share: finding their files, and looking at a few records."""

import os
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, cast

from rocal import Pipeline, fn
from rocal.cli.data import Data, warn_of_refusal
from rocal.cli.formats.folders import files_left_out
from rocal.cli.location import Location, start_of
from rocal.cli.output import counted
from rocal.errors import DataError
from rocal.graph.node import Edge
from rocal.graph.walk import table_of
from rocal.loaders.formats.records.index import START_BYTES, Format
from rocal.loaders.formats.records.layout import OnProblem, Problem
from rocal.loaders.formats.records.listing import expand_braces, find_shards
from rocal.loaders.formats.records.specs import GLANCE
from rocal.loaders.formats.records.table import Outline, RecordTable

_IMAGE_SIGNATURE = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|P[1-6]\s", re.DOTALL
)

Record = dict[str, Outline]  # What one record holds in each of its fields.
Fields = dict[str, list[Outline]]  # The same for several records.


@dataclass(frozen=True)
class Shards(Data):
    """Files that each hold many records. The `format` of a subclass is the name of its reader."""

    in_zips = False
    records: ClassVar[Format]
    usual_name: ClassVar[re.Pattern[str]]  # Matches the lower-case path of such a file.

    shards: Sequence[str] = ()
    missing_shards: Sequence[str] = ()  # The gaps in a numbered series.
    has_boxes: bool = False

    @classmethod
    def takes(cls, path: str, in_subfolder: bool) -> bool:
        if in_subfolder:
            return False
        is_named = bool(cls.usual_name.search(path.lower()))
        return is_named or cls.records.native.recognises(start_of(path, START_BYTES))

    @classmethod
    def at(cls, location: Location, given: Namespace) -> Self:
        problems: list[Problem] = []
        path, storage = location.path, location.storage_options
        shards = list(_list_shards(cls.records, path, storage, problems.append))
        for problem in problems:
            warn_of_refusal(problem.message)
        missing = [shard for problem in problems for shard in problem.missing]
        return cls(path, shards=shards, missing_shards=missing, storage_options=storage)

    def passed_over(self, taken: Iterable[str]) -> Iterator[tuple[str, str]]:
        unnamed, nested = "its name is not that of a shard", "shards in subfolders are not read"
        return files_left_out(self.path, taken, lambda name: unnamed, nested)

    def title(self) -> str:
        return counted(len(self.shards), self.noun)

    def survey(self) -> tuple[RecordTable | None, list[Record]]:
        """The first shard that has a readable record, and some records from all over it.

        If none has, the list is empty. The shard is None only if none could even be opened.
        """
        table = None
        for shard in self.shards:
            try:
                with Pipeline(1):
                    table = cast(RecordTable, table_of(self._open(shard)))
                outlines = table.survey(*GLANCE).values()
            except DataError:
                continue
            records = [
                {key: field for key, field in record.items() if field.kind}
                for record in filter(None, outlines)
            ]
            if any(records):
                return table, records
        return table, []

    def _open(self, shard: str) -> Edge:
        """Declares a reader of one shard, and returns any edge of it."""
        return getattr(fn.readers, self.format)(shard, storage_options=self.storage_options).names


def holds_image(field: Outline) -> bool:
    """Whether a field starts as the usual kinds of image file do."""
    return bool(_IMAGE_SIGNATURE.match(field.start))


def _list_shards(format: Format, path: str, storage: Any, on_problem: OnProblem) -> Iterator[str]:
    """A shard that braces name is listed even if it is missing, so that it counts as damage."""
    if not os.path.exists(path) and (named := list(expand_braces(path))) != [path]:
        for each in named:
            is_pattern = "*" in each or os.path.isdir(each)
            yield from _list_shards(format, each, storage, on_problem) if is_pattern else [each]
    else:
        store, _, files = find_shards(path, storage, format.in_folder, on_problem)
        store.close()
        yield from (file.path for file in files)
