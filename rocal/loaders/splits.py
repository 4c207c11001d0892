"""Tells the parts of a data set, such as train and val, by their names."""

import re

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


def split_of(name: str) -> str | None:
    """Gives "train" for "seg_train" or "train2017", and likewise "val" and "test". Else None."""
    splits = {_SPLITS.get(word.lower()) for word in _WORDS.findall(name)}
    return next((split for split in ("test", "val", "train") if split in splits), None)


def without_split(name: str) -> str:
    """What "train_images" and "val_images" have in common."""
    return _WORDS.sub(lambda word: "*" if word[0].lower() in _SPLITS else word[0], name)
