"""Fast, reproducible data loading for vision models."""

try:
    from rocal import _native  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"cannot load rocal's compiled part. If {__path__[0]} is a source checkout, it hides "
        "any installed rocal: run Python from another folder, or `pip install -e .` there"
    ) from error

from rocal import decoders, fn, limits, readers, types
from rocal.compat.missing import explain_missing as _explain_missing
from rocal.errors import (
    ArgumentError,
    DataError,
    DeviceError,
    GraphError,
    ReadTimeoutError,
    RocalError,
)
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge
from rocal.pipeline import Pipeline, pipeline_def
from rocal.tensor import Batch, Tensor

for _module in (fn, fn.decoders, fn.readers, decoders, readers, types):
    _explain_missing(_module.__name__)

__version__ = "0.1.0"
__all__ = [
    "ArgumentError",
    "Batch",
    "DataError",
    "DeviceError",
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
    "types",
]
