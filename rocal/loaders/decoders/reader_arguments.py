"""rocAL's decoders are told again what their reader was told. These check that the two agree."""

import os
from collections.abc import Mapping

from rocal.errors import ArgumentError
from rocal.graph.node import Edge
from rocal.graph.walk import ancestry, table_of, tables_in
from rocal.loaders.stores.registry import Path, path_argument
from rocal.loaders.stores.urls import shown
from rocal.runtime.reading import reading
from rocal.runtime.watch import watched

_IMAGE_KEY = "image/encoded"


def agree_on_root(files: Edge, **given: Path) -> None:
    root = table_of(files).root
    for name, value in given.items():
        if _differ(folder := shown(path_argument(name, value, urls=True)), root):
            raise ArgumentError(f"{name} is {folder}, but the reader's files are in {root}")


def agree_on_annotations(files: Edge, annotations_file: Path) -> None:
    given = path_argument("annotations_file", annotations_file)
    for reader in tables_in(ancestry(files.node)):
        own = path_argument("annotations_file", reader.arguments.get("annotations_file", ""))
        if _differ(given, own):
            raise ArgumentError(f"annotations_file is {given}, but {reader} reads {own}")


def agree_on_feature(files: Edge, key_map: Mapping[str, str] | None) -> None:
    own = files.node.arguments.get("key")
    if own and isinstance(key_map, Mapping) and key_map.get(_IMAGE_KEY, own) != own:
        raise ArgumentError(
            f"user_feature_key_map says that the images are {key_map[_IMAGE_KEY]!r}, but "
            f"{files.node} reads {own!r}. Give the decoder the reader's map, or none"
        )


def _differ(one: str, other: str) -> bool:
    """Whether both are given, and are not the same place."""
    return bool(one and other) and one != other and _real_path(one) != _real_path(other)


@watched
def _real_path(path: str) -> str:
    with reading(path):
        return os.path.realpath(path)
