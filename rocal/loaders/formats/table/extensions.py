"""Finds the files of a pattern such as "train/{id}.*", whose extensions differ from row to row."""

import os
from collections import defaultdict
from functools import cache

import numpy as np

from rocal.errors import ArgumentError
from rocal.loaders.formats.files.listing import is_picture
from rocal.loaders.formats.table.columns import BadRows
from rocal.loaders.formats.table.paths import Paths
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.store import Store, if_allowed

ANY_EXTENSION = ".*"


def with_extensions(paths: Paths, store: Store, root: str, bad_rows: BadRows) -> Paths:
    """Replaces each path's ".*" with the extension of the file that has its name.

    A picture goes before other files, such as its caption. If several files are left, the row is
    bad. If there is none, the path stays as it is, and is missing when its batch is read.
    """
    if paths.is_url.any():
        raise ArgumentError('a URL cannot end in ".*". Give the start of the URL as file_root')

    @cache
    def files_by_stem(folder: str) -> dict[str, list[str]]:
        found = defaultdict(list)
        with if_allowed():
            entered = store.enter_folder(os.path.join(root or ".", folder))
            for name in store.entries(entered, lambda name: True)[1]:
                found[os.path.splitext(name)[0]].append(name)
        return found

    resolved, ambiguous = [], {}
    for row, path in enumerate(paths.names):
        folder, stem = os.path.split(path.removesuffix(ANY_EXTENSION))
        names = files_by_stem(folder).get(stem, [])
        names = list(filter(is_picture, names)) or names
        resolved.append(os.path.join(folder, names[0]) if len(names) == 1 else path)
        if len(names) > 1:
            ambiguous[row] = f"it could be {' or '.join(names)}"
    bad_rows.add(np.array(list(ambiguous), np.int64), ambiguous.__getitem__)
    return paths._replace(names=Names.of(resolved))
