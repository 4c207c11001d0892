"""What several names start with. Python 3.15 deprecates its own function for this."""

from collections.abc import Collection


def common_prefix(texts: Collection[str]) -> str:
    """Letter by letter: for "a/train" and "a/test" it is "a/t"."""
    first, last = min(texts, default=""), max(texts, default="")
    differences = (at for at, letter in enumerate(first) if letter != last[at])
    return first[: next(differences, len(first))]
