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
    """A decorator that makes a reader of a function which returns a Table.

    The function's arguments and docstring become the reader's. `edges` takes the data set's edge
    and returns what the reader returns. See `table_op` for `hints`, and `taking` for `positional`.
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
    """A decorator that makes only the data set's op, for a reader that does more than call it.

    `hints` are the arguments that a saved state leaves out. They include the data set's path, so
    that it can be moved. The table's fingerprint then tells whether it is the same data set.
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
    """A decorator that gives a function the arguments of `helpers`, and those of all readers.

    The function gets every argument as a keyword, except for optional ones that are None.
    `positional` names the arguments that a user may pass without a keyword, in rocAL's order and
    separated by spaces. By default those are the function's own positional arguments.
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
            except ArgumentError as error:  # There is no node yet that the error could name.
                where = f"fn.readers.{function.__name__} ({user_line()})"
                raise GraphError(error.problem).at(where) from None

        vars(public)["__signature__"] = signature
        return public

    return decorate


@sharing(sampling_arguments, selection_arguments)
def _shared(*, name: str | None = None) -> None:
    """Never called. Its signature has the arguments that every reader takes."""
