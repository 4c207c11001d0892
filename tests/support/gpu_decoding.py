"""Compares the GPU's image decoders with the host's."""

import os

import numpy as np
import pytest

from rocal import fn
from support import pipeline

DECODERS = pytest.mark.parametrize(
    "decoder", [fn.decoders.image, fn.decoders.image_random_crop], ids=["whole", "cropped"]
)
FUZZ_FILES = int(os.environ.get("ROCAL_FUZZ_FILES", 400))
FUZZ_SEED = int(os.environ.get("ROCAL_FUZZ_SEED", 0))


def compare(folder, decoder=fn.decoders.image, on_error="raise", **arguments):
    """Runs one epoch on each device. Returns the GPU's pipeline."""

    def graph():
        return decoder(fn.readers.file(folder)[0], **arguments)

    cpu, gpu = (pipeline(graph, 32, device, on_error=on_error) for device in ("cpu", "gpu"))
    for expected, actual in zip(cpu, gpu, strict=True):
        for index, a, e in zip(actual.indices, actual[0], expected[0], strict=True):
            assert np.array_equal(a, e), f"sample {index}"
        assert actual.valid.tolist() == expected.valid.tolist()
    assert sorted(gpu.skipped) == sorted(cpu.skipped)
    return gpu


def all_on_gpu(pipe):
    return pipe.stats()["decoded_on_gpu"] > 0 and not pipe.stats()["decoded_on_host"]


def all_on_host(pipe):
    stats = pipe.stats()
    return stats["decoded_on_gpu"] == stats["handed_back_by_gpu"] == 0 < stats["decoded_on_host"]
