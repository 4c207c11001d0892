"""rocAL's calls for numbers that change while a pipeline runs."""

from rocal.compat.current import RocalCalls, RocalState
from rocal.errors import ArgumentError, RocalError
from rocal.graph.arguments import per_sample
from rocal.graph.node import Edge
from rocal.nodes.tensor.parameter import Parameter
from rocal.types import DType


class ParameterCalls(RocalCalls):
    """Creates, updates and reads parameters."""

    @classmethod
    def create_int_param(cls, value: int = 1) -> Parameter:
        """A whole number to give as any op's per-sample argument, and to update later."""
        return Parameter(DType.INT32, value)

    @classmethod
    def create_float_param(cls, value: float = 1.0) -> Parameter:
        """A number to give as any op's per-sample argument, and to update later."""
        return Parameter(DType.FLOAT64, value)

    @classmethod
    def update_int_param(cls, value: int, param: Parameter) -> None:
        """The next batch of every pipeline that uses `param` has the new value."""
        _parameter(param, DType.INT32).update(value)

    @classmethod
    def update_float_param(cls, value: float, param: Parameter) -> None:
        """The next batch of every pipeline that uses `param` has the new value."""
        _parameter(param, DType.FLOAT64).update(value)

    @classmethod
    def get_int_value(cls, param: Parameter | Edge) -> int:
        """For a random edge, the last draw in the current batch."""
        return int(cls._latest(param, DType.INT32))

    @classmethod
    def get_float_value(cls, param: Parameter | Edge) -> float:
        """For a random edge, the last draw in the current batch."""
        return float(cls._latest(param, DType.FLOAT64))

    @classmethod
    def _latest(cls, param: object, dtype: DType) -> float:
        if not isinstance(param, Edge):
            return _parameter(param, dtype).value
        per_sample("param", param)
        if state := RocalState.running_with(param.node):
            return state.value(param.node).flat[-1]
        raise RocalError(f"{param.node} has no value yet: call rocal_run() or run() first")


def _parameter(param: object, dtype: DType) -> Parameter:
    if isinstance(param, Parameter) and param.dtype == dtype:
        return param
    maker = "create_int_param" if dtype == DType.INT32 else "create_float_param"
    advice = (
        ". To steer a draw, give it parameters, as in fn.uniform(range=[low, high])"
        if isinstance(param, Edge)
        else ""
    )
    raise ArgumentError(f"param must come from {maker}, unlike {param!r}{advice}")
