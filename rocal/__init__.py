"""Fast, reproducible data loading for vision models."""

try:
    from rocal import _native  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"cannot load rocal's compiled part. If {__path__[0]} is a source checkout, it hides "
        "any installed rocal: run Python from another folder, or `pip install -e .` there"
    ) from error

import typing as _typing

from rocal import _public, limits, types
from rocal.errors import (
    ArgumentError,
    DataError,
    DeviceError,
    GraphError,
    ReadTimeoutError,
    RocalError,
)

__version__ = "0.2.0"
__all__ = [
    "ArgumentError",
    "Batch",
    "DataError",
    "DeviceError",
    "DictBatch",
    "Edge",
    "GraphError",
    "Pipeline",
    "ReadTimeoutError",
    "RocalError",
    "Tensor",
    "TensorInfo",
    "fn",
    "limits",
    "pipeline_def",
    "presets",
    "samplers",
    "transform",
    "types",
]

# The processes that decode video and fetch objects import this package, and need none of these.
if _typing.TYPE_CHECKING:
    from rocal import decoders as decoders
    from rocal import fn, presets, samplers
    from rocal import random as random
    from rocal import readers as readers
    from rocal.core.transform import transform
    from rocal.graph.info import TensorInfo
    from rocal.graph.node import Edge
    from rocal.pipeline import Pipeline, pipeline_def
    from rocal.tensor import Batch, DictBatch, Tensor

_SUBMODULES = ("decoders", "errors", "fn", "pipeline", "random", "readers", "samplers", "tensor")
_ON_USE = {name: f"rocal.{name}" for name in _SUBMODULES} | {
    "presets": "rocal.presets",
    "TensorInfo": "rocal.graph.info",
    "Edge": "rocal.graph.node",
    "Pipeline": "rocal.pipeline",
    "pipeline_def": "rocal.pipeline",
    "transform": "rocal.core.transform",
    "Batch": "rocal.tensor",
    "DictBatch": "rocal.tensor",
    "Tensor": "rocal.tensor",
}
_public.publish(__name__, _ON_USE)
_public.publish(types.__name__)
