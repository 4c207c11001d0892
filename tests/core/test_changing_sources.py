"""The user's own code may change between epochs, as it may under a DataLoader."""

import pytest
from support import class_folders, pipeline, samples

from rocal import fn


class Phases:
    value, length = 0, 12

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.value


def test_a_changed_data_set_takes_effect_from_the_first_batch(device):
    data = Phases()
    pipe = pipeline(lambda: fn.external_source(samples=data), device=device).build()
    for data.value, data.length in [(1, 12), (2, 12), (3, 21), (4, 5)]:
        assert len(pipe) == -(-data.length // 4)
        assert samples(pipe) == [data.value] * data.length


def test_the_same_through_rocals_calls():
    data = Phases()
    pipe = pipeline(lambda: fn.external_source(samples=data))
    for data.value, data.length in [(1, 8), (2, 16)]:
        assert [int(n) for outputs in iter(pipe.run, None) for n in outputs[0].numpy()] == [
            data.value
        ] * data.length
        pipe.rocal_reset_loaders()


def test_a_changed_python_function_does_too(tmp_path):
    root, phase = class_folders(tmp_path), Phases()
    pipe = pipeline(
        lambda: fn.python_function(fn.readers.file(root)[1], function=lambda label: phase.value)
    )
    for phase.value in range(3):
        assert samples(pipe) == [phase.value] * 10


@pytest.mark.parametrize("epochs", [1, 2])
def test_a_state_between_epochs_goes_with_the_new_length(epochs):
    data = Phases()
    pipe = pipeline(lambda: fn.external_source(samples=data))
    for _ in range(epochs):
        samples(pipe)
    data.length = 7
    resumed = pipeline(lambda: fn.external_source(samples=data))
    resumed.load_state_dict(pipe.state_dict())
    assert [(batch.epoch, len(batch[0])) for batch in resumed] == [(epochs, 4), (epochs, 3)]
