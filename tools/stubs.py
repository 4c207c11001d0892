"""Writes rocal/fn/*.pyi, from which editors and type checkers learn the ops.

Decorators add arguments to an op when it is imported, which such tools cannot follow.
"""

import enum
import inspect
import re
import textwrap
from collections import defaultdict
from pathlib import Path

from catalog import OPS

from rocal import fn
from rocal._dtypes import Array

FOLDER = Path(__file__).parents[1] / "rocal/fn"
GROUPS = ("decoders", "random", "readers")
HEADER = "# Written by `python tools/stubs.py`. Do not edit."
# A name with its module before it, as Python prints a type.
QUALIFIED = re.compile(r"\b((?:[a-z_]\w*\.)+)([A-Z]\w*)")


def annotation(value: object) -> str:
    text = f"{value.__module__}.{value.__name__}" if isinstance(value, type) else repr(value)
    text = text.removeprefix("builtins.").replace(repr(Array), "rocal._dtypes.Array")
    return text.replace("float | rocal.graph.node.Edge", "rocal.fn._aliases.PerSample")


def parameter(given: inspect.Parameter) -> str:
    star = "*" if given.kind == given.VAR_POSITIONAL else ""
    text = f"{star}{given.name}: {annotation(given.annotation)}"
    if isinstance(given.default, enum.Enum):
        return f"{text} = {annotation(type(given.default))}.{given.default.name}"
    return text if given.default is given.empty else f"{text} = {given.default!r}"


def definition(name: str) -> str:
    signature = inspect.signature(OPS[name], eval_str=True)
    lines = [parameter(each) for each in signature.parameters.values()]
    kinds = [each.kind for each in signature.parameters.values()]
    if inspect.Parameter.KEYWORD_ONLY in kinds and inspect.Parameter.VAR_POSITIONAL not in kinds:
        lines.insert(kinds.index(inspect.Parameter.KEYWORD_ONLY), "*")
    text = inspect.getdoc(OPS[name]).replace("\\", "\\\\").replace('"""', r"\"\"\"")
    return "\n".join(
        [
            f"def {name.rpartition('.')[2]}(",
            *(f"    {line}," for line in lines),
            f") -> {annotation(signature.return_annotation)}:",
            textwrap.indent(f'"""{text}\n"""', "    "),
        ]
    )


def stub(group: str) -> str:
    """For `fn` itself, `group` is empty."""
    imports = defaultdict(set)

    def shorten(match: re.Match[str]) -> str:
        imports[match[1].rstrip(".")].add(match[2])
        return match[2]

    definitions = []
    for name in OPS:
        if name.rpartition(".")[0] == group:
            head, quotes, docstring = definition(name).partition('"""')
            definitions.append(QUALIFIED.sub(shorten, head) + quotes + docstring)
    if not group:
        imports["rocal.fn"] = {f"{each} as {each}" for each in GROUPS}
    lines = [f"from {module} import {', '.join(sorted(imports[module]))}" for module in imports]
    about = f'{HEADER}\n"""{getattr(fn, group, fn).__doc__}"""'
    return "\n\n".join([about, "\n".join(sorted(lines)), *definitions]) + "\n"


def stubs() -> dict[Path, str]:
    return {FOLDER / f"{group or '__init__'}.pyi": stub(group) for group in ("", *GROUPS)}


if __name__ == "__main__":
    for path, text in stubs().items():
        path.write_text(text)
