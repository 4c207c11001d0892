"""The edges that a video reader and fn.decoders.video both give."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rocal._dtypes import Array
from rocal.graph.actions import Compute, Decode
from rocal.graph.arguments import flag, plain
from rocal.graph.declare import op
from rocal.graph.headers import upright_sizes
from rocal.graph.info import UNBOUNDED, Extent, TensorInfo
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.loaders.decoders.scale import FULL
from rocal.loaders.decoders.video.clips import Clips
from rocal.loaders.decoders.video.index import VideoIndex
from rocal.loaders.decoders.video.source import source_of
from rocal.nodes.image.resize import resize
from rocal.types import DType

_FIRST_QUARTER_TURN = 5  # From this orientation on, EXIF swaps height and width.


class VideoEdge(Edge):
    """Clips of video. These are further edges, with a number for each frame:

    `frame_numbers` (int64), `timestamps` (float64, in seconds), and `padded` (uint8), which is 1
    where a frame stands in for one past an end of the video. `pixel_aspect_ratio` (float32) has one
    for each clip: a pixel's width over its height, before any `square_pixels`.
    """

    def _add_video_edges(self, source: Edge) -> None:
        name = source.node.name
        self.frame_numbers = _frame_numbers(source, name=f"{name}.frame_numbers")
        self.timestamps = _timestamps(source, name=f"{name}.timestamps")
        self.padded = _padded(source, name=f"{name}.padded")
        self.pixel_aspect_ratio = _pixel_aspect_ratio(source, name=f"{name}.pixel_aspect_ratio")


def pictures(source: Edge, frames: Edge) -> Edge:
    """Converts the decoded YUV `frames` to images, as the arguments of the `source` say."""
    name, upright = source.node.name, source.node.arguments.get("adjust_orientation", True)
    clips = _convert(frames, adjust_orientation=upright, name=f"{name}.convert")
    if plain(source.node.arguments.get("square_pixels")) != 1:  # The source checks the value.
        return clips
    size = _shown_size(source, name=f"{name}.shown_size")
    return resize(clips, size=size, name=f"{name}.square_pixels")


@op("readers.convert")
def _convert(frames: Edge, *, adjust_orientation: bool) -> Decode:
    source, turned = source_of(frames), flag("adjust_orientation", adjust_orientation)

    def plan(rows: Rows) -> tuple[Array, Array, int, Array | int]:
        orientations = rows[frames].orientations if turned else 1
        heights, widths = rows[frames].samples["size"].T
        sizes = upright_sizes(heights, widths, orientations)
        return np.zeros_like(sizes), sizes, FULL, orientations

    def extent(scan: bool) -> Extent:
        if not scan or not source.pictures:
            return UNBOUNDED
        heights, widths, orientations = np.array(list(source.pictures)).T
        sizes = upright_sizes(heights, widths, orientations if turned else 1)
        return Extent(sizes.astype(float), exact=True, scanned=True)

    color, dtype, _ = source.pixels
    info = TensorInfo.in_color(color, dtype, frames=source.length)
    if dtype == DType.FLOAT32:
        info = replace(info, rescaled=info.value_scale._replace(white=1.0))
    return Decode(info, frames, None, plan, extent)


def _for_each_frame(dataset: Edge, dtype: DType, values: Callable[[Clips], object]) -> Compute:
    source = source_of(dataset)
    clips, info = source.chosen(), TensorInfo.per_frame(dtype, source.length)
    return Compute(info, lambda rows: np.array(values(rows[clips]), dtype))


@op("readers.frame_numbers", stored_as="readers.video_frame_numbers")
def _frame_numbers(dataset: Edge) -> Compute:
    return _for_each_frame(dataset, DType.INT64, lambda clips: clips.numbers)


@op("readers.padded")
def _padded(dataset: Edge) -> Compute:
    return _for_each_frame(dataset, DType.UINT8, lambda clips: clips.padded)


@op("readers.timestamps")
def _timestamps(dataset: Edge) -> Compute:
    def times(clips: Clips) -> list[Array]:
        pairs = zip(clips.videos, clips.numbers, strict=True)
        return [video.frame_index.frames["time"][numbers] for video, numbers in pairs]

    return _for_each_frame(dataset, DType.FLOAT64, times)


def _for_each_video(
    dataset: Edge, info: TensorInfo, value: Callable[[VideoIndex, bool], object]
) -> Compute:
    """`value` is also told whether the frames come with their height and width swapped."""
    clips = source_of(dataset).chosen()
    turned = dataset.node.arguments.get("adjust_orientation", True)

    def evaluate(rows: Rows) -> Array:
        indexes = (video.frame_index for video in rows[clips].videos)
        values = [value(i, turned and i.orientation >= _FIRST_QUARTER_TURN) for i in indexes]
        return np.array(values, info.dtype)

    return Compute(info, evaluate)


@op("readers.pixel_aspect_ratio")
def _pixel_aspect_ratio(dataset: Edge) -> Compute:
    def ratio(index: VideoIndex, swapped: bool) -> float:
        return 1 / index.pixel_aspect_ratio if swapped else index.pixel_aspect_ratio

    return _for_each_video(dataset, TensorInfo.numbers(DType.FLOAT32), ratio)


@op("readers.shown_size")
def _shown_size(dataset: Edge) -> Compute:
    """The size at which a player shows the frames. It keeps the stored rows and stretches them."""

    def size(index: VideoIndex, swapped: bool) -> tuple[int, int]:
        height, width = index.size[0], max(round(index.size[1] * index.pixel_aspect_ratio), 1)
        return (width, height) if swapped else (height, width)

    return _for_each_video(dataset, TensorInfo.numbers(DType.INT64, (2,)), size)
