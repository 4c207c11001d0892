"""Takes a map-style data set's samples in worker processes."""

import contextlib
from functools import partial
from typing import Any

from rocal.backends.base import Backend
from rocal.backends.waiting import Work
from rocal.errors import RocalError
from rocal.graph.node import Node
from rocal.graph.rows import Rows, random_key
from rocal.loaders.formats.external.feed import Feed
from rocal.loaders.formats.external.samples import BadValue, Sample
from rocal.runtime.fork_messages import Item, portable
from rocal.runtime.forks import Forks
from rocal.runtime.scheduler import run_for
from rocal.runtime.seeding import seed_all
from rocal.runtime.workers import Workers


def take_in_workers(
    backend: Backend, feed: Feed, count: int, node: Node, rows: Rows, wanted: dict[int, int]
) -> Work[list[Sample | BadValue]]:
    """Has the workers take some samples. `wanted` maps each sample's id to its index.

    The global random generators are seeded for each sample from the seed, the epoch and its id.
    """
    workers = backend.service(feed, lambda: Workers(count, partial(_sample, feed), node))
    key = random_key(rows.seed, node.name, rows.epoch)
    items = [(index, key, id) for id, index in wanted.items()]
    return list(map(_received, (yield from workers.results(rows.epoch, items))))


def examples_from_worker(feed: Feed, node: Node) -> list[Sample]:
    """Takes the first samples in a process of their own.

    A data set may open its files when it is first asked for a sample. If that happened here, all
    the workers would inherit and share those files.
    """

    def examples(item: Item) -> Any:
        seed_all(0)
        try:
            return list(map(_sendable, feed.examples())), feed.outline
        except RocalError as error:
            return _Raised(error)

    def work() -> Work[Any]:
        yield (replies := forks.submit([(0,)]))
        return replies.results()[0]

    with contextlib.closing(forks := Forks(1, examples, str(node))):
        result = run_for(node, work())
    if isinstance(result, _Raised):
        raise result.received()
    samples, feed.outline = result
    return list(map(_received, samples))


class _Raised:
    """An error and its cause, which pickling would drop."""

    def __init__(self, error: BaseException) -> None:
        self._error, self._cause = error, error.__cause__ and portable(error.__cause__)

    def received(self) -> BaseException:
        self._error.__cause__ = self._cause
        return self._error


def _sample(feed: Feed, item: Item) -> Any:
    index, key, id = item
    seed_all(random_key.__wrapped__(key, id))
    return _sendable(feed.items([index])[0])


def _sendable(sample: Sample | BadValue) -> Any:
    if isinstance(sample, BadValue):
        return _Raised(sample)
    return [_Raised(value) if isinstance(value, BadValue) else value for value in sample]


def _received(sent: Any) -> Any:
    if isinstance(sent, _Raised):
        return sent.received()
    return Sample(value.received() if isinstance(value, _Raised) else value for value in sent)
