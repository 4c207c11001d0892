"""Gets a pipeline from the user's own code."""

import ast
import inspect
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from rocal.errors import ArgumentError
from rocal.pipeline import Pipeline

_SCRIPT = re.compile(r"(.+\.py)(?::(\w*))?", re.DOTALL)
_MODULE = re.compile(r"([^\W\d][\w.]*):([^\W\d]\w*)")
_CALLERS = ("rocal", "contextlib", "importlib")


def names_script(target: str) -> bool:
    """Whether an argument is script.py:NAME or package.module:NAME, and not DATA."""
    is_data = os.path.isdir(target) or (os.path.exists(target) and not target.endswith(".py"))
    return not is_data and bool(_split(target))


def from_script(error: Exception) -> TracebackType | None:
    """An error's traceback, from where the user's code comes in. If it never does, all of it."""
    step = error.__traceback__
    while step and step.tb_frame.f_globals.get("__name__", "").partition(".")[0] in _CALLERS:
        step = step.tb_next
    return step if step or isinstance(error, SyntaxError) else error.__traceback__


def _split(target: str) -> re.Match[str] | None:
    return _SCRIPT.fullmatch(target) or _MODULE.fullmatch(target)


@contextmanager
def scripted(target: str, arguments: list[str], settings: dict[str, Any]) -> Iterator[Pipeline]:
    """Imports the user's script, and gives the pipeline that `target` names in it.

    `arguments` are the values of --arg, and `settings` are Pipeline's keywords. Meanwhile the
    script can import its siblings, and sees none of the command's arguments in sys.argv.
    """
    match = _split(target)
    assert match
    source, name = os.path.expanduser(match[1]), match[2]
    folder = os.path.dirname(os.path.realpath(source)) if source.endswith(".py") else os.getcwd()
    before = sys.argv, sys.path
    sys.argv, sys.path = [source], [folder, *sys.path]
    try:
        module = _load(source)
        if not name or not hasattr(module, name):
            offered = [key for key, value in vars(module).items() if _offers(module, value)]
            problem = f"has no {name!r}" if name else f"needs a name, as in {source}:NAME"
            raise ArgumentError(f"{source} {problem}. It has {', '.join(offered) or 'no function'}")
        yield _pipeline(target, getattr(module, name), arguments, settings)
    except SystemExit as stop:
        raise ArgumentError(
            f"{source} exited with {stop.code!r}. Keep what it does as a program under "
            '`if __name__ == "__main__":`'
        ) from None
    finally:
        sys.argv, sys.path = before


def _load(source: str) -> ModuleType:
    if not source.endswith(".py"):
        try:
            return import_module(source)
        except ModuleNotFoundError as error:
            if not f"{source}.".startswith(f"{error.name}."):  # It is an import of the user's.
                raise
            raise ArgumentError(f"there is no module {source}") from None
    if not os.path.isfile(source):
        raise ArgumentError(f"there is no file {source}")
    spec = spec_from_file_location("__rocal_script__", source)
    assert spec
    assert spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _offers(module: ModuleType, value: object) -> bool:
    """Whether to suggest a value as NAME: it is a Pipeline, or one of the module's own
    functions."""
    own = inspect.isfunction(value) and value.__module__ == module.__name__
    return own or isinstance(value, Pipeline)


def _pipeline(
    target: str, factory: Any, arguments: list[str], settings: dict[str, Any]
) -> Pipeline:
    if isinstance(factory, Pipeline):
        if given := "--arg" if arguments else next(iter(settings), None):
            raise ArgumentError(f"{target} is already a Pipeline, and cannot be given {given}")
        return factory
    if not callable(factory):
        raise ArgumentError(f"{target} is neither a Pipeline nor a function that returns one")
    positional, keywords = _parse(arguments, inspect.signature(factory))
    if twice := keywords.keys() & settings.keys():
        raise ArgumentError(f"{min(twice)} is given both as an option and with --arg")
    keywords |= settings
    try:
        _check_call(factory, positional, keywords)
    except TypeError as error:
        raise ArgumentError(
            f"cannot call {target}: {error}. Give its arguments as --arg NAME=VALUE"
        ) from None
    try:
        made = factory(*positional, **keywords)
    except ArgumentError as error:
        if error.argument == "batch_size" and "batch_size" not in keywords:
            raise ArgumentError(f"{target} needs --batch-size: {error}") from None
        raise
    parts = made if isinstance(made, tuple) else [made]  # It may return other things beside it.
    pipes = [each for each in parts if isinstance(each, Pipeline)]
    if len(pipes) != 1:
        raise ArgumentError(f"{target} returned {type(made).__name__}, not a Pipeline")
    for key, value in settings.items():
        if (used := getattr(pipes[0].engine.settings, key)) != value:
            raise ArgumentError(f"{target} was given {key}={value}, but its Pipeline has {used}")
    return pipes[0]


def _check_call(factory: Any, positional: list[Any], keywords: dict[str, Any]) -> None:
    """Raises TypeError if a function cannot take these arguments, without calling it.

    A @pipeline_def function takes Pipeline's keywords as well as those of the function that it
    wraps.
    """
    inspect.signature(factory, follow_wrapped=False).bind(*positional, **keywords)
    own, pipelines = inspect.signature(factory), inspect.signature(Pipeline).parameters
    passed = {k: v for k, v in keywords.items() if k in own.parameters or k not in pipelines}
    own.bind(*positional, **passed)


def _parse(arguments: list[str], signature: inspect.Signature) -> tuple[list[Any], dict[str, Any]]:
    hints = {name: each.annotation for name, each in signature.parameters.items()}
    in_order = iter(hints.values())
    positional, keywords = [], {}
    for argument in arguments:
        name, equals, value = argument.partition("=")
        if equals and name.isidentifier():
            keywords[name] = _value(value, hints.get(name))
        else:
            positional.append(_value(argument, next(in_order, None)))
    return positional, keywords


def _value(text: str, hint: object) -> Any:
    """One --arg as a Python value. `hint` is the parameter's annotation, which may be a string."""
    if hint in (Path, "Path", "pathlib.Path"):
        return Path(text).expanduser()
    if hint in (str, "str"):
        return text
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        return text
