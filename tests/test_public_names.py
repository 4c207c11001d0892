"""No public name is dropped or leaks unnoticed. Run this file as a script to renew their list."""

import importlib
import inspect
import re
import textwrap
from pathlib import Path

import pytest

LIST = Path(__file__).parent / "fixtures/public-names.txt"
# Each with the package that it needs. docs/batches.md has the same list.
MODULES = {
    **dict.fromkeys(["", "errors", "limits", "pipeline", "samplers", "tensor", "types"], "numpy"),
    **dict.fromkeys(["fn", "fn.decoders", "fn.random", "fn.readers"], "numpy"),
    **dict.fromkeys(["decoders", "noise", "random", "readers", "reductions"], "numpy"),
    "plugin.generic": "numpy",
    "plugin.huggingface": "transformers",
    "plugin.jax": "jax",
    "plugin.pytorch": "torch",
    "plugin.ray": "ray",
    "plugin.tf": "tensorflow",
}
# Users get objects of these, though their names and homes are internal.
RETURNED = {
    "compat.pipeline": ["TimingInfo"],
    "compat.tensor": ["PaddedTensor", "TensorList"],
    "core.pipeline": ["Skipped"],
    "loaders.formats.class_ids": ["ClassEdge"],
    "loaders.formats.coco.reader": ["CocoEdge", "DetectionEdge"],
    "loaders.formats.detection.voc": ["VocEdge"],
    "loaders.formats.edges": ["ReaderEdge", "SequenceEdge"],
    "loaders.formats.records.fields": ["Records"],
    "loaders.formats.records.json_fields": ["JsonEdge"],
    "loaders.formats.records.webdataset": ["ImagesEdge"],
    "loaders.formats.table.reader": ["TableRows"],
    "loaders.decoders.video.edges": ["VideoEdge"],
    "loaders.formats.video.readers": ["ClipsEdge"],
}
PLACES = MODULES | {f"{home}:{name}": "numpy" for home in RETURNED for name in RETURNED[home]}


def members(cls):
    """Methods, fields and attributes, but for those that come from outside rocal."""
    names = set()
    for base in cls.__mro__:
        if base.__module__.startswith("rocal."):
            assigned = re.findall(r"^ *(self\..*?) = ", inspect.getsource(base), re.M)
            names.update(re.findall(r"self\.(\w+)(?![\w.\[])", " ".join(assigned)))
            names.update(vars(base), inspect.get_annotations(base))
    return sorted(name for name in names if not name.startswith("_"))


def found_in(place):
    """The public names of a module and of each of its classes, or of one class, by their owner."""
    home, _, name = f"rocal.{place}".removesuffix(".").partition(":")
    module = importlib.import_module(home)
    if name:
        return {name: members(getattr(module, name))}
    names = getattr(module, "__all__", [name for name in dir(module) if not name.startswith("_")])
    found = {home: sorted(names)}
    for name in names:
        value = getattr(module, name)
        if not inspect.isclass(value) or not members(value):
            continue
        if place or value.__module__.removeprefix("rocal.") not in MODULES:  # Once is enough.
            found[f"{home}.{name}"] = members(value)
    return found


def listed():
    entries = re.findall(r"^(\S+):(.*(?:\n .*)*)", LIST.read_text(), re.M)
    return {owner: names.split() for owner, names in entries}


@pytest.mark.parametrize("place", PLACES)
def test_public_names_are_those_listed(place):
    pytest.importorskip(PLACES[place])
    expected = listed()
    for owner, names in found_in(place).items():
        assert names == expected.get(owner), f"{owner}: if meant, run `python {__file__}`"


if __name__ == "__main__":
    with LIST.open("w") as file:
        for place in PLACES:
            for owner, names in found_in(place).items():
                line = " ".join([f"{owner}:", *names])
                print(textwrap.fill(line, 100, subsequent_indent="    "), file=file)
