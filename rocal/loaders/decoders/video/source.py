"""What the video readers and fn.decoders.video share: the way from rows to frames."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass

from rocal.backends.base import Backend
from rocal.backends.tasks import Frames
from rocal.backends.waiting import Work
from rocal.graph.actions import Read
from rocal.graph.arguments import number, optional_flag
from rocal.graph.info import Kind, TensorInfo
from rocal.graph.node import Edge, part, verifying
from rocal.graph.rows import Rows
from rocal.graph.walk import table_of
from rocal.loaders.decoders.video.clips import ClipDecoder, Clips
from rocal.loaders.decoders.video.colors import Pixels
from rocal.types import Color, DecoderMode, DType

_COLORS = (Color.RGB, Color.BGR, Color.GRAY)
_DTYPES = (DType.UINT8, DType.UINT16, DType.FLOAT32)
_MAX_FRAME_RATE = 1000


def parse_pixels(
    color_argument: str, color: object, dtype: object, tone_map: object, square_pixels: object
) -> Pixels:
    optional_flag("square_pixels", square_pixels)
    return Pixels(
        Color._parse(color, color_argument, _COLORS, Color.RGB),
        DType._parse(dtype, "output_dtype", _DTYPES, DType.UINT8),
        optional_flag("tone_map", tone_map) is not False,
    )


def parse_frame_rate(rate: object) -> float | None:
    return None if rate is None else number("frame_rate", rate, 1e-3, _MAX_FRAME_RATE)


class ClipSource(ABC):
    """Chooses each row's video and frames. Make one while its node is verified."""

    # The height, width and orientation of every video, if they are known in advance.
    pictures: Collection[tuple[int, int, int]] = ()

    def __init__(self, length: int, pixels: Pixels, mode: DecoderMode) -> None:
        self.length, self.pixels = length, pixels
        self._node, self._decoder = verifying(), ClipDecoder(pixels, mode)

    @abstractmethod
    def _choose(self, backend: Backend, rows: Rows) -> Work[Clips]:
        """Raises BadSamples."""

    def choose(self, backend: Backend, rows: Rows) -> Work[Clips]:
        """Chooses a batch's clips, once. The edges of frames, numbers and times all share the
        result."""
        if self._node not in rows.values:
            rows.values[self._node] = yield from self._choose(backend, rows)
        return rows.values[self._node]

    def chosen(self) -> Edge:
        """For a declaration: adds a hidden node whose value is the batch's Clips."""
        return part(Read(TensorInfo.opaque(), self.choose))

    def frames(self) -> "ReadClips":
        """For a declaration: the action that decodes the chosen frames."""
        clips, decoder = self.chosen(), self._decoder

        def read(backend: Backend, rows: Rows) -> Work[Frames]:
            return decoder.decode(backend, rows, rows[clips])

        return ReadClips(TensorInfo.opaque(Kind.RECORDS, frames=self.length), read, source=self)


@dataclass(frozen=True, kw_only=True)
class ReadClips(Read):
    """Chooses clips or decodes them. The nodes after it find their source here."""

    source: ClipSource


def source_of(edge: Edge) -> ClipSource:
    """The ClipSource behind the edge of a ReadClips, or behind a video reader's data set."""
    action = edge.node.action
    source = action.source if isinstance(action, ReadClips) else table_of(edge)
    assert isinstance(source, ClipSource)
    return source
