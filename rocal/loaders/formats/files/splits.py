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


def splits_in(name: str) -> frozenset[str]:
    """Which of "train", "val" and "test" a name has a word for, as "seg_train" or "val2017" do."""
    words = map(str.lower, _WORDS.findall(name))
    return frozenset(_SPLITS[word] for word in words if word in _SPLITS)


def split_of(name: str) -> str | None:
    splits = splits_in(name)
    return next((split for split in ("test", "val", "train") if split in splits), None)


def without_split(name: str) -> str:
    """What "train_images" and "val_images" have in common."""
    return _WORDS.sub(lambda word: "*" if word[0].lower() in _SPLITS else word[0], name)
