"""Cuts an epoch's order into a shard for each rank."""

from typing import NamedTuple

from rocal.errors import GraphError
from rocal.loaders.sampling.arguments import Sampling
from rocal.types import LastBatch


class Shard(NamedTuple):
    """One rank's stretch of an epoch's order."""

    number: int
    start: int
    size: int
    used: int  # Fewer than `size` if `shard_size` or dropping the last batch cuts it short.


class Sharding:
    """Cuts an order into a stretch for each rank. Ten rows on three shards split 3, 3 and 4."""

    def __init__(self, size: int, sampling: Sampling, batch_size: int) -> None:
        self._size, self._sampling = size, sampling
        self.shortest, self.longest = size // sampling.num_shards, -(-size // sampling.num_shards)
        # Every shard counts as this long, so that all ranks take the same steps.
        self.length = sampling.shard_size if sampling.shard_size > 0 else self.longest
        if sampling.last_batch_policy == LastBatch.DROP:
            if self.length < batch_size:
                raise GraphError(
                    f'last_batch_policy="drop" leaves no batch: a shard has {self.length} samples '
                    f"and batch_size is {batch_size}"
                )
            self.length -= self.length % batch_size

    def shard(self, epoch: int) -> Shard:
        """The shard that this rank reads in an epoch."""
        return self.numbered(self._sampling.shard_number(epoch))

    def numbered(self, number: int) -> Shard:
        shards = self._sampling.num_shards
        start = number * self._size // shards
        size = (number + 1) * self._size // shards - start
        return Shard(number, start, size, min(size, self.length))
