"""Data sets that are not encoded: .npy files and CIFAR-10's batches."""

import io
import os
from argparse import Namespace
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from tokenize import TokenError
from typing import Any, Self

import numpy as np

from rocal import fn
from rocal.cli.data import Data, Edges, folder_classes
from rocal.cli.formats.folders import OUTSIDE_CLASSES, files_left_out
from rocal.cli.location import Location
from rocal.errors import ArgumentError

_HEADER_BYTES = 4096
_GLANCE_FILES = 16
_CIFAR_PREFIXES = {"train": "data_batch_", "test": "test_batch"}


def _is_npy(name: str) -> bool:
    return name.lower().endswith(".npy")


@dataclass(frozen=True)
class NpyFiles(Data):
    """A folder of .npy files, or one such file.

    On a disk they go to fn.readers.numpy. In a zip file or at a URL, fn.readers.file reads them for
    fn.decoders.numpy.
    """

    format, noun = "numpy", ".npy files"

    layout: str | None = None  # If the arrays may be images.
    on_disk: bool = True

    @classmethod
    def takes(cls, path: str, in_subfolder: bool) -> bool:
        return _is_npy(path)

    @classmethod
    def at(cls, location: Location, given: Namespace) -> Self:
        if not (location.is_folder or os.path.isfile(location.path)):
            raise ArgumentError(f"for the format {cls.format}, name the files' folder")
        paths = [path for path, _ in location.files() if _is_npy(path)][:_GLANCE_FILES]
        shape = next(
            filter(None, (_shape(location.read(path, _HEADER_BYTES)) for path in paths)), ()
        )
        return replace(super().at(location, given), layout=_layout(shape), on_disk=location.on_disk)

    def declare(self, **options: Any) -> Edges:
        if self.on_disk:
            alone = [self.path] if os.path.isfile(self.path) else None
            root = "" if alone else self.path
            read = fn.readers.numpy(root, files=alone, output_layout=self.layout, **options)
            arrays: Any = read
        else:
            storage = self.storage_options
            read, _ = fn.readers.file(self.path, "*.npy", storage_options=storage, **options)
            arrays = fn.decoders.numpy(read, output_layout=self.layout)
        names = folder_classes(read)
        return Edges(arrays, read.labels if names else None, names, encoded=False)

    def passed_over(self, taken: Iterable[str]) -> Iterator[tuple[str, str]]:
        def why(name: str) -> str:
            return OUTSIDE_CLASSES if _is_npy(name) else "it is no .npy file"

        return files_left_out(self.path, taken, why)


def _shape(start: bytes) -> tuple[int, ...]:
    """The shape in a .npy file's header. Empty if that is damaged, or of a rare version."""
    with suppress(ValueError, TokenError):
        if np.lib.format.read_magic(file := io.BytesIO(start)) == (1, 0):
            return np.lib.format.read_array_header_1_0(file)[0]
    return ()


def _layout(shape: tuple[int, ...]) -> str | None:
    """Only arrays with an axis of channels are taken for images, as a matrix may be anything."""
    if len(shape) != 3:
        return None
    if shape[2] in (1, 3):
        return "NHWC"
    return "NCHW" if shape[0] in (1, 3) else None


class Cifar10(Data):
    """The folder of CIFAR-10's binary batches, for fn.readers.cifar10."""

    format, noun, options = "cifar10", "CIFAR-10", ("split",)
    at_urls = in_zips = False

    @classmethod
    def recognises(cls, location: Location, given: Namespace) -> bool:
        return bool(_cifar_splits(location.entries()[1] if location.is_folder else [location.name]))

    @classmethod
    def at(cls, location: Location, given: Namespace) -> Self:
        if not location.is_folder:
            raise ArgumentError(f"for the format {cls.format}, name the folder of the batches")
        split = given.split or next(iter(_cifar_splits(location.entries()[1])), "train")
        if split not in _CIFAR_PREFIXES:
            raise ArgumentError(f"CIFAR-10 has the splits train and test, and no {split!r}")
        return cls(location.path, split=split)

    def declare(self, **options: Any) -> Edges:
        prefix = _CIFAR_PREFIXES[self.split or "train"]
        images = fn.readers.cifar10(self.path, filename_prefix=prefix, **options)
        return Edges(images, images.labels, folder_classes(images), encoded=False)


def _cifar_splits(names: list[str]) -> list[str]:
    """The splits that have a batch among these file names."""
    batches = [name for name in names if name.endswith(".bin")]
    return [s for s, start in _CIFAR_PREFIXES.items() if any(n.startswith(start) for n in batches)]
