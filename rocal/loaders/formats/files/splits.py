"""Tells the parts of a data set, such as train and val, by their names."""

import os
import re
from contextlib import suppress

from rocal.errors import DataError
from rocal.loaders.stores.disk import DISK

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SPLITS = {
    word + ending: split
    for split, words in {
        "train": ("train", "training", "trainval"),
        "val": ("val", "valid", "validation", "dev", "eval"),
        "test": ("test", "testing"),
    }.items()
    for word in words
    for ending in ("", "set", "data")
}


def splits_in(name: str) -> frozenset[str]:
    """Which of "train", "val" and "test" a name has a word for, as "seg_train" or "val2017" do."""
    words = map(str.lower, _WORDS.findall(name))
    return frozenset(_SPLITS[word] for word in words if word in _SPLITS)


def split_of(name: str) -> str | None:
    """The one split that a name stands for, if any. A name such as "train_val" counts as "val"."""
    splits = splits_in(name)
    return next((split for split in ("test", "val", "train") if split in splits), None)


def without_split(name: str) -> str:
    """Puts "*" for the split in a name, so "train_images" and "val_images" both give "*_images"."""
    return _WORDS.sub(lambda word: "*" if word[0].lower() in _SPLITS else word[0], name)


def training_file(path: str) -> str | None:
    """For val.json, the train.json beside it. For valid/labels.csv, train/labels.csv."""
    place, inner = os.path.abspath(path), ""
    with suppress(DataError):  # One may be allowed to read this file, and not list its folder.
        for _ in range(3):
            above, name = os.path.split(place)
            if split_of(name) in ("val", "test"):
                folders, files = DISK.entries(above, lambda each: split_of(each) == "train")
                for each in (*files, *folders):
                    alike = split_of(each) == "train" and without_split(each) == without_split(name)
                    if alike and DISK.is_file(train := os.path.join(above, each) + inner):
                        return train
            place, inner = above, f"/{name}{inner}"
    return None
