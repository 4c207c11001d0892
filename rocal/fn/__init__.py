"""The ops. Each call adds a node to the current pipeline and returns its edge."""

import pkgutil as _pkgutil

from rocal import _public
from rocal import nodes as _nodes
from rocal.fn import decoders as decoders
from rocal.fn import random as random
from rocal.fn import readers as readers

# Every module in rocal/nodes adds the names in its `__all__`. Random draws have their own group.
for _module in _pkgutil.walk_packages(_nodes.__path__, "rocal.nodes."):
    if _module.name != "rocal.nodes.tensor.random":
        _public.gather(__name__, _module.name)
for _name in ("class_ids", "external", "interleave"):
    _public.gather(__name__, f"rocal.loaders.formats.{_name}")
uniform = random.uniform
_public.publish(__name__)
