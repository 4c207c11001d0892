"""Which folder of the native code may include which."""

import re
from pathlib import Path

SOURCES = Path(__file__).parents[1] / "csrc"
# Lowest first. A file may include those of its own folder, and those of any lower layer.
LAYERS = [
    "ops",
    "hip cpu/runtime cpu/stage",
    "cpu/codecs cpu/boxes cpu/arrays",
    "cpu/io cpu/gpu",
    "cpu/formats cpu/video",
    "cpu/bindings",
]
HEIGHTS = {folder: height for height, layer in enumerate(LAYERS) for folder in layer.split()}


def folder_of(path):
    return "/".join(path.parts[: 2 if path.parts[0] == "cpu" else 1])


def includes():
    """Each file of the native code, with each file that it includes."""
    for path in SOURCES.rglob("*.*"):
        for name in re.findall(r'^#include ["<](.+)[">]', path.read_text(), re.MULTILINE):
            yield path.relative_to(SOURCES), Path(name)


def test_includes_point_one_way():
    pairs = [(user, used) for user, used in includes() if (SOURCES / used).exists()]
    upwards = [
        f"{user} includes {used}"
        for user, used in pairs
        if folder_of(used) != folder_of(user)
        and HEIGHTS[folder_of(used)] >= HEIGHTS[folder_of(user)]
    ]
    assert pairs
    assert not upwards


def test_only_the_bindings_know_python():
    users = {folder_of(user) for user, used in includes() if used.parts[0] == "pybind11"}
    assert users == {"cpu/bindings"}
