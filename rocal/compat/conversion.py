"""The layout, dtype and scaling that rocAL's Pipeline and iterators can be told to deliver."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from rocal._dtypes import PIXEL_DTYPES
from rocal.errors import ArgumentError
from rocal.graph.actions import ImageAction
from rocal.graph.arguments import flag, items, number
from rocal.graph.info import IMAGE_LAYOUTS, SEQUENCE_LAYOUTS, TensorInfo, parse_layout
from rocal.graph.node import Node
from rocal.graph.rewrites import live_nodes
from rocal.types import DType, Layout

Coefficients = tuple[float, ...]
_ONES, _ZEROS = (1.0,) * 3, (0.0,) * 3


def _coefficients(name: str, value: object, low: float = -float("inf")) -> Coefficients:
    """One for each of three channels."""
    return tuple(number(name, item, low) for item in items(name, value, 3))


@dataclass(frozen=True)
class Conversion:
    """None keeps what the graph gives."""

    layout: Layout | None = None
    dtype: DType | None = None
    reverse_channels: bool = False
    multiplier: Coefficients = _ONES
    offset: Coefficients = _ZEROS

    @classmethod
    def of_pipeline(
        cls, layout: object, dtype: object, reverse_channels: object, mean: object, std: object
    ) -> Self:
        return cls().override(layout, dtype, reverse_channels, *_from_statistics(mean, std))

    def override(
        self, layout: object, dtype: object, reverse: object, multiplier: object, offset: object
    ) -> Self:
        """With those of the arguments that are not None."""
        changes: dict[str, Any] = {}
        if layout:
            layouts = IMAGE_LAYOUTS + SEQUENCE_LAYOUTS
            changes["layout"] = Layout._parse(layout, "tensor_layout", layouts)
        if dtype:
            changes["dtype"] = DType._parse(dtype, "tensor_dtype", PIXEL_DTYPES)
        if reverse is not None:
            changes["reverse_channels"] = flag("reverse_channels", reverse)
        for name, value in {"multiplier": multiplier, "offset": offset}.items():
            if value is not None:
                changes[name] = _coefficients(name, value)
        return replace(self, **changes)

    @property
    def scales(self) -> bool:
        return (self.multiplier, self.offset) != (_ONES, _ZEROS)

    def left_to_do(self, output: Node, nodes: list[Node]) -> Self:
        """With a layout and a dtype for one output. Scripts often give the same mean and std to an
        op and to the pipeline, and mean it once."""
        info = output.action.info
        assert info
        done = (self.multiplier, self.offset) in dict(_scalings(output, nodes)).values()
        result = replace(self, multiplier=_ONES, offset=_ZEROS) if done else self
        dtype = result.dtype or (DType.FLOAT32 if result.scales else info.dtype)
        layout = (
            parse_layout(result.layout, "tensor_layout", info) if info.channels else info.layout
        )
        return replace(result, layout=layout, dtype=dtype)

    def warn_if_twice(self, output: Node, nodes: list[Node]) -> None:
        """rocAL ignores such scaling, so its scripts may hold one that they never meant."""
        if self.scales and (twice := next(_scalings(output, nodes), None)):
            warnings.warn(
                f"{twice[0]} normalises the images, and the iterator then scales them again by "
                "the pipeline's mean and std, or its own multiplier and offset. rocAL ignores "
                "those: remove them to get what it gives",
                stacklevel=4,
            )

    def changes(self, info: TensorInfo) -> bool:
        same = (self.layout, self.dtype) == (info.layout, info.dtype)
        return self.scales or self.reverse_channels or not same


def _scalings(
    output: Node, nodes: list[Node]
) -> Iterator[tuple[Node, tuple[Coefficients, Coefficients]]]:
    """The ops that normalise on the way to an output, each with its multiplier and offset."""
    for node in live_nodes(nodes, [output]):
        with suppress(ArgumentError):  # Per-sample statistics are never the pipeline's.
            applied = _from_statistics(node.arguments.get("mean"), node.arguments.get("std"))
            if applied != (_ONES, _ZEROS) and isinstance(node.action, ImageAction):
                yield node, applied


def _from_statistics(mean: object, std: object) -> tuple[Coefficients, Coefficients]:
    means = _ZEROS if mean is None else _coefficients("mean", mean)
    stds = _ONES if std is None else _coefficients("std", std, 1e-30)
    return tuple(1 / s for s in stds), tuple(-m / s for m, s in zip(means, stds, strict=True))
