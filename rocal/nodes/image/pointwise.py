"""A pointwise op from the user's own source."""

import hashlib
import json
import re

from rocal.errors import ArgumentError
from rocal.graph.arguments import PerSample, per_sample
from rocal.graph.moves import Move, Step
from rocal.graph.node import Edge, verifying
from rocal.nodes.support.image_op import image_op

__all__ = ["pointwise"]

_PLACE = ("x", "y", "width", "height")
_TAKEN = (*_PLACE, "pixel", "kChannels", "args", "at")


@image_op()
def pointwise(images: Edge, code: str, *, params: dict[str, PerSample] | None = None) -> list[Move]:
    """Runs a few statements of HIP C++ on each pixel, in the same pass as the ops around it.

    `code` changes `float pixel[kChannels]`. Its values are on the input's scale, except that int8
    is shown as 0 to 255. It can read the ints `x`, `y`, `width` and `height` of the op's input, and
    call C's maths functions. Each of `params`, a number or an edge, is a float of that name:

        fn.pointwise(images, "for (float& v : pixel) v = gain * sqrtf(v);", params={"gain": 16})

    An integer result is rounded and saturated. The code is compiled for the first batch, and
    cached: on the CPU by `c++`, or the compiler that `CXX` names. A mistake in it is a DeviceError
    with the node and the line. The code is trusted, as the rest of your program is.
    """
    if not isinstance(code, str):
        raise ArgumentError(f"code must be a str, not {code!r}")
    if not isinstance(given := {} if params is None else params, dict):
        raise ArgumentError(f"params must be a dict of numbers or edges, not {params!r}")
    for name in given:
        if not (isinstance(name, str) and name.isascii() and name.isidentifier()) or name in _TAKEN:
            raise ArgumentError(f"{name!r} cannot be the name of a parameter")
    place = [name for name in _PLACE if re.search(rf"\b{name}\b", code)]
    names = [f"const int {name} = at.{name};" for name in place]
    names += [f"const float {name} = args[{index}];" for index, name in enumerate(given)]
    # The compiler's messages then name the node, and count the user's own lines.
    own = f'#line 1 {json.dumps(str(verifying()))}\n{code}\n#line 1 "rocal"'
    body = f"{' '.join(names)} {{\n{own}\n}}"
    function = f"own_{hashlib.blake2b(body.encode(), digest_size=8).hexdigest()}"
    args = tuple(per_sample(name, value) for name, value in given.items())
    return [Step(function, args, placed=bool(place), code=f"ROCAL_STEP({function}) {{ {body} }}")]
