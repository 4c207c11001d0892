"""A data set that the command line names. Each format is a subclass of Data, in formats/."""

import warnings
from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from rocal import fn
from rocal.cli.location import Location
from rocal.errors import ArgumentError, DataError, GraphError
from rocal.graph.node import Edge
from rocal.graph.walk import table_of
from rocal.loaders.formats.edges import ReaderEdge
from rocal.loaders.formats.records.specs import listed
from rocal.loaders.stores.urls import shown
from rocal.types import Media

OWN_PIPELINE = "in a pipeline of your own, which `preview` and `bench` take as script.py:NAME"


@contextmanager
def hiding_nodes() -> Iterator[None]:
    """Takes the node's name out of errors. The user declared no graph, so it would mean nothing."""
    try:
        yield
    except (DataError, GraphError) as error:
        raise type(error)(error.problem) from None


class Edges(NamedTuple):
    """The edges of a reader, in the one form that the commands use for every format."""

    samples: Edge
    labels: Edge | None = None  # One for each sample, or with `annotations` for each object.
    class_names: dict[int, str] = {}  # noqa: RUF012
    annotations: Sequence[Edge] = ()  # Boxes, and the objects' masks or keypoints.
    mask: Edge | None = None  # A class id for each pixel.
    encoded: bool = True  # Whether the samples are files that need a decoder.

    def decoded(self) -> Edge:
        """The samples as images or arrays. For audio, each command calls the decoder itself."""
        if self.encoded:
            return fn.decoders.image(self.samples, significant_bits=16)
        return self.samples


def folder_classes(samples: ReaderEdge) -> dict[int, str]:
    """The names of a reader's classes, by label.

    A pipeline refuses folders that look like splits, and not like classes. The commands only warn,
    because they show each label by its folder's name, which misleads nobody.
    """
    table = table_of(samples)
    if doubt := table.label_doubt:
        warn_of_refusal(doubt)
        table.label_doubt = ""
    return dict(enumerate(samples.class_names))


def warn_of_refusal(cause: str) -> None:
    """Warns of a layout that the commands accept, though a pipeline would not."""
    warnings.warn(f"a pipeline would refuse this: {cause}", stacklevel=1)


def only_image_key(candidates: list[str]) -> str:
    """The one field or column that may hold the images. If there are several, asks which."""
    if len(candidates) > 1:
        raise ArgumentError(
            f"cannot tell which of {listed(candidates)} holds the image: give --image-key"
        )
    return candidates[0]


def files_not_found(noun: str, list_path: str, example: str) -> ArgumentError:
    """The error for a list, a table or annotations whose files are in none of the usual folders."""
    return ArgumentError(
        f"cannot find the {noun} of {list_path}, such as {example}: give their folder as --root"
    )


@dataclass(frozen=True)
class Data(ABC):
    """A data set that has been recognised, with all that its reader must be told.

    To add a format, write a subclass with `format`, `noun`, `declare`, and one of `recognises` and
    `takes`. Then name it in formats/__init__.py. The rest has defaults.
    """

    format: ClassVar[str]  # As --format names it.
    noun: ClassVar[str]  # What the first line of output calls it.
    media: ClassVar[Media] = Media.IMAGES
    options: ClassVar[tuple[str, ...]] = ()  # The options in recognise.py that apply to it.
    at_urls: ClassVar[bool] = True  # Whether it can be read from there.
    in_zips: ClassVar[bool] = True
    may_name_urls: ClassVar[bool] = False  # Whether a local one may point to samples at URLs.
    # Whether `path` is a file that lists the samples, and so may itself be damaged.
    lists_samples: ClassVar[bool] = False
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
    def recognises(cls, location: Location, given: Namespace) -> bool:
        """Whether DATA has this format's own layout. `given` has the command's options."""
        return False

    @classmethod
    def takes(cls, path: str, in_subfolder: bool) -> bool:
        """Whether one file is of this format's kind.

        If no format recognises DATA's layout, the one that takes most of its files is chosen.
        """
        return False

    @classmethod
    def at(cls, location: Location, given: Namespace) -> Self:
        """The data set at a location.

        It guesses what the options leave open, or raises an ArgumentError that asks for it.
        """
        return cls(
            location.path, given.root or "", given.split, storage_options=location.storage_options
        )

    @abstractmethod
    def declare(self, **options: Any) -> Edges:
        """Adds its reader to the pipeline that is being declared. `options` go to that reader."""

    def passed_over(self, taken: Iterable[str]) -> Iterator[tuple[str, str]]:
        """The files that look like samples but are not among those `taken`, each with the
        reason."""
        return iter(())

    def report(self) -> dict[str, Any]:
        """What was recognised and guessed, for --json."""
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
            parts.append(f"{self.media} in {self.image_key!r}")
        if self.label_key:
            parts.append(f"labels in {self.label_key!r}")
        if self.masks:
            parts.append(f"masks in {shown(self.masks)}")
        return f"{shown(self.path)}: {', '.join(parts)}"
