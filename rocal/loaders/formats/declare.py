"""Turns a function that makes a Table into an `fn.readers` function.

This is where a reader gets the arguments that all readers share: those of sampling, and `name`.
"""

import functools
import inspect
from collections.abc import Callable, Iterable
from inspect import Parameter
from typing import Any, TypeVar

from rocal.errors import ArgumentError, GraphError
from rocal.graph.actions import Dataset
from rocal.graph.declare import op, sharing
from rocal.graph.graph import user_line
from rocal.graph.node import Edge, Op, verifying
from rocal.graph.table import Table
from rocal.loaders.sampling.arguments import SAMPLING_ARGUMENTS, sampling_arguments, take_sampling
from rocal.loaders.sampling.selection import (
    SELECTION_ARGUMENTS,
    selection_arguments,
    wrap_selection,
)
from rocal.runtime.watch import watch

R = TypeVar("R")


def reader(
    op_name: str, edges: Callable[[Edge], R], *, hints: Iterable[str] = (), positional: str = ""
) -> Callable[[Callable[..., Table]], Callable[..., R]]:
    """The function's arguments and docstring become the reader's.

    `edges` makes the reader's result from the data set's edge. `hints` is as for `table_op`, and
    `positional` as for `taking`.
    """

    def decorate(make_table: Callable[..., Table]) -> Callable[..., R]:
        declare = table_op(op_name, hints=hints)(make_table)

        @functools.wraps(make_table)
        def function(**arguments: Any) -> R:
            return edges(declare(**arguments))

        returns = inspect.signature(edges).return_annotation
        vars(function)["__signature__"] = inspect.signature(make_table).replace(
            return_annotation=returns
        )
        public = taking(positional=positional)(function)
        # A pickled graph finds the op by this name.
        vars(public)["op"], declare.__qualname__ = declare, f"{make_table.__qualname__}.op"
        return public

    return decorate


def table_op(op_name: str, *, hints: Iterable[str] = ()) -> Callable[[Callable[..., Table]], Op]:
    """Declares the op of a data set's node, for a reader whose own arguments are not the node's.

    A saved state leaves out `hints`. Those include the data set's path, so that it can move: the
    table's fingerprint says whether it is the same.
    """

    def decorate(make_table: Callable[..., Table]) -> Op:
        @sharing(_shared)
        @functools.wraps(make_table)
        def declaration(name: str | None = None, **arguments: Any) -> Dataset:
            own = {
                k: v for k, v in take_sampling(arguments).items() if k not in SELECTION_ARGUMENTS
            }
            return Dataset(watch(verifying(), lambda: make_table(**own)))

        return op(op_name, hints=(*hints, *SAMPLING_ARGUMENTS, *SELECTION_ARGUMENTS))(declaration)

    return decorate


def taking(
    *helpers: Callable[..., object], positional: str = ""
) -> Callable[[Callable[..., R]], Callable[..., R]]:
    """Gives a function the arguments of some helpers, and those that all readers share.

    It is called with all of them as keywords, but for those that are None. `positional` names those
    that may come without a keyword, in rocAL's order. By default they are its own.
    """

    def decorate(function: Callable[..., R]) -> Callable[..., R]:
        own = inspect.signature(sharing(*helpers, _shared, positional=True)(function))
        first = positional.split() or [
            name for name, each in own.parameters.items() if each.kind != each.KEYWORD_ONLY
        ]
        parameters = [
            own.parameters[n].replace(kind=Parameter.POSITIONAL_OR_KEYWORD) for n in first
        ]
        rest = (each for name, each in own.parameters.items() if name not in first)
        parameters += [each.replace(kind=Parameter.KEYWORD_ONLY) for each in rest]
        signature = own.replace(parameters=parameters)

        @functools.wraps(function)
        def public(*inputs: Any, **keywords: Any) -> R:
            try:
                bound = signature.bind(*inputs, **keywords)
            except TypeError as error:
                raise TypeError(f"{function.__name__}(): {error}") from None
            bound.apply_defaults()
            given = {
                name: value
                for name, value in bound.arguments.items()
                if value is not None or signature.parameters[name].default is Parameter.empty
            }
            try:
                return function(**wrap_selection(given))
            except ArgumentError as error:  # In an argument that decides which edges there are.
                where = f"fn.readers.{function.__name__} ({user_line()})"
                raise GraphError(error.problem).at(where) from None

        vars(public)["__signature__"] = signature
        return public

    return decorate


@sharing(sampling_arguments, selection_arguments)
def _shared(*, name: str | None = None) -> None:
    """Lends its arguments to every reader."""
