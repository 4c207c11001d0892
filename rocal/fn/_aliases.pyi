from typing import TypeAlias

from rocal.graph.node import Edge
from rocal.nodes.tensor.parameter import Parameter

# A constant, an edge with a number for each sample, or one of rocAL's parameters.
PerSample: TypeAlias = float | Edge | Parameter
