"""A data set that the command line names. Each format is a subclass of Data, in formats/."""

import warnings
from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from rocal import fn
from rocal.cli.place import Place
from rocal.errors import DataError, GraphError
from rocal.graph.node import Edge
from rocal.graph.walk import table_of
from rocal.loaders.formats.edges import ReaderEdge
from rocal.loaders.stores.urls import shown


@contextmanager
def hiding_nodes() -> Iterator[None]:
    """The user declared no graph, so its nodes and their lines mean nothing."""
    try:
        yield
    except (DataError, GraphError) as error:
        raise type(error)(error.problem) from None


class Edges(NamedTuple):
    """What the reader of any format gives the commands."""

    samples: Edge
    labels: Edge | None = None  # One for each sample, or with `annotations` for each object.
    class_names: dict[int, str] = {}  # noqa: RUF012
    annotations: Sequence[Edge] = ()  # Boxes, and the objects' masks or keypoints.
    mask: Edge | None = None  # A class id for each pixel.
    encoded: bool = True  # Whether the samples are image files.

    def decoded(self) -> Edge:
        if self.encoded:
            return fn.decoders.image(self.samples, significant_bits=16)
        return self.samples


def folder_classes(samples: ReaderEdge) -> dict[int, str]:
    """The commands show each label by its folder's name, so doubtful ones mislead nobody."""
    table = table_of(samples)
    if doubt := table.label_doubt:
        warn_of_refusal(doubt)
        table.label_doubt = ""
    return dict(enumerate(samples.class_names))


def warn_of_refusal(cause: str) -> None:
    """For a layout that the commands can go through, though a program should not."""
    warnings.warn(f"a pipeline would refuse this: {cause}", stacklevel=1)


@dataclass(frozen=True)
class Data(ABC):
    """A data set that has been recognised, with all that its reader must be told.

    A format needs `format`, `noun`, `declare`, one of `recognises` and `takes`, and a line in
    `formats.FORMATS`. The rest has defaults.
    """

    format: ClassVar[str]  # As --format names it.
    noun: ClassVar[str]
    options: ClassVar[tuple[str, ...]] = ()  # Those of recognise.py that apply to it.
    at_urls: ClassVar[bool] = True
    in_zips: ClassVar[bool] = True
    is_video: ClassVar[bool] = False
    has_index: ClassVar[bool] = False  # Whether `path` lists the samples, and so may be damaged.
    # Whether an image that is put under `path` becomes a sample.
    takes_any_image: ClassVar[bool] = False

    path: str
    root: str = ""  # Where the paths in a list, a table or annotations start.
    split: str | None = None
    image_key: str | None = None
    label_key: str | None = None
    masks: str | None = None  # Their folder.
    storage_options: dict[str, Any] | None = None

    @classmethod
    def recognises(cls, place: Place, given: Namespace) -> bool:
        """Whether DATA has this format's own layout. `given` has the command's options."""
        return False

    @classmethod
    def takes(cls, path: str, in_subfolder: bool) -> bool:
        """Whether a file is of its kind. If no layout is recognised, most files decide."""
        return False

    @classmethod
    def at(cls, place: Place, given: Namespace) -> Self:
        """Guesses what the options leave open, or raises an ArgumentError that asks for it."""
        return cls(place.path, given.root or "", given.split, storage_options=place.storage_options)

    @abstractmethod
    def declare(self, **options: Any) -> Edges:
        """Adds its reader to the open pipeline, with some more of the reader's arguments."""

    def passed_over(self, taken: Iterable[str]) -> Iterator[tuple[str, str]]:
        """The files that might pass for samples and are not among those `taken`, and why."""
        return iter(())

    def report(self) -> dict[str, Any]:
        return {
            "format": self.format,
            "path": shown(self.path),
            "root": shown(self.root) or None,
            "split": self.split,
            "image_key": self.image_key,
            "label_key": self.label_key,
            "masks": self.masks and shown(self.masks),
        }

    def title(self) -> str:
        return self.noun

    def __str__(self) -> str:
        parts = [self.title()]
        if self.split:
            parts.append(f"the split {self.split!r}")
        if self.root:
            parts.append(f"files in {shown(self.root)}")
        if self.image_key:
            parts.append(f"images in {self.image_key!r}")
        if self.label_key:
            parts.append(f"labels in {self.label_key!r}")
        if self.masks:
            parts.append(f"masks in {shown(self.masks)}")
        return f"{shown(self.path)}: {', '.join(parts)}"
