"""Takes a map-style data set's samples in worker processes."""

import contextlib
from functools import partial
from typing import Any

from rocal.backends.base import Backend
from rocal.backends.waiting import Work
from rocal.errors import RocalError
from rocal.graph.node import Node
from rocal.graph.rows import random_key
from rocal.loaders.formats.external.feed import Feed
from rocal.loaders.formats.external.samples import Flaw, Sample
from rocal.runtime.forks import Forks, Item, portable
from rocal.runtime.scheduler import Stalled, run_for
from rocal.runtime.seeding import seed_all


class SampleWorkers:
    """One back end's workers. They are forked anew for each epoch, so that they have the data set
    as it then is."""

    def __init__(self, feed: Feed, count: int, node: Node) -> None:
        self._feed, self._count, self._node = feed, count, node
        self._forks: Forks | None = None
        self._epoch = -1

    def take(
        self, seed: int, epoch: int, indices: list[int], ids: list[int]
    ) -> Work[list[Sample | Flaw]]:
        """Each sample's own draws follow from the seed, the epoch and its id, as a node's do."""
        if not (self._forks and self._forks.usable and epoch == self._epoch):
            self.close()
            self._forks, self._epoch = (
                Forks(self._count, partial(_sample, self._feed), str(self._node)),
                epoch,
            )
        key = random_key(seed, self._node.name, epoch)
        replies = self._forks.submit(
            [(index, key, id) for index, id in zip(indices, ids, strict=True)]
        )
        try:
            yield replies
        except Stalled:
            self.close()
            raise
        finally:
            replies.cancel()
        return [_received(each) for each in replies.results()]

    def close(self) -> None:
        if self._forks:
            self._forks.close()


def workers_for(backend: Backend, feed: Feed, count: int, node: Node) -> SampleWorkers:
    return backend.service(feed, lambda: SampleWorkers(feed, count, node))


def examples_from_worker(feed: Feed, node: Node) -> list[Sample]:
    """A data set may open its files when it is first asked, and workers must not share those."""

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


def _sendable(sample: Sample | Flaw) -> Any:
    if isinstance(sample, Flaw):
        return _Raised(sample)
    return [_Raised(value) if isinstance(value, Flaw) else value for value in sample]


def _received(sent: Any) -> Any:
    if isinstance(sent, _Raised):
        return sent.received()
    return Sample(value.received() if isinstance(value, _Raised) else value for value in sent)
