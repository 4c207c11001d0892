"""The ops. Each call adds a node to the current pipeline and returns its edge."""

from rocal import _public
from rocal.compat.missing import explain_missing as _explain_missing
from rocal.fn import decoders as decoders
from rocal.fn import random as random
from rocal.fn import readers as readers

_public.gather(
    __name__,
    "rocal.loaders.external",
    "rocal.nodes.anchors",
    "rocal.nodes.arithmetic",
    "rocal.nodes.box_crops",
    "rocal.nodes.boxes",
    "rocal.nodes.cast",
    "rocal.nodes.choice",
    "rocal.nodes.color",
    "rocal.nodes.copy",
    "rocal.nodes.crop",
    "rocal.nodes.effects",
    "rocal.nodes.filters",
    "rocal.nodes.flip",
    "rocal.nodes.follow",
    "rocal.nodes.metadata",
    "rocal.nodes.mix",
    "rocal.nodes.normalize",
    "rocal.nodes.pad",
    "rocal.nodes.pointwise",
    "rocal.nodes.policies",
    "rocal.nodes.python_function",
    "rocal.nodes.resize",
    "rocal.nodes.resize_crop",
    "rocal.nodes.sequence",
    "rocal.nodes.slice",
    "rocal.nodes.tone",
    "rocal.nodes.transpose",
    "rocal.nodes.warp",
)
uniform = random.uniform
_explain_missing(__name__)
_public.list_only(__name__, dir())
