"""A new order gets shards, batches and skipping from the steps that follow it."""

import numpy as np
from support import class_folders, outputs, pipeline

from rocal import fn
from rocal.graph.rows import RowIds
from rocal.loaders.sampling import sampler


class Twice:
    """Each sample twice in a row."""

    def __init__(self, samples):
        self.size = 2 * samples

    def rows(self, epoch, shard, places):
        indices, occurrences = np.divmod(shard.start + places, 2)
        return RowIds(indices, occurrences=occurrences)


def test_each_occurrence_has_its_own_draws_and_the_first_keeps_the_usual(tmp_path, monkeypatch):
    root = class_folders(tmp_path, 5)

    def drawn(**sampling):
        def graph():
            files, _ = fn.readers.file(root, **sampling)
            images = fn.random_resized_crop(fn.decoders.image(files), size=8)
            return files.names, fn.random.uniform(), images

        names, numbers, images = outputs(pipeline(graph, 3))
        return [(n, float(x), i.tobytes()) for n, x, i in zip(names, numbers, images, strict=True)]

    once = drawn()
    monkeypatch.setattr(sampler, "InOrder", Twice)
    twice = drawn()
    assert twice[::2] == once
    for first, second in zip(once, twice[1::2], strict=True):
        assert [a == b for a, b in zip(first, second, strict=True)] == [True, False, False]
    assert drawn(shard_id=0, num_shards=2) + drawn(shard_id=1, num_shards=2) == twice


def test_rows_of_other_sources_draw_apart():
    rows = RowIds(np.array([7, 7, 7]), np.array([0, 1, 0]), np.array([0, 0, 1]))
    assert len(set(rows.for_draws())) == 3
    assert rows.select(np.array([0])).for_draws().tolist() == [7]
