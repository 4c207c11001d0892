"""The interface of an image decoder. A new one says how large each image is, and decodes one."""

from abc import ABC, abstractmethod
from functools import cache

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import DecodeSpec, PixelType
from rocal.errors import ArgumentError
from rocal.graph.actions import Decode
from rocal.graph.arguments import edge_of
from rocal.graph.info import UNBOUNDED, Extent, TensorInfo, bounded
from rocal.graph.moves import Move
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.loaders.decoders.scale import FULL


def one_file_each(files: Edge) -> Edge:
    """Checks the input of a decoder that cannot take a sequence of files, and returns it."""
    if edge_of("encoded files", files).info.sequence_length:
        raise ArgumentError(f"it takes one file for each sample, unlike {files.node}")
    return files


class Decoder(ABC):
    """Turns encoded files into images, whichever reader and store they come from.

    An op's declaration makes a decoder and returns its `action`. The decoder is then asked for only
    the pixels that later ops use.
    """

    def __init__(self, files: Edge) -> None:
        self.files = edge_of("encoded files", files)

    @abstractmethod
    def sizes(self, rows: Rows) -> Array:
        """The [2, N] heights and widths of the images in `rows[self.files]`. It reports bad files
        with `rows.refuse`."""

    @abstractmethod
    def decode(self, file: Array, header: np.void, window: np.void) -> Array | str:
        """The pixels from `window["start"]`, of `window["size"]`, or why there are none.

        Worker threads call this. `header` is what rocal found in the file, if it is an image.
        """

    def plan(self, rows: Rows) -> tuple[Array, Array, Array | int, Array | int]:
        """What to make of each image: a start, a size, a scale in eighths and an orientation."""
        sizes = self.sizes(rows)
        return np.zeros_like(sizes), sizes, FULL, 1

    def extent(self, scan: bool) -> Extent:
        """What is known of the images' sizes in advance. With `scan`, it may read the data set to
        find out."""
        return UNBOUNDED

    def action(
        self,
        info: TensorInfo,
        moves: tuple[Move, ...] = (),
        *,
        pixel_type: PixelType | None = None,
        on_host: bool = False,
    ) -> Decode:
        """The action for the op's declaration to return.

        `moves` describes `plan` as crops and resizes, so that annotations can follow the images.
        DecodeSpec explains the other arguments.
        """
        info = bounded(info, self.extent(False))
        spec = DecodeSpec(pixel_type, self.decode, on_host)
        return Decode(info, self.files, spec, self.plan, cache(self.extent), self.sizes, moves)
