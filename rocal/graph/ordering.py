"""Visits things that depend on each other without recursion, so a chain may have any length."""

from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)
V = TypeVar("V")


def inputs_first(last: T, inputs_of: Callable[[T], Iterable[T]]) -> list[T]:
    """`last` and all that it depends on, once each, and each after its inputs."""
    ordered, seen = [], {last}
    path = [(last, iter(inputs_of(last)))]
    while path:
        item, inputs = path[-1]
        if (following := next((each for each in inputs if each not in seen), None)) is None:
            ordered.append(item)
            path.pop()
        else:
            seen.add(following)
            path.append((following, iter(inputs_of(following))))
    return ordered


class Deferred(Generic[V]):
    """A function whose result is made from the results of others, such as a bound on sizes.

    Calling it calls each of `sources` with the same arguments, and gives their results to
    `combine`. It remembers what it returns.
    """

    def __init__(self, combine: Callable[..., V], *sources: Callable[..., V]) -> None:
        self._combine, self._sources = combine, sources
        self._results: dict[tuple[Hashable, ...], V] = {}

    def __call__(self, *arguments: Hashable) -> V:
        def unknown(deferred: Deferred[V]) -> list[Deferred[V]]:
            sources = (each for each in deferred._sources if isinstance(each, Deferred))
            return [each for each in sources if arguments not in each._results]

        if arguments not in self._results:
            for each in inputs_first(self, unknown):
                results = (source(*arguments) for source in each._sources)
                each._results[arguments] = each._combine(*results)
        return self._results[arguments]
