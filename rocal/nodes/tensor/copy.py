"""The ops that change nothing."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rocal.errors import ArgumentError
from rocal.graph.actions import Action, Compute
from rocal.graph.annotations import Change, Derivation
from rocal.graph.declare import op, sharing
from rocal.graph.moves import Move
from rocal.graph.node import Edge
from rocal.graph.ragged import Ragged
from rocal.nodes.support.array_steps import copied
from rocal.nodes.support.image_op import image_op
from rocal.nodes.support.numbers import by_steps

__all__ = ["copy", "nop"]


@image_op()
def _as_images(images: Edge) -> list[Move]:
    return []


@op()
@sharing(_as_images.declaration)
def copy(data: Edge, **options: Any) -> Action:
    """Copies images, numbers, annotations or text. As an output, the copy has memory of its own.

    For images it can also change the dtype or the layout. Between two image ops it costs nothing.
    """
    return _unchanged(data, _copied, options)


@op()
@sharing(_as_images.declaration)
def nop(data: Edge, **options: Any) -> Action:
    """Passes its input on as `copy` does, but an output of numbers or text may share its memory."""
    return _unchanged(data, lambda value: value, options)


def _unchanged(data: Edge, passed_on: Callable[[Any], Any], options: dict[str, Any]) -> Action:
    if not (isinstance(data, Edge) and data.info.is_numbers_or_text):
        return _as_images.declaration(images=data, **options)
    if options:
        raise ArgumentError(f"{min(options)} applies only to images")
    on_device = by_steps([data], lambda rows, each: copied(each)) if data.node.on_device else None
    return Compute(
        data.info,
        lambda rows: passed_on(rows[data]),
        annotation=data.node.annotation,
        derivation=Derivation(data.node, Change.COPIED),
        largest=data.node.largest,
        same_in_batch=data.node.same_in_batch,
        on_device=on_device,
    )


def _copied(value: object) -> object:
    if isinstance(value, Ragged):
        return replace(value, flat=value.flat.copy())
    return value.copy() if isinstance(value, np.ndarray) else value  # Masks are drawn afresh.
