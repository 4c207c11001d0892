"""Tables, and which of their columns hold the samples and the labels."""

import os
import re
from argparse import Namespace
from collections.abc import Callable, Iterable
from functools import cache
from typing import TYPE_CHECKING, Any, cast

from rocal import Pipeline, fn
from rocal.cli.data import OWN_PIPELINE, Data, Edges, files_not_found, only_image_key
from rocal.cli.location import Location, open_location
from rocal.errors import ArgumentError, DataError
from rocal.graph.walk import table_of
from rocal.loaders.formats.files.listing import is_audio, is_picture, is_video
from rocal.loaders.formats.records.specs import listed
from rocal.loaders.stores.urls import is_url, shown
from rocal.types import Media

if TYPE_CHECKING:
    from rocal.loaders.formats.table.table import ArrowTable

_TEXT_NAME = re.compile(r"\.(csv|tsv|jsonl|ndjson)(\.gz)?$", re.IGNORECASE)
_BINARY_NAME = re.compile(r"\.(parquet|parq|pq|arrow|feather)$", re.IGNORECASE)
# Hugging Face's files: the table in a folder of images, and the mark of a saved DatasetDict.
_METADATA, _SPLITS = ("metadata.jsonl", "metadata.csv", "metadata.parquet"), "dataset_dict.json"
_IMAGE_KEYS = ("image", "img", "file_name", "filename", "image_path", "path", "file")
_LABEL_KEYS = ("label", "labels", "class", "class_name", "category", "target", "fine_label")
_CAPTION_KEYS = ("text", "caption", "prompt", "sentence", "transcription")
_ID_ENDINGS = (".jpg", ".png", ".jpeg", ".tif", ".webp")
_FRACTION = re.compile(r"[+-]?\d*[.,]\d*[1-9]\d*")
_GLANCE_ROWS = 32
_MEDIA = {Media.IMAGES: is_picture, Media.AUDIO: is_audio, Media.VIDEO: is_video}


class Table(Data):
    """A file or a folder of rows, or a saved Hugging Face data set, for fn.readers.table."""

    format, noun = "table", "a table"
    lists_samples = may_name_urls = True
    options = ("root", "split", "image_key", "label_key")

    @classmethod
    def recognises(cls, location: Location, given: Namespace) -> bool:
        if _SPLITS in location.entries()[1] or cls.takes(location.name, False):
            return True
        # Hugging Face's folders of audio have such metadata too, and are checked as folders.
        return bool(_metadata_in(location)) and not _most(map(is_audio, location.first_files()))

    @classmethod
    def takes(cls, path: str, in_subfolder: bool) -> bool:
        return not in_subfolder and bool(_TEXT_NAME.search(path) or _BINARY_NAME.search(path))

    @classmethod
    def at(cls, location: Location, given: Namespace) -> "Table":
        data = cls(_table_in(location, given.split), storage_options=location.storage_options)
        try:
            with Pipeline(1):
                rows = fn.readers.table(data.path, storage_options=data.storage_options)
            columns = _Columns(cast("ArrowTable", table_of(rows._dataset)), location)
            image = given.image_key or columns.image_key(given.root)
            label = columns.label_key(image) if given.label_key is None else given.label_key
            root, media = given.root or columns.root_of(image), columns.media_of(image)
        except DataError as error:
            if error.passing:
                raise
            return data  # The reader will say why.
        if media == Media.VIDEO:
            raise ArgumentError(f"the column {image!r} holds videos: decode them {OWN_PIPELINE}")
        return (AudioTable if media == Media.AUDIO else cls)(
            data.path,
            root,
            image_key=image,
            label_key=label or None,
            storage_options=data.storage_options,
        )

    def declare(self, **options: Any) -> Edges:
        storage, image = self.storage_options, self.image_key or _IMAGE_KEYS[0]
        rows = fn.readers.table(self.path, self.root, storage_options=storage, **options)
        files = rows.files(image) if _is_pattern(image) else rows[image]
        if not self.label_key:
            return Edges(files)
        labels = fn.class_ids(rows[self.label_key])
        return Edges(files, labels, dict(enumerate(labels.class_names)))


class AudioTable(Table):
    """A table whose samples turn out to be audio files."""

    media = Media.AUDIO


def _is_pattern(key: str) -> bool:
    return "{" in key


def _table_in(location: Location, split: str | None) -> str:
    folders, files = location.entries()
    if _SPLITS in files:
        if (split := split or "train") not in folders:
            raise ArgumentError(
                f"{shown(location.path)} has {listed(folders)}: name one as --split"
            )
        return location.join(split)
    if split:
        raise ArgumentError("--split is only for a saved DatasetDict. Name the split's own files")
    return _metadata_in(location) or location.path


def _metadata_in(location: Location) -> str:
    """The table of a Hugging Face image folder, which has the column file_name."""
    paths = (location.join(name) for name in _METADATA if name in location.entries()[1])
    return next((p for p in paths if re.search(b"^PAR1|file_name", location.read(p, 1 << 16))), "")


class _Columns:
    """Guesses what a table's columns hold, from their types, names and first cells."""

    def __init__(self, table: "ArrowTable", location: Location) -> None:
        self._table, self._location, self._source = table, location, table.source
        names = self._source.schema.names
        self._names = [name for name in names if names.count(name) == 1]
        self._cells = cache(self._first_cells)

    def image_key(self, root: str | None) -> str:
        """The column of embedded files. Or else that of paths, or else that of URLs."""
        found = [name for name in self._names if self._table.holds_files((name,))]
        texts = [] if found else [name for name in self._names if self._table.holds_text((name,))]
        for is_media in _MEDIA.values():
            found = found or [name for name in texts if _most_are(is_media, self._cells(name))]
        found = found or [name for name in texts if _most(map(is_url, self._cells(name)))]
        if not found:  # Kaggle's tables often have ids, which are names without an extension.
            patterns = (f"{{{name}}}{ending}" for name in texts for ending in _ID_ENDINGS)
            found = [key for key in patterns if self._folder_of(key, root) is not None][:1]
        if not found:
            raise ArgumentError(
                f"none of the columns {listed(self._names)} seems to hold images or their paths. "
                "If one does, give --image-key, as its name or such as '{id}.jpg'"
            )
        return only_image_key([name for name in found if name.lower() in _IMAGE_KEYS] or found)

    def media_of(self, key: str) -> Media:
        """What kind of file a column holds, going by its own name and those of its files."""
        if key == "audio":  # These may be the sound tracks of videos.
            return Media.AUDIO
        names = self._paths(key)
        if key in self._names and self._table.holds_named_files((key,)):
            names = self._first_cells(key, "path")
        named = (media for media, is_media in _MEDIA.items() if _most_are(is_media, names))
        return next(named, Media.VIDEO if key == "video" else Media.IMAGES)

    def label_key(self, image: str) -> str | None:
        """A column with a usual name, or else the only other column, if its values repeat."""
        others = [n for n in self._names if n != image and f"{{{n}}}" not in image]
        usable = [name for name in others if not self._table.holds_files((name,))]
        usual = [name for key in _LABEL_KEYS for name in usable if name.lower() == key]
        if not usual and len(others) == len(usable) == 1 and self._holds_classes(others[0]):
            values = self._source.column((others[0],)).slice(0, 1 << 16).to_pylist()
            are_few = 2 * len(set(map(str, values))) <= len(values)
            return others[0] if are_few and others[0].lower() not in _CAPTION_KEYS else None
        return next(filter(self._holds_classes, usual), None)

    def root_of(self, key: str) -> str:
        """The folder where the images' paths start. Empty if the reader needs to be told none."""
        if (
            not (names := self._paths(key))
            or is_url(self._location.path)
            or any(map(is_url, names))
        ):
            return ""
        if (folder := self._folder_of(key, None)) is None:
            raise files_not_found("files", self._location.path, names[0])
        return "" if folder == self._source.folder else folder

    def _first_cells(self, *key: str) -> list[Any]:
        return self._source.column(key).slice(0, _GLANCE_ROWS).to_pylist()

    def _holds_classes(self, name: str) -> bool:
        """Whether a column has names or whole numbers. In Hugging Face's test sets all are -1."""
        cells = [cell for cell in self._cells(name) if cell not in (None, "", [])]
        firsts = [cell[0] if isinstance(cell, list) else cell for cell in cells]
        if any(not isinstance(c, str | int) or _FRACTION.fullmatch(str(c)) for c in firsts):
            return False
        return any(cell != -1 for cell in firsts)

    def _paths(self, key: str) -> list[str]:
        """The images' paths in the first rows. Empty if the images are in the table itself."""
        if not _is_pattern(key):
            cells = self._cells(key) if self._table.holds_text((key,)) else []
            return [cell.replace("\\", "/") for cell in cells if cell]
        used = re.findall(r"\{(.*?)\}", key)
        for name in used:
            self._table.type_of((name,))  # For an unknown column, its error lists the others.
        paths = [key] * min(len(self._source), _GLANCE_ROWS)
        for name in used:
            pairs = zip(paths, self._cells(name), strict=True)
            paths = [path.replace(f"{{{name}}}", str(cell)) for path, cell in pairs]
        return paths

    def _folder_of(self, key: str, root: str | None) -> str | None:
        """`root`, or else the first of the usual folders, if it has one of the first files."""
        names, beside = self._paths(key), self._source.folder
        if is_url(root or beside):
            return None
        if root:
            with open_location(root) as location:
                return (
                    root if any(location.has_file(location.join(name)) for name in names) else None
                )
        stem = os.path.basename(self._source.paths[0]).partition(".")[0]
        inner = (stem, f"{stem}/{stem}", f"{stem}_images", f"images/{stem}", "images", "train")
        for folder in (beside, *(os.path.join(beside, each) for each in inner)):
            if any(self._location.has_file(os.path.join(folder, name)) for name in names):
                return folder
        return None


def _most_are(is_media: Callable[[str], bool], cells: list[Any]) -> bool:
    return _most(isinstance(cell, str) and is_media(shown(cell.strip())) for cell in cells)


def _most(flags: Iterable[bool]) -> bool:
    found = list(flags)
    return 2 * sum(found) > len(found)
