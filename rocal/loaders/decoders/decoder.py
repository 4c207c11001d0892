"""What a decoder of images is. A new one says how large each file is, and decodes one."""

from abc import ABC, abstractmethod
from functools import cache

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import DecodeSpec, PixelType
from rocal.graph.actions import Decode
from rocal.graph.arguments import edge_of
from rocal.graph.info import UNBOUNDED, Extent, TensorInfo, bounded
from rocal.graph.moves import Move
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.loaders.decoders.scale import FULL


class Decoder(ABC):
    """Turns a field of files into images, behind any format and on any store.

    An op's declaration makes one and returns its `action`. It is then asked for only the pixels
    that later ops use.
    """

    def __init__(self, files: Edge) -> None:
        self.files = edge_of("encoded files", files)

    @abstractmethod
    def sizes(self, rows: Rows) -> Array:
        """The [2, N] heights and widths of `rows[self.files]`. It refuses the rows that are bad."""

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
        return UNBOUNDED

    def action(
        self,
        info: TensorInfo,
        moves: tuple[Move, ...] = (),
        *,
        pixel_type: PixelType | None = None,
        on_host: bool = False,
    ) -> Decode:
        """`moves` are what the plan amounts to, for annotations. See DecodeSpec for the rest."""
        info, spec = bounded(info, self.extent(False)), DecodeSpec(pixel_type, self.decode, on_host)
        return Decode(info, self.files, spec, self.plan, cache(self.extent), self.sizes, moves)
