"""Images that left the graph and came back."""

from dataclasses import dataclass

from rocal.graph.actions import Load
from rocal.graph.node import Edge


@dataclass(frozen=True, kw_only=True)
class Returned(Load):
    """What a Call made of some images, or of encoded files."""

    images: Edge
    in_place: bool  # Whether every pixel is where it was. If not, nothing can follow them.
