"""external_source(num_workers=), and DataFrames as sources."""

import os
import random
import signal
import time
from itertools import islice

import numpy as np
import pytest
from support import assert_same, outputs, picture, pipeline
from support.recipes import python, record

from rocal import DataError, GraphError, RocalError, fn


class Dataset:
    def __init__(self, make, count=12):
        self.make, self.count = make, count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return self.make(index)


def served(dataset, workers=2, reader=None, **options):
    return pipeline(
        lambda: fn.external_source(samples=dataset, num_workers=workers, **reader or {}), **options
    )


def children():
    with open(f"/proc/self/task/{os.getpid()}/children") as file:
        return set(file.read().split())


def test_workers_give_what_this_process_would_in_order(backend):
    def make(index):
        time.sleep(0.01 * (index % 3 == 0))
        return picture(200, 150 + index, index), index, f"text {index}", np.ones((index, 4))

    shuffle = {"random_shuffle": True}
    expected = record(served(Dataset(make), 0, shuffle, **backend))
    assert record(served(Dataset(make), 3, shuffle, **backend)) == expected


def test_the_samples_are_made_in_other_processes_which_close_ends():
    before = children()
    [processes] = outputs(served(Dataset(lambda index: os.getpid())))
    assert len(set(map(int, processes))) <= 2
    assert os.getpid() not in processes
    assert children() <= before


def drawing(index):
    import torch

    return random.random(), np.random.rand(), torch.rand(()).item()


def test_draws_follow_the_seed_and_not_the_workers():
    pytest.importorskip("torch")
    pipe = served(Dataset(drawing), 1)
    first, second = record(pipe), record(pipe)
    assert [batch[3:] for batch in first] != [batch[3:] for batch in second]
    assert record(served(Dataset(drawing), 3)) == first != record(served(Dataset(drawing), seed=2))
    assert len(set(np.ravel(outputs(served(Dataset(drawing)))))) == 36
    list(islice(stopped := served(Dataset(drawing)), 1))
    (resumed := served(Dataset(drawing))).load_state_dict(stopped.state_dict())
    assert record(resumed) == first[1:]


def test_workers_see_the_data_set_as_it_is_in_each_epoch():
    pipe = served(dataset := Dataset(lambda index: 1, 3))
    assert next(iter(pipe))[0].numpy().tolist() == [1] * 3
    dataset.make, dataset.count = lambda index: 2, 4
    assert next(iter(pipe))[0].numpy().tolist() == [2] * 4


def failing(index):
    return 1 // (index - 9)


def test_an_exception_is_a_bad_sample_with_its_cause():
    with pytest.raises(DataError, match=r"external_source.*sample 9") as raised:
        list(served(Dataset(failing)))
    assert isinstance(raised.value.__cause__, ZeroDivisionError)
    assert "in failing" in raised.value.__cause__.__notes__[0]
    pipe = served(Dataset(failing), on_error="skip")
    assert sum(batch.valid.sum() for batch in pipe) == 11
    assert [each.index for each in pipe.skipped] == [9]


def test_a_worker_that_dies_is_reported_and_blames_no_sample():
    def make(index):
        return os.kill(os.getpid(), signal.SIGKILL) if index == 10 else index

    pipe = served(Dataset(make), on_error="skip")
    with pytest.raises(RocalError, match=r"external_source.*ended while it made sample 10"):
        list(pipe)
    assert not pipe.skipped


def test_a_worker_that_hangs_times_out():
    before = children()
    pipe = served(Dataset(lambda index: time.sleep(60 * (index == 10)) or 0), read_timeout=0.5)
    with pytest.raises(RocalError, match="sample 10"):
        list(pipe)
    pipe.close()
    assert children() <= before


def test_a_script_needs_no_main_guard():
    code = """
        from rocal import fn
        from support import pipeline
        print("started")
        class Squares:
            __len__, __getitem__ = lambda self: 4, lambda self, index: index**2
        for batch in pipeline(lambda: fn.external_source(samples=Squares(), num_workers=2)):
            print(batch[0].numpy().tolist())
    """
    assert python(code).splitlines() == ["started", "[0, 1, 4, 9]"]


def test_an_iterable_takes_no_workers():
    with pytest.raises(GraphError, match="num_workers"):
        served(iter(range(5))).build()


@pytest.mark.parametrize("workers", [0, 2])
def test_a_data_frame_is_read_by_rows_whatever_its_index(workers):
    columns = {"id": ["007", "8", "9"], "label": [3, 4, 5], "weight": [0.5, 1, 2]}
    frame = pytest.importorskip("pandas").DataFrame(columns, index=[9, 0, 4])
    [batch] = served(frame, workers)
    assert [str(each) for each in batch["id"]] == columns["id"]
    assert batch["label"].numpy().dtype == np.int64
    assert_same([batch["label"].numpy(), batch["weight"].numpy()], [[3, 4, 5], [0.5, 1, 2]])
