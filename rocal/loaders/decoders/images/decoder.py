"""Plans the decoding of image files: their sizes, windows, scales and orientations."""

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import DataError
from rocal.graph.headers import readable_headers, upright_sizes
from rocal.graph.info import UNBOUNDED, Extent
from rocal.graph.moves import Crop, Move
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.graph.walk import table_of
from rocal.loaders.decoders.decoder import Decoder
from rocal.loaders.decoders.images.bit_depth import RangeSurvey
from rocal.loaders.decoders.images.decode import decode
from rocal.loaders.decoders.images.picture import Wanted
from rocal.loaders.decoders.scale import FULL, Scaling, scaled, scaled_moves
from rocal.loaders.decoders.survey import scan_headers
from rocal.types import DType

_JPEG = _native.IMAGE_FORMATS.index("JPEG")


class ImageDecoder(Decoder):
    """Decodes every image format that rocal knows. `decode` serves those that are not native."""

    scaling: Scaling | None = None

    def __init__(self, files: Edge, wanted: Wanted, crop: Crop | None, turned: bool) -> None:
        super().__init__(files)
        self._wanted, self._crop, self._turned = wanted, crop, turned
        self._table, self._survey = table_of(files), RangeSurvey(files)
        self._surveys = wanted.dtype == DType.UINT8 and not (wanted.raw or wanted.significant_bits)
        self._all_sizes: Array | None = None

    def sizes(self, rows: Rows) -> Array:
        headers = readable_headers(rows, self.files)
        orientations = headers["orientation"] if self._turned else 1
        return upright_sizes(headers["height"], headers["width"], orientations)

    def decode(self, file: Array, header: np.void, window: np.void) -> Array | str:
        return decode(self._wanted, self._survey.full_range, file, header, window)

    def plan(self, rows: Rows) -> tuple[Array, Array, Array | int, Array | int]:
        whole, headers = self.sizes(rows), rows[self.files].samples["header"]
        if self._surveys:
            self._survey.prepare(rows)
        self._table.check_sizes(rows, whole, headers["orientation"], self._turned)
        orientations = headers["orientation"] if self._turned else 1
        start, size = (
            self._crop.window(rows, whole) if self._crop else (np.zeros_like(whole), whole)
        )
        if not self.scaling:
            return start, size, FULL, orientations
        eighths = self.scaling.eighths(size, headers["format"] == _JPEG)
        cause = "even an eighth of {}x{} pixels is over max_decoded_width or max_decoded_height"
        rows.refuse_where(eighths == 0, lambda row: cause.format(*size[::-1, row]))
        return start * eighths // FULL, scaled(size, eighths), eighths, orientations

    def extent(self, scan: bool) -> Extent:
        scaling = self.scaling
        if scaling and (not scan or scaling.enlarges or np.isfinite(scaling.cap).all()):
            return Extent(scaling.cap, exact=False, scanned=scan)
        if not scan:
            return UNBOUNDED
        sizes = np.unique(self.all_sizes(), axis=1).astype(float)
        return Extent(sizes, exact=not (self._crop or scaling), scanned=True)

    def all_sizes(self) -> Array:
        """The size of every readable image. The first call reads the whole data set."""
        if self._all_sizes is None:
            heights, widths, orientations = scan_headers(self.files)
            if not len(heights):
                raise DataError(f"none of the files in {self._table.root} is a readable image")
            self._all_sizes = upright_sizes(heights, widths, orientations if self._turned else 1)
        return self._all_sizes

    def moves(self) -> tuple[Move, ...]:
        if self.scaling:
            return scaled_moves(self.plan, self.sizes, self._scaled_by_libjpeg, self._crop)
        return (self._crop,) if self._crop else ()

    def _scaled_by_libjpeg(self, rows: Rows) -> Array:
        """RAW is scaled after it is decoded, with the nearest filter."""
        formats = rows[self.files].samples["header"]["format"]
        return np.logical_and(formats == _JPEG, not self._wanted.raw)
