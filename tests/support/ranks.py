"""A job's ranks, as pipelines in one process, over samples that are their own numbers."""

import json
from itertools import islice

import numpy as np

from rocal import fn
from support import pipeline


def numbered(labels):
    """A data set of (its own index, label)."""
    return [{"id": index, "label": int(label)} for index, label in enumerate(labels)]


def job(labels, ranks, batch_size, make=dict, seed=1, **reader):
    """A pipeline of (id, label, a draw) for each rank. `make()` gives more of the reader's
    arguments, so that each rank has a sampler of its own, as it would in its own process."""

    def graph(rank):
        shard = {"shard_id": rank, "num_shards": ranks}
        sample = fn.external_source(samples=numbered(labels), **shard, **reader, **make())
        return sample["id"], sample["label"], fn.random.uniform()

    return [
        pipeline(lambda rank=rank: graph(rank), batch_size, num_threads=1, seed=seed)
        for rank in range(ranks)
    ]


def steps(pipes, count=None):
    """For each step, each rank's rows of (id, label, draw), without filler."""
    taken = [
        [
            [row for row, valid in zip(rows_of(batch), batch.valid, strict=True) if valid]
            for batch in islice(pipe, count)
        ]
        for pipe in pipes
    ]
    return list(zip(*taken, strict=True))


def rows_of(batch):
    return zip(*(tensor.numpy().reshape(-1).tolist() for tensor in batch), strict=True)


def rows(steps):
    return [row for step in steps for batch in step for row in batch]


def ids(steps):
    return np.array([row[0] for row in rows(steps)], int)


def resume(pipes, stopped):
    """Every rank loads the state of the stopped job's first, which has been through JSON. A lone
    rank takes the last one's, which shows it that the ranks had one seed."""
    state = json.dumps(stopped[0 if len(pipes) > 1 else -1].state_dict())
    for pipe in pipes:
        pipe.load_state_dict(json.loads(state))
    return pipes
