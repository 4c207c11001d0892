"""fn.cache. See compiler/caches.py for what a hit skips, and runtime/caching.py for the memory."""

from rocal.errors import ArgumentError
from rocal.graph.actions import Cached, LookUp, Transform
from rocal.graph.arguments import edge_of, integer
from rocal.graph.declare import op
from rocal.graph.info import pixel_format
from rocal.graph.node import Edge, part
from rocal.graph.walk import ancestry, tables_in
from rocal.nodes.support.image_op import loaded, transform
from rocal.types import Device

__all__ = ["cache"]


@op(hints=["max_bytes"])
def cache(images: Edge, *, max_bytes: int = 2**32, device: Device | str | None = None) -> Transform:
    """Keeps images in memory, so that later epochs neither read nor decode their files.

    It keeps the samples that come first, until it holds `max_bytes`, and makes the others anew in
    each epoch. They lie in host memory, or with `device="gpu"` on the pipeline's GPU, if it has
    one. The images do not change, and annotations follow them through it.

    It refuses images that may differ from one epoch or batch to the next: those that depend on a
    random draw, a schedule, a parameter, other samples or your own Python. See docs/caching.md.
    """
    info = edge_of("images", images).info
    budget = integer("max_bytes", max_bytes, 0)
    place = Device._parse(device, "device", default=Device.CPU)
    if not (tables := tables_in(ancestry(images.node)).values()):
        raise ArgumentError("its images come from no reader")
    if not any(table.repeats for table in tables):
        return transform(images, [], info.dtype)
    found = part(LookUp(images, budget, on_device=place != Device.CPU))
    cached = Cached(
        info,
        lambda rows: rows[found].images(pixel_format(info), rows[images]),
        images.node.find_extent,
        images=images,
        in_place=True,
    )
    return loaded(cached)
