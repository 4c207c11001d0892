"""The layout, dtype and scaling that rocAL's Pipeline and iterators can be told to deliver."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from rocal._copy_out import coefficients
from rocal._dtypes import PIXEL_DTYPES
from rocal.errors import ArgumentError, GraphError
from rocal.graph.arguments import flag
from rocal.graph.info import IMAGE_LAYOUTS, SEQUENCE_LAYOUTS, TensorInfo, parse_layout
from rocal.graph.node import Edge, Node
from rocal.nodes.support.levels import check_statistics
from rocal.types import DType, Layout

Coefficients = tuple[float, ...]
_ONES, _ZEROS = (1.0,) * 3, (0.0,) * 3
_CLOSE = 0.01  # ImageNet's statistics are written with more or fewer digits.


@dataclass(frozen=True)
class Conversion:
    """How images are to be delivered. None keeps what the graph gives."""

    layout: Layout | None = None
    dtype: DType | None = None
    reverse_channels: bool = False
    multiplier: Coefficients = _ONES
    offset: Coefficients = _ZEROS

    @classmethod
    def of_pipeline(
        cls, layout: object, dtype: object, reverse_channels: object, mean: object, std: object
    ) -> Self:
        """The conversion that Pipeline's arguments ask for."""
        means = _ZEROS if mean is None else coefficients("mean", mean, 3)
        stds = _ONES if std is None else coefficients("std", std, 3, 1e-30)
        offset = [-m / s for m, s in zip(means, stds, strict=True)]
        return cls().override(layout, dtype, reverse_channels, [1 / s for s in stds], offset)

    def override(
        self, layout: object, dtype: object, reverse: object, multiplier: object, offset: object
    ) -> Self:
        """A copy in which each argument that is not None replaces its field."""
        changes: dict[str, Any] = {}
        if layout:
            layouts = (*IMAGE_LAYOUTS, *SEQUENCE_LAYOUTS, Layout.NCFHW)
            changes["layout"] = Layout._parse(layout, "tensor_layout", layouts)
        if dtype:
            changes["dtype"] = DType._parse(dtype, "tensor_dtype", PIXEL_DTYPES)
        if reverse is not None:
            changes["reverse_channels"] = flag("reverse_channels", reverse)
        for name, value in {"multiplier": multiplier, "offset": offset}.items():
            if value is not None:
                changes[name] = coefficients(name, value, 3)
        return replace(self, **changes)

    @property
    def scales(self) -> bool:
        return (self.multiplier, self.offset) != (_ONES, _ZEROS)

    def scaling(self, channels: int) -> tuple[Coefficients, Coefficients, bool]:
        """The last three arguments of `copy_images`, for images with so many channels."""
        return self.multiplier[:channels], self.offset[:channels], self.reverse_channels

    def left_to_do(self, output: Node) -> Self:
        """What must still be done to one output.

        The result always has a layout and a dtype, and has no scaling that the output's ops have
        done.
        """
        info = Edge(output).info
        result = self.without_repeats(output)
        dtype = result.dtype or (DType.FLOAT32 if result.scales else info.dtype)
        layout = info.layout
        if info.channels:
            layout = parse_layout(result.layout, "tensor_layout", info)
        return replace(result, layout=layout, dtype=dtype)

    def without_repeats(self, output: Node) -> Self:
        """Leaves out the scaling if the output's ops have done the same already.

        Scripts often give one mean and std both to an op and to the pipeline, and want it applied
        once. If the pipeline's do not suit what the ops have made, this raises GraphError.
        """
        info = Edge(output).info
        if not (self.scales and info.channels) or info.raw:
            return self
        scale, channels = info.value_scale, info.channels
        gains, offsets = np.array(self.multiplier[:channels]), np.array(self.offset[:channels])
        # Either may have been written for levels up to 1, and the other for levels up to 255.
        units = (1, 255, 1 / 255) if offsets.any() else (1,)
        same_gains = any(np.allclose(scale.gains, gains * unit, _CLOSE) for unit in units)
        if same_gains and np.allclose(scale.offsets, offsets, _CLOSE):
            return replace(self, multiplier=_ONES, offset=_ZEROS)
        if gains.all() and info.dtype != DType.INT8:
            try:
                check_statistics(scale, (-offsets / gains).tolist(), (1 / gains).tolist())
            except ArgumentError as error:
                raise GraphError(
                    "the pipeline's mean and std, or the multiplier and offset, do not suit the "
                    f"output of {output}: {error}"
                ) from None
        return self

    def changes(self, info: TensorInfo) -> bool:
        """Whether images of this type need converting at all."""
        same = (self.layout, self.dtype) == (info.layout, info.dtype)
        return self.scales or self.reverse_channels or not same
