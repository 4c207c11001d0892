"""Tells a dark 16-bit image from a 12-bit one, by the company that it keeps."""

from rocal.errors import GraphError
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.loaders.decoders.images.decode import has_full_range
from rocal.loaders.decoders.survey import sample_files

_SURVEYED_SAMPLES = 32


class RangeSurvey:
    """Finds out, once, whether a data set's 16-bit files use all 16 bits.

    No single file can show that they do not, because it may only be dark. The survey looks at the
    same samples in every run and on every rank, and stops at the first bright one.
    """

    def __init__(self, files: Edge) -> None:
        self._files = files
        self._done = False
        self.full_range = False

    def prepare(self, rows: Rows) -> None:
        """Makes the survey if this is the first batch that has a 16-bit file."""
        if self._done or not (rows[self._files].samples["header"]["bits"] == 16).any():
            return
        try:
            for file, header in sample_files(self._files, _SURVEYED_SAMPLES):
                if has_full_range(file, header):
                    self.full_range = True
                    break
        except GraphError:
            pass  # An iterable cannot be read out of turn, so each of its files is judged alone.
        self._done = True
