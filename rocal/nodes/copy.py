"""The ops that change nothing."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rocal.graph.actions import Action, Compute
from rocal.graph.arguments import edge_of, kind_of
from rocal.graph.declare import op
from rocal.graph.node import Edge
from rocal.graph.ragged import Ragged
from rocal.nodes.image_op import transform

__all__ = ["copy", "nop"]


@op()
def copy(data: Edge) -> Action:
    """The same images, numbers, annotations or text. As an output it has memory of its own.

    Between two image ops it costs nothing.
    """
    return _unchanged(data, _copied)


@op()
def nop(data: Edge) -> Action:
    """`copy`, except that as an output, numbers and text may share their input's memory."""
    return _unchanged(data, lambda value: value)


def _unchanged(data: Edge, passed_on: Callable[[Any], Any]) -> Action:
    if kind_of(data) not in ("numbers", "text"):
        return transform(data, [], edge_of("images", data).info.dtype)
    action = data.node.action
    assert isinstance(action, Compute)
    return replace(action, evaluate=lambda rows: passed_on(rows[data]))


def _copied(value: object) -> object:
    if isinstance(value, Ragged):
        return replace(value, flat=value.flat.copy())
    return value.copy() if isinstance(value, np.ndarray) else value  # Masks are drawn afresh.
