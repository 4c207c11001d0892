"""Turns a declaration into an `fn.*` function.

A declaration is a function from an op's arguments to an Action. It runs when the graph is verified,
and refuses a wrong argument with ArgumentError. Its signature and docstring are the op's.
"""

import functools
import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, TypeVar, cast

import numpy as np

from rocal.graph.actions import Action
from rocal.graph.graph import current_graph
from rocal.graph.node import Edge, Op

Declaration = Callable[..., Action]
Function = TypeVar("Function", bound=Callable[..., object])

_COMMON = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=str | None)
    for name in ("name", "device")
]


# rocal's own ops whose modules have been imported, by the names that serialised pipelines use.
STORED_OPS: dict[str, Op] = {}


class Variable(ABC):
    """A value from outside any graph, such as a mutable parameter. Ops get an edge for it."""

    @abstractmethod
    def edge(self) -> Edge: ...


def sharing(
    *helpers: Callable[..., object], positional: bool = False
) -> Callable[[Function], Function]:
    """Replaces `**options` in a declaration's signature by its helpers' keyword-only arguments.

    So arguments that several ops take are written once, in the helper that checks them. With
    `positional`, the helpers' other arguments are added too, as keywords.
    """

    def decorate(declaration: Function) -> Function:
        own = inspect.signature(declaration)
        parameters = dict(own.parameters)
        parameters.pop("options", None)
        for helper in helpers:
            for parameter in inspect.signature(helper).parameters.values():
                if positional or parameter.kind == parameter.KEYWORD_ONLY:
                    keyword = parameter.replace(kind=parameter.KEYWORD_ONLY)
                    parameters.setdefault(parameter.name, keyword)
        vars(declaration)["__signature__"] = own.replace(parameters=list(parameters.values()))
        return declaration

    return decorate


def op(
    name: str | None = None, *, hints: Iterable[str] = (), stored_as: str | None = None
) -> Callable[[Declaration], Op]:
    """Makes an `fn.*` function of a declaration. It is called `name`, or else as the declaration
    is.

    `hints` are the arguments that never affect results. `stored_as` is the op's name in a
    serialised pipeline, if another op has the same `name`.

    Every op also takes the arguments `name` and `device`. The latter is a hint, because the
    pipeline decides where ops run.
    """

    def decorate(declaration: Declaration) -> Op:
        own = inspect.signature(declaration).parameters
        added = [parameter for parameter in _COMMON if parameter.name not in own]
        signature = inspect.Signature([*own.values(), *added], return_annotation=Edge)
        op_name = name or declaration.__name__

        @functools.wraps(declaration)
        def function(*inputs: Any, **keywords: Any) -> Edge:
            try:
                given = signature.bind(*inputs, **keywords).arguments
            except TypeError as error:
                raise TypeError(f"fn.{op_name}(): {error}") from None
            arguments = {
                key: _snapshot(value, lambda edge: edge._used_by(op_name, given))
                for key, value in given.items()
                if key in own and not (value is None and own[key].default is None)
            }
            return current_graph().add(cast(Op, function), arguments, given.get("name"))

        vars(function).update(
            __signature__=signature,
            op_name=op_name,
            declaration=declaration,
            hints=frozenset({*hints, "device"}),
        )
        if declaration.__module__.startswith("rocal."):
            key = stored_as or op_name
            assert STORED_OPS.get(key, function).__module__ == function.__module__, f"two {key} ops"
            STORED_OPS[key] = cast(Op, function)
        return cast(Op, function)

    return decorate


def standing_for(main: Op) -> Callable[[Function], Function]:
    """Gives an `fn.*` function that declares several nodes the signature and docstring of `main`.

    `main` is the op that it passes its own arguments to.
    """

    def decorate(function: Function) -> Function:
        returns = inspect.signature(function).return_annotation
        function.__doc__ = main.__doc__
        vars(function)["__signature__"] = inspect.signature(main).replace(return_annotation=returns)
        return function

    return decorate


def _snapshot(value: object, use: Callable[[Edge], Edge]) -> object:
    """Copies an argument, as the user may change a list or an array before the declaration runs.

    Each edge in it goes through `use`. A NumPy vector becomes a list, so that it serves wherever a
    list does.
    """
    if isinstance(value, Edge):
        return use(value)
    if isinstance(value, Variable):
        return value.edge()
    if type(value) is tuple:  # A named one keeps its type.
        return tuple(_snapshot(item, use) for item in value)
    if isinstance(value, np.ndarray):
        return value.tolist() if value.ndim < 2 else value.copy()
    if isinstance(value, dict):
        return {key: _snapshot(item, use) for key, item in value.items()}
    return [_snapshot(item, use) for item in value] if isinstance(value, list) else value
