"""What the readers of videos and of folders of frames share."""

import numpy as np

from rocal._dtypes import Array
from rocal.graph.node import verifying
from rocal.loaders.sampling.arguments import take_pad_last_batch_repeated


def adjust_sampling(pad_last_batch_repeated: object) -> None:
    """Translates the sampling arguments of rocAL's sequence readers into the usual ones.

    rocAL's scripts give these readers `num_shards` without `shard_id`, and every process then reads
    all the samples. They also call `pad_last_batch` by another name.
    """
    if "shard_id" not in verifying().sampling:
        verifying().sampling.pop("num_shards", None)
    take_pad_last_batch_repeated(pad_last_batch_repeated)


class ClipNumbering:
    """Numbers the clips of several streams one after another.

    A stream is a video, or a folder of frames.

    With counts of 2 and 3, samples 0 and 1 are in the first stream, and samples 2 to 4 in the
    second.
    """

    def __init__(self, counts: Array) -> None:
        self.counts = counts
        self._ends = np.cumsum(counts)

    def __len__(self) -> int:
        return int(self._ends[-1])

    def locate(self, samples: Array | int) -> tuple[Array, Array]:
        """Each sample's stream, and its number within that stream."""
        streams = np.asarray(np.searchsorted(self._ends, samples, "right"))
        return streams, samples - (self._ends[streams] - self.counts[streams])
