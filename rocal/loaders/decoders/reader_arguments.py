"""rocAL's decoders are told again what their reader was told. These check that the two agree."""

import os
from collections.abc import Mapping

from rocal.errors import ArgumentError
from rocal.graph.actions import Dataset, Pick
from rocal.graph.node import Edge
from rocal.graph.walk import ancestry
from rocal.loaders.formats.edges import Path, path_argument
from rocal.runtime.watch import reading, watched

_IMAGE_KEY = "image/encoded"


def agree_on_annotations(files: Edge, annotations_file: Path) -> None:
    given = path_argument("annotations_file", annotations_file)
    readers = (node for node in ancestry(files.node) if isinstance(node.action, Dataset))
    for reader in readers:
        own = path_argument("annotations_file", reader.arguments.get("annotations_file", ""))
        if given and own and given != own and _real_path(given) != _real_path(own):
            raise ArgumentError(f"annotations_file is {given}, but {reader} reads {own}")


def agree_on_feature(files: Edge, key_map: Mapping[str, str] | None) -> None:
    if not isinstance(key_map, Mapping) or not isinstance(files.node.action, Pick):
        return
    own = files.node.arguments.get("key")
    if own and key_map.get(_IMAGE_KEY, own) != own:
        raise ArgumentError(
            f"user_feature_key_map says that the images are {key_map[_IMAGE_KEY]!r}, but "
            f"{files.node} reads {own!r}. Give the decoder the reader's map, or none"
        )


@watched
def _real_path(path: str) -> str:
    with reading(path):
        return os.path.realpath(path)
