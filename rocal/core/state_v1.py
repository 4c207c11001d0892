"""Reads version 1 of the state, which has one hash of all the arguments that the user wrote.

A program may since have spelled out a default, or taken an upgrade step that adds an argument. So
the hash is sought among the ways in which the same graph could have been written then.
"""

import hashlib
import itertools
import json
from collections.abc import Iterator, Sequence
from typing import Any

from rocal.graph.description import defaults_of, describe, plain_value
from rocal.graph.node import Edge, Node

# Upgrade steps add these, or they were left out of the hash.
_NOT_YET_WRITTEN = {"flip_pairs", "independent_clips", "seed", "window_size"}
_MAX_TRIES = 20_000

_Change = tuple[str, str, Any]  # A node's name, an argument, and its value or None to leave it out.


def difference(saved_hash: object, nodes: Sequence[Node], outputs: Sequence[Node]) -> str | None:
    """In words: how the graph differs from the one that was saved, as far as a hash can show."""

    def matches(changes: Sequence[_Change]) -> bool:
        return _hash(nodes, outputs, changes) == saved_hash

    if any(map(matches, itertools.islice(_other_spellings(nodes), _MAX_TRIES))):
        return None
    for node in nodes:
        for key in node.arguments:
            if matches([(node.name, key, None)]):
                return f"{node} was not given {key}"
    return "its ops or arguments differ, and a state of version 1 does not record which"


def _other_spellings(nodes: Sequence[Node]) -> Iterator[Sequence[_Change]]:
    """The likeliest first."""
    meant = describe(nodes)
    removals: list[_Change] = []
    additions: list[_Change] = []
    for node in nodes:
        for key, default in defaults_of(node).items():
            if key not in node.arguments:
                if default is not None and key not in meant[node.name]:
                    additions.append((node.name, key, default))
            elif key not in meant[node.name] or _is_upgrade(node, key):
                removals.append((node.name, key, None))
    for count in range(len(removals) // 2 + 1):
        for some in itertools.combinations(removals, count):
            yield some
            yield [each for each in removals if each not in some]
        if not count:
            yield from ([each] for each in additions)
            yield additions


def _is_upgrade(node: Node, key: str) -> bool:
    if key == "interpolation_type" and key in node.settled:  # RAW images were blended by default.
        blended = node.settled[key][0] in ("triangular", "linear")
        return blended and Edge(node.inputs[0]).info.raw
    if key in ("adjust_orientation", "skip_empty"):
        return bool(node.arguments[key])
    if key == "kinds":  # Palette pictures gave their indices by default.
        return "'mask'" in str(node.arguments[key])
    if key == "significant_bits":
        return bool(node.arguments[key] == 16)
    return key in _NOT_YET_WRITTEN or (node.op.op_name, key) == ("blur", "sigma")


def _hash(nodes: Sequence[Node], outputs: Sequence[Node], changes: Sequence[_Change]) -> str:
    written = {
        node.name: {k: v for k, v in node.arguments.items() if k not in node.op.hints}
        for node in nodes
    }
    for name, key, value in changes:
        written[name].pop(key, None)
        written[name] |= {} if value is None else {key: value}
    described = {
        node.name: [node.op.op_name, {k: plain_value(v) for k, v in written[node.name].items()}]
        for node in nodes
    }
    text = json.dumps([described, [node.name for node in outputs]], sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()
