"""Pipeline and pipeline_def."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, overload

from rocal.compat.pipeline import Pipeline

__all__ = ["Pipeline", "pipeline_def"]

Factory = Callable[..., Pipeline]


@overload
def pipeline_def(function: Callable[..., Any], /, **defaults: Any) -> Factory: ...
@overload
def pipeline_def(**defaults: Any) -> Callable[[Callable[..., Any]], Factory]: ...
def pipeline_def(
    function: Callable[..., Any] | None = None, /, **defaults: Any
) -> Factory | Callable[[Callable[..., Any]], Factory]:
    """Turns a function that declares a graph into one that returns its pipeline, not yet built.

    What the function returns becomes the outputs. The decorator's keywords go to Pipeline. A call's
    keywords go to the function if it names them, and else to Pipeline, over the decorator's.
    """
    if function is None:
        return lambda function: pipeline_def(function, **defaults)
    parameters = inspect.signature(function).parameters
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        raise TypeError("a @pipeline_def function cannot take **kwargs: Pipeline gets those")

    @functools.wraps(function)
    def factory(*args: Any, **keywords: Any) -> Pipeline:
        own = {key: keywords.pop(key) for key in list(keywords) if key in parameters}
        options = defaults | keywords
        options.pop("debug", None)  # rocAL discards it too.
        with Pipeline(**options) as pipeline:
            outputs = function(*args, **own)
        if outputs is not None:
            pipeline.set_outputs(*(outputs if isinstance(outputs, tuple | list) else [outputs]))
        return pipeline

    return factory
