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
    """The same images, numbers, annotations or text. As an output it has memory of its own.

    Between two image ops it costs nothing.
    """
    return _unchanged(data, _copied, options)


@op()
@sharing(_as_images.declaration)
def nop(data: Edge, **options: Any) -> Action:
    """`copy`, except that as an output, numbers and text may share their input's memory."""
    return _unchanged(data, lambda value: value, options)


def _unchanged(data: Edge, passed_on: Callable[[Any], Any], options: dict[str, Any]) -> Action:
    if not (isinstance(data, Edge) and data.info.is_numbers_or_text):
        return _as_images.declaration(images=data, **options)
    if options:
        raise ArgumentError(f"{min(options)} applies only to images")
    return Compute(
        data.info,
        lambda rows: passed_on(rows[data]),
        annotation=data.node.annotation,
        derivation=Derivation(data.node, Change.COPIED),
        largest=data.node.largest,
        same_in_batch=data.node.same_in_batch,
        on_device=by_steps([data], lambda rows, each: copied(each))
        if data.node.on_device
        else None,
    )


def _copied(value: object) -> object:
    if isinstance(value, Ragged):
        return replace(value, flat=value.flat.copy())
    return value.copy() if isinstance(value, np.ndarray) else value  # Masks are drawn afresh.
