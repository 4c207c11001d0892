"""What the readers of videos and of folders of frames share."""

import numpy as np

from rocal._dtypes import Array
from rocal.graph.node import verifying
from rocal.loaders.sampling.arguments import take_pad_last_batch_repeated


def adjust_sampling(pad_last_batch_repeated: object) -> None:
    """For the declarations of rocAL's sequence readers, whose sampling arguments differ a little.

    They have `num_shards` and no `shard_id`, and then give every process all. And they have another
    name for `pad_last_batch`.
    """
    if "shard_id" not in verifying().sampling:
        verifying().sampling.pop("num_shards", None)
    take_pad_last_batch_repeated(pad_last_batch_repeated)


class ClipNumbering:
    """Numbers the clips of many streams."""

    def __init__(self, counts: Array) -> None:
        self.counts = counts
        self._ends = np.cumsum(counts)

    def __len__(self) -> int:
        return int(self._ends[-1])

    def locate(self, samples: Array | int) -> tuple[Array, Array]:
        """Each sample's stream, and its number within that stream."""
        streams = np.asarray(np.searchsorted(self._ends, samples, "right"))
        return streams, samples - (self._ends[streams] - self.counts[streams])
