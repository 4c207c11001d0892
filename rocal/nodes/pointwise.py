"""A pointwise op from the user's own source."""

import hashlib
import json
import re
from collections.abc import Mapping

from rocal.errors import ArgumentError
from rocal.graph.arguments import PerSample, per_sample
from rocal.graph.moves import Move, Step
from rocal.graph.node import Edge, verifying
from rocal.nodes.image_op import image_op

__all__ = ["pointwise"]

_PLACE = ("x", "y", "width", "height")
_TAKEN = (*_PLACE, "pixel", "kChannels", "args", "at")


@image_op()
def pointwise(
    images: Edge, code: str, *, params: Mapping[str, PerSample] | None = None
) -> list[Move]:
    """Runs a few statements of HIP C++ on each pixel, in the same pass as the ops around it.

    `code` changes `float pixel[kChannels]`, which holds levels on the input's scale. It can read
    the ints `x`, `y`, `width` and `height`, and each of `params` as a float of that name:

        fn.pointwise(images, "for (float& v : pixel) v = gain * sqrtf(v);", params={"gain": 16})

    The result is rounded and saturated to the output's dtype. The code is compiled on first use:
    on the CPU, by the machine's C++ compiler. It is trusted, as the rest of your program is.
    """
    if not isinstance(code, str):
        raise ArgumentError(f"code must be a str, not {code!r}")
    if not isinstance(given := {} if params is None else params, Mapping):
        raise ArgumentError(f"params must map names to numbers or edges, not {params!r}")
    for name in given:
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()) or name in _TAKEN:
            raise ArgumentError(f"{name!r} cannot be the name of a parameter")
    place = [name for name in _PLACE if re.search(rf"\b{name}\b", code)]
    names = [f"const int {name} = at.{name};" for name in place]
    names += [f"const float {name} = args[{index}];" for index, name in enumerate(given)]
    # The compiler's messages then name the node, and count the user's own lines.
    body = f"{' '.join(names)} {{\n#line 1 {json.dumps(verifying().name)}\n{code}\n}}"
    function = f"own_{hashlib.blake2b(body.encode(), digest_size=8).hexdigest()}"
    args = tuple(per_sample(name, value) for name, value in given.items())
    return [Step(function, args, placed=bool(place), code=f"ROCAL_STEP({function}) {{ {body} }}")]
