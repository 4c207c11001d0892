"""The ops. Each call adds a node to the current pipeline and returns its edge."""

from rocal import _public
from rocal.compat.missing import explain_missing as _explain_missing
from rocal.fn import decoders as decoders
from rocal.fn import random as random
from rocal.fn import readers as readers

_public.gather(
    __name__,
    "rocal.loaders.formats.external",
    "rocal.nodes.detection.anchors",
    "rocal.nodes.tensor.arithmetic",
    "rocal.nodes.detection.box_crops",
    "rocal.nodes.detection.boxes",
    "rocal.nodes.tensor.cast",
    "rocal.nodes.image.choice",
    "rocal.nodes.image.color",
    "rocal.nodes.tensor.copy",
    "rocal.nodes.image.crop",
    "rocal.nodes.image.effects",
    "rocal.nodes.image.filters",
    "rocal.nodes.image.flip",
    "rocal.nodes.detection.follow",
    "rocal.nodes.tensor.metadata",
    "rocal.nodes.image.mix",
    "rocal.nodes.image.normalize",
    "rocal.nodes.image.pad",
    "rocal.nodes.image.pointwise",
    "rocal.nodes.image.policies",
    "rocal.nodes.tensor.python_function",
    "rocal.nodes.image.resize",
    "rocal.nodes.image.resize_crop",
    "rocal.nodes.image.sequence",
    "rocal.nodes.tensor.slice",
    "rocal.nodes.image.tone",
    "rocal.nodes.tensor.transpose",
    "rocal.nodes.image.warp",
)
uniform = random.uniform
_explain_missing(__name__)
_public.list_only(__name__, dir())
