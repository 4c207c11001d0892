"""fn.readers.sequence_reader, which cuts sequences out of folders of frames."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

import numpy as np

from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.loaders.decoders.image import image
from rocal.loaders.decoders.video.rule import ClipRule
from rocal.loaders.formats.clips import ClipNumbering, adjust_sampling
from rocal.loaders.formats.declare import reader
from rocal.loaders.formats.edges import SequenceEdge, contents
from rocal.loaders.formats.files.classes import checked_class_names, list_folders
from rocal.loaders.formats.files.listing import Listing, is_picture
from rocal.loaders.formats.files.table import FileTable
from rocal.loaders.stores.registry import Path, path_argument
from rocal.loaders.stores.zip import check_unpacked
from rocal.types import ClipSampling, Color

__all__ = ["sequence_reader"]

_ZEROS = str.maketrans("123456789", "0" * 9)
_INTEGER = re.compile(r"[0-9]+")
_DECIMAL = re.compile(r"([0-9]+)(\.[0-9]+)?")


def _in_numeric_order(names: list[str]) -> list[str]:
    """Sorts one folder's sorted frames again, by their numbers: 9.png comes before 10.png.

    Names such as 0.75.png and 1.5.png are times. In cam1.9.png and cam1.10.png the digits before
    the point never change, so those after it count frames.
    """
    if len({name.translate(_ZEROS) for name in names}) == 1:
        return names  # The numbers are padded with zeros, so they are in order already.
    wholes = {match[1] for name in names for match in _DECIMAL.finditer(name) if match[2]}
    width = max(map(len, names))

    def padded(name: str) -> str:
        if len(wholes) > 1:
            return _DECIMAL.sub(lambda m: m[1].zfill(width) + (m[2] or ".").ljust(width, "0"), name)
        return _INTEGER.sub(lambda match: match[0].zfill(width), name)

    return sorted(names, key=padded)


class SequenceTable(FileTable):
    """A data set of sequences. Each folder is one stream, whose files are its frames."""

    def __init__(self, listing: Listing, rule: ClipRule) -> None:
        frames, lengths = [], []
        for folder, names in groupby(listing.names, os.path.dirname):
            stream = _in_numeric_order(list(names))
            if len(stream) < rule.span:
                raise DataError(
                    f"{os.path.join(listing.root, folder)} has {len(stream)} frames, and a "
                    f"sequence spans {rule.span}"
                )
            frames += stream
            lengths.append(len(stream))
        super().__init__(replace(listing, names=frames))
        self._lengths, self._firsts = np.array(lengths), np.cumsum([0, *lengths[:-1]])
        self._rule, self.sequence_length = rule, rule.length
        self._clips = ClipNumbering(rule.counts(self._lengths))
        self.labels = self.labels[self._firsts].repeat(self._clips.counts)

    def path(self, index: int, frame: int = 0) -> str:
        return os.path.join(self.root, self.names[self.file_numbers(np.array([index]))[frame]])

    def reorder(self, order: Array) -> bool:
        return False

    def frame_numbers(self, rows: Rows) -> Array:
        return self._positions(rows.samples)

    def _positions(self, samples: Array) -> Array:
        streams, ordinals = self._clips.locate(samples)
        return self._rule.positions(self._lengths[streams], ordinals, np.empty(0))

    def file_numbers(self, samples: Array) -> Array:
        firsts = self._firsts[self._clips.locate(samples)[0]]
        return (firsts[:, None] + self._positions(samples)).reshape(-1)


def _edges(dataset: Edge) -> SequenceEdge:
    color, name = dataset.node.arguments.get("image_type", Color.RGB), dataset.node.name
    return SequenceEdge(image(contents(dataset), output_type=color, name=f"{name}.decode"), dataset)


@reader(
    "readers.sequence_reader",
    _edges,
    hints=("file_root", "class_names", "pad_last_batch_repeated"),
    positional="""file_root sequence_length image_type num_shards random_shuffle step stride
    stick_to_shard last_batch_policy pad_last_batch_repeated shard_size""",
)
def sequence_reader(
    file_root: Path,
    sequence_length: int,
    image_type: Color | str = Color.RGB,
    step: int = 3,
    stride: int = 1,
    pad_last_batch_repeated: bool | None = None,
    *,
    class_names: Sequence[str] | None = None,
) -> SequenceTable:
    """Reads and decodes NFHWC sequences from folders of frames, in the order of their numbers.

    Each folder under `file_root` holds the frames of one video. A sequence has `sequence_length`
    frames in the colours of `image_type`. One starts every `step` frames, takes every `stride`-th
    frame, and never reaches into another folder. A folder that is too short is an error.

    The folders directly under `file_root` are the classes, labelled in sorted order or in the order
    of `class_names`. `pad_last_batch_repeated` is another name for `pad_last_batch`. As in rocAL,
    `num_shards` without `shard_id` gives every process all the sequences.
    """
    adjust_sampling(pad_last_batch_repeated)
    rule = ClipRule.parse(sequence_length, step or 1, stride, ClipSampling.SLIDING)
    root = check_unpacked(path_argument("file_root", file_root))
    listing = list_folders(root, is_picture, class_names=checked_class_names(class_names))
    if not listing.names:
        raise DataError(
            f"there are no frames in {root}. Expected a folder of images for each stream"
        )
    return SequenceTable(listing, rule)
