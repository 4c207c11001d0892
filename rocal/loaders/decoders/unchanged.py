"""Finds the channels and the dtype for output_type="UNCHANGED".

An edge's type must be known before the first batch, so this looks at a few of the files.
"""

from collections import Counter

from rocal import _native
from rocal.errors import ArgumentError, DataError, GraphError
from rocal.graph.arguments import integer
from rocal.graph.node import Edge
from rocal.graph.walk import table_of
from rocal.loaders.decoders.images.decode import own_form
from rocal.loaders.decoders.images.picture import Wanted
from rocal.loaders.decoders.survey import spaced_files
from rocal.types import Color, DType

_SURVEYED = 7  # Enough that an odd file or two cannot decide for the rest.


def as_in_files(files: Edge, channels: int | None, dtype: DType | None) -> Wanted:
    """What the decoder is to give. If `channels` or `dtype` is None, the files decide it."""
    if channels is not None:
        channels = integer("channels", channels, 1, _native.MAX_CHANNELS)
    if channels and dtype:
        return Wanted(Color.UNCHANGED, dtype, channels=channels)
    usual_channels, usual_dtype = _commonest_form(files)
    return Wanted(
        Color.UNCHANGED,
        dtype or usual_dtype,
        channels=channels or usual_channels,
        converts=dtype is not None,
    )


def _commonest_form(files: Edge) -> tuple[int, DType]:
    advice = "Give the decoder both channels and output_dtype"
    try:
        found = [own_form(file, header) for file, header in spaced_files(files, _SURVEYED)]
    except GraphError:
        raise ArgumentError(
            f"UNCHANGED cannot look at these files ahead of their batches. {advice}"
        ) from None
    if forms := Counter(each for each in found if not isinstance(each, str)):
        return forms.most_common(1)[0][0]
    cause = f": {found[0]}" if found else ""
    raise DataError(
        f"UNCHANGED found no readable image among the files that it tried in "
        f"{table_of(files).root or 'the data set'}{cause}. {advice}"
    )
