"""Sources with boxes, for the plugins' tests."""

import numpy as np

from rocal import fn
from support import picture, pipeline

COUNTS = [2, 2, 0, 0, 3]  # In batches of two: alike, empty, and alone.
BOXES = [np.arange(4 * count, dtype=np.float32).reshape(count, 4) + count for count in COUNTS]
WORDS = [[f"word {n}" for n in range(count)] for count in COUNTS]


def detections(outputs=lambda boxes, words, matrix: boxes, device="cpu"):
    samples = [
        (boxes, np.array(words, str), np.full((2, 9), index, np.int16))
        for index, (boxes, words) in enumerate(zip(BOXES, WORDS, strict=True))
    ]
    return pipeline(lambda: outputs(*fn.external_source(samples=samples)), 2, device)


def _numbered():
    for index in range(5):
        yield picture(6, 8, index), index


def stream():
    """Five (image, label) from an iterable without a length."""

    def graph():
        images, labels = fn.external_source(samples=_numbered)
        return fn.resize(images, size=(6, 8)), labels

    return pipeline(graph, 2)
