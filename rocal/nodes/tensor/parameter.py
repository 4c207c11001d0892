"""A number that the user may change between batches, for any op's per-sample argument."""

import numpy as np

from rocal.graph.actions import Compute
from rocal.graph.arguments import integer, number
from rocal.graph.declare import Variable, op
from rocal.graph.graph import current_graph
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge, Node
from rocal.types import DType


class Parameter(Variable):
    """One of rocAL's mutable parameters. It belongs to no pipeline, so several may share it."""

    def __init__(self, dtype: DType, value: object) -> None:
        self.dtype = dtype
        self.value = self.checked(value)
        self.changes = 0

    def __repr__(self) -> str:
        return f"<{self.dtype} parameter of {self.value}>"

    def checked(self, value: object) -> float:
        if self.dtype == DType.INT32:
            return integer("an int parameter", value, -(2**31), 2**31 - 1)
        return number("a float parameter", value)

    def update(self, value: object) -> None:
        if (value := self.checked(value)) != self.value:
            self.value = value
            self.changes += 1

    def edge(self) -> Edge:
        return current_graph().add(_parameter, {"parameter": self}, None)


# As a hint, its value stays out of the graph's fingerprint. A pipeline's state holds it instead.
@op("parameter", hints=["parameter"])
def _parameter(parameter: Parameter) -> Compute:
    return Compute(
        TensorInfo.numbers(parameter.dtype),
        lambda rows: np.full(len(rows), parameter.value, parameter.dtype),
        setting=lambda: parameter.changes,
    )


def parameters_in(nodes: list[Node]) -> dict[str, Parameter]:
    """The parameters that a graph uses, by the names of their nodes."""
    return {node.name: node.arguments["parameter"] for node in nodes if node.op is _parameter}
