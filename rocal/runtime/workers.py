"""The worker processes behind an op's `num_workers`."""

from collections.abc import Callable, Sequence
from typing import Any

from rocal.backends.waiting import Work
from rocal.graph.node import Node
from rocal.runtime.fork_messages import Item
from rocal.runtime.forks import Forks
from rocal.runtime.scheduler import Stalled

MAX_WORKERS = 1024


class Workers:
    """One node's workers on one back end. They are forked again for each epoch, so that they see
    any change to the user's objects."""

    def __init__(self, count: int, make: Callable[[Item], Any], node: Node) -> None:
        self._count, self._make, self._node = count, make, str(node)
        self._forks: Forks | None = None
        self._epoch = -1

    def results(self, epoch: int, items: Sequence[Item]) -> Work[list[Any]]:
        """What `make` gives for each item, in order."""
        if not (self._forks and self._forks.usable and epoch == self._epoch):
            self.close()
            self._forks, self._epoch = Forks(self._count, self._make, self._node), epoch
        replies = self._forks.submit(items)
        try:
            yield replies
        except Stalled:
            self.close()
            raise
        finally:
            replies.cancel()
        return replies.results()

    def close(self) -> None:
        if self._forks:
            self._forks.close()
