"""Small pipelines for the tests of contracts, and a way to run code in a new interpreter."""

import hashlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

from rocal import fn
from support import pipeline


def training(root, reader=None, size=16, **options):
    """Shuffled and augmented: (float32 NCHW images, labels)."""

    def graph():
        files, labels = fn.readers.file(root, **{"random_shuffle": True, **(reader or {})})
        images = fn.random_resized_crop(fn.decoders.image(files), size=size)
        toss = fn.random.coin_flip()
        images = fn.crop_mirror_normalize(
            images, mirror=toss, mean=128, std=64, output_layout="NCHW"
        )
        return images, labels

    return pipeline(graph, **options)


def decoding(root, ops=lambda images: images, reader=None, **options):
    """In order: (ops(images), labels)."""

    def graph():
        files, labels = fn.readers.file(root, **(reader or {}))
        return ops(fn.decoders.image(files)), labels

    return pipeline(graph, **options)


def record(batches):
    """Everything about each batch, in a form that JSON keeps and `==` compares."""

    def digest(tensor):
        data = b"".join(np.asarray(sample).tobytes() for sample in tensor)
        return hashlib.sha256(data).hexdigest()[:16]

    return [
        [batch.epoch, batch.indices.tolist(), batch.valid.tolist(), *map(digest, batch)]
        for batch in batches
    ]


def python(code, *arguments, **environment):
    """What `code` prints. It must exit cleanly. A variable that is None is unset."""
    path = [str(Path(__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(path)} | environment
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)],
        env={name: str(value) for name, value in variables.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done.stdout.strip()
