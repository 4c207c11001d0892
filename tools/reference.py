"""Writes docs/reference.md, and a page for each family of ops, from the ops' declarations."""

import enum
import inspect
import re
import sys
import textwrap
from pathlib import Path

from catalog import OPS, hints, parameters

from rocal.loaders.sampling.arguments import SAMPLING_ARGUMENTS
from rocal.loaders.sampling.selection import SELECTION_ARGUMENTS

DOCS = Path(__file__).parents[1] / "docs"


def in_image(names: str) -> tuple[str, ...]:
    return tuple(f"nodes.image.{name}" for name in names.split())


# By the start of the name of an op's module, under `rocal`. The first that matches counts.
FAMILIES = {
    "Decoders": ("loaders.decoders",),
    "Readers": ("loaders",),
    "Size and place": in_image("crop flip pad resize sequence"),
    "Warps": in_image("warp remap"),
    "Colour": in_image("color tone"),
    "Filters and effects": in_image("filters effects noise erase compression"),
    "Choices and mixes": in_image("choice policies mix pairs paste"),
    "Boxes and masks": ("nodes.detection",),
    "Audio": ("nodes.audio",),
    "Random numbers": ("nodes.tensor.random",),
    "Values, shapes and your own code": ("",),
}
# Left out of a signature that has them all, at these defaults.
SHARED = {
    "image": ("output_dtype", "output_layout", "roi_type"),
    "sampling": SAMPLING_ARGUMENTS,
    "selection": SELECTION_ARGUMENTS,
}
INTRODUCTION = """\
# Reference

These pages describe every op in `rocal.fn`. [Operators](operators.md) explains the concepts, and the
[gallery](gallery.md) has pictures. `python tools/reference.py` writes the pages from the source.

{index}

## Common arguments

A **per-sample** argument takes a constant, or an edge with a number for each sample. A **hint** is an
argument that never changes a result. Most are accepted for rocAL's scripts and ignored.

The signatures leave out these arguments, or show a group of them as `**image` and the like:

| Argument | Of | Meaning |
|---|---|---|
| `name=None` | Every op | Appears in errors and [keys the op's draws](sampling.md#randomness) |
| `device=None` | Most ops | A hint: the pipeline decides where ops run. On a decoder, `"cpu"` has [the host decode](gpu.md#where-images-are-decoded), to the same pixels |
| `output_dtype=None` | `**image` | One of the [image dtypes](operators.md#dtypes). It never rescales. By default the input's, but float32 for the ops that normalise |
| `output_layout=None` | `**image` | `"NHWC"` or `"NCHW"`. By default the input's |
| `roi_type=None` | `**image` | `"XYWH"`, or `"LTRB"` with inclusive ends. By default the input's |
| `random_shuffle`, `shuffle_seed`, `shuffle_block_size`, `shard_id`, `num_shards`, `last_batch_policy`, `pad_last_batch`, `stick_to_shard`, `shard_size` | `**sampling` | See [Sampling](sampling.md#arguments). A decoder's must not contradict its reader's |
| `subset`, `where`, `sampler`, `batch_sampler` | `**selection` | See [Samplers](samplers.md) |
"""  # noqa: E501
PAGE_START = (
    "The [reference's first page](../reference.md#common-arguments) has the common arguments."
)


def families() -> dict[str, list[str]]:
    found: dict[str, list[str]] = {title: [] for title in FAMILIES}
    for name, op in OPS.items():
        module = op.__module__.removeprefix("rocal.")
        found[next(t for t, starts in FAMILIES.items() if module.startswith(starts))].append(name)
    return {"Readers": found.pop("Readers"), **found}


def first_name(name: str) -> str:
    return next(each for each, op in OPS.items() if op is OPS[name])


def file_name(title: str) -> str:
    """That of a family's files, without an extension."""
    return title.split()[0].strip(",").lower()


def link(name: str) -> str:
    """From a page in docs/."""
    title = next(title for title, names in families().items() if name in names)
    return f"[`{name}`](reference/{file_name(title)}.md#{first_name(name).replace('.', '')})"


def signature(name: str) -> str:
    shown = {key: p for key, p in parameters(name).items() if key not in ("name", "device")}
    groups = [group for group, keys in SHARED.items() if shown.keys() >= set(keys)]
    words = []
    for key, parameter in shown.items():
        keyword = parameter.kind == parameter.KEYWORD_ONLY
        if keyword and parameter.default is None and any(key in SHARED[g] for g in groups):
            continue
        if keyword and not any(word.startswith("*") for word in words):
            words.append("*")
        default = parameter.default
        default = default.value if isinstance(default, enum.Enum) else default
        if parameter.kind == parameter.VAR_POSITIONAL:
            words.append(f"*{key}")
        else:
            words.append(key if default is parameter.empty else f"{key}={default!r}")
    words += [f"**{group}" for group in groups]
    # Lines break between arguments only.
    text = ", ".join(word.replace(" ", "\0") for word in words).replace("'", '"')
    lines = textwrap.fill(f"fn.{name}({text})", 96, subsequent_indent="    ")
    return lines.replace("\0", " ")


def per_sample(name: str) -> list[str]:
    def takes_both(annotation: str) -> bool:
        return "Edge" in annotation and bool(re.search(r"\b(float|int)\b", annotation))

    return [key for key, each in parameters(name).items() if takes_both(str(each.annotation))]


def description(name: str) -> str:
    """The docstring, with links to pages, and with no formula taken for emphasis."""
    text = inspect.getdoc(OPS[name]) or sys.exit(f"fn.{name} has no docstring")
    text = re.sub(r"docs/([\w-]+\.md)", r"[\1](../\1)", text)
    return re.sub(r"^([-+*]) ", r"\\\1 ", text, flags=re.M)


def entry(name: str) -> str:
    lists = {
        "Per-sample": per_sample(name),
        "Hints": [hint for hint in hints(name) if hint != "device"],
        "Also named": [each for each in OPS if each != name and first_name(each) == name],
    }
    notes = [f"{title}: `{'`, `'.join(keys)}`." for title, keys in lists.items() if keys]
    parts = [f"## {name}", f"```text\n{signature(name)}\n```", description(name)]
    return "\n\n".join(filter(None, [*parts, textwrap.fill(" ".join(notes), 100)]))


def pages() -> dict[str, str]:
    """The text of each page, by its path in docs/."""
    grouped = {t: [n for n in names if first_name(n) == n] for t, names in families().items()}
    texts, index = {}, ["| Family | Ops |", "|---|---|"]
    for title, names in grouped.items():
        path = f"reference/{file_name(title)}.md"
        index.append(f"| [{title}]({path}) | {', '.join(map(link, names))} |")
        texts[path] = "\n\n".join([f"# {title}", PAGE_START, *map(entry, names)]) + "\n"
    return texts | {"reference.md": INTRODUCTION.format(index="\n".join(index))}


if __name__ == "__main__":
    (DOCS / "reference").mkdir(exist_ok=True)
    for path, text in pages().items():
        (DOCS / path).write_text(text)
