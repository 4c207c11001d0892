"""What the readers of videos and of folders of frames share."""

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import flag
from rocal.graph.node import verifying


def adjust_sampling(pad_last_batch_repeated: object) -> None:
    """For the declarations of rocAL's sequence readers, whose sampling arguments differ a little.

    They have `num_shards` and no `shard_id`, and then give every process all. And they have another
    name for `pad_last_batch`.
    """
    sampling = verifying().sampling
    if "shard_id" not in sampling:
        sampling.pop("num_shards", None)
    if pad_last_batch_repeated is not None:
        repeated = flag("pad_last_batch_repeated", pad_last_batch_repeated)
        if sampling.setdefault("pad_last_batch", repeated) != repeated:
            raise ArgumentError(
                "pad_last_batch and pad_last_batch_repeated differ: give one of them"
            )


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
