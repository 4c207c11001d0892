"""A decoder of images with five bands: a height and a width, and then uint16 pixels."""

import numpy as np

from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.loaders.decoders.decoder import Decoder
from rocal.types import DType, Layout

BANDS, HEADER_BYTES = 5, 8


def encoded_bands(pixels):
    return np.int32(pixels.shape[:2]).tobytes() + pixels.astype(np.uint16).tobytes()


def _size(file):
    return np.frombuffer(file[:HEADER_BYTES].tobytes().ljust(HEADER_BYTES, b"\0"), np.int32)


class BandsDecoder(Decoder):
    """Takes the pixels as they are stored."""

    def sizes(self, rows):
        files = rows[self.files]
        sizes = np.array([_size(files[row]) for row in range(len(rows))], np.int64).T
        whole = files.samples["size"] == HEADER_BYTES + sizes.prod(axis=0) * BANDS * 2
        rows.refuse_where(~whole | (sizes < 1).any(axis=0), "it is not a whole image of bands")
        return sizes

    def decode(self, file, header, window):
        pixels = np.frombuffer(file[HEADER_BYTES:], np.uint16).reshape(*_size(file), BANDS)
        (top, left), (height, width) = window["start"], window["size"]
        return pixels[top : top + height, left : left + width]


@op("decoders.bands")
def bands(files):
    """Decodes to uint16 NHWC with five channels."""
    return BandsDecoder(files).action(TensorInfo.images(DType.UINT16, Layout.NHWC, BANDS))
