"""rocAL's scripts repeat a reader's arguments to its decoder. This checks that the two agree."""

import os
from collections.abc import Mapping

from rocal.errors import ArgumentError
from rocal.graph.arguments import edge_of
from rocal.graph.node import Edge
from rocal.graph.walk import ancestry, table_of, tables_in
from rocal.loaders.stores.registry import Path, path_argument
from rocal.loaders.stores.urls import shown
from rocal.runtime.reading import reading
from rocal.runtime.watch import watched

_IMAGE_KEY = "image/encoded"


def agree_with_reader(
    files: Edge,
    *,
    file_root: Path = "",
    path: Path = "",
    annotations_file: Path = "",
    file_list_path: Path = "",
    index_path: Path = "",
    user_feature_key_map: Mapping[str, str] | None = None,
) -> None:
    """Raises ArgumentError if one of these was given to the decoder, and the reader has another.

    `index_path` is accepted and ignored, because the readers ignore it too.
    """
    root = table_of(edge_of("encoded files", files)).root
    for name, value in {"file_root": file_root, "path": path}.items():
        if _differ(folder := shown(path_argument(name, value, urls=True)), root):
            raise ArgumentError(f"{name} is {folder}, but the reader's files are in {root}")

    given = path_argument("annotations_file", annotations_file)
    for reader in tables_in(ancestry(files.node)):
        own = path_argument("annotations_file", reader.arguments.get("annotations_file", ""))
        if _differ(given, own):
            raise ArgumentError(f"annotations_file is {given}, but {reader} reads {own}")
        listed = shown(path_argument("file_list_path", file_list_path, urls=True))
        own = shown(path_argument("file_list", reader.arguments.get("file_list", ""), urls=True))
        if listed and (not own or _differ(listed, own)):
            raise ArgumentError(f"file_list_path is {listed}. Give {reader} the same as file_list")

    key, key_map = files.node.arguments.get("key"), user_feature_key_map
    if key and isinstance(key_map, Mapping) and key_map.get(_IMAGE_KEY, key) != key:
        raise ArgumentError(
            f"user_feature_key_map says that the images are {key_map[_IMAGE_KEY]!r}, but "
            f"{files.node} reads {key!r}. Give the decoder the reader's map, or none"
        )


def _differ(one: str, other: str) -> bool:
    """Whether both are given, and are not the same place."""
    return bool(one and other) and one != other and _real_path(one) != _real_path(other)


@watched
def _real_path(path: str) -> str:
    with reading(path):
        return os.path.realpath(path)
