"""States of version 1 resume with the same batches, once CHANGELOG.md's upgrade step is taken.

The fixture has what release 0907834 saved after one batch of each graph, with no step taken, and a
digest of what it delivered next. It may never change.
"""

import hashlib
import json

import numpy as np
import pytest
from PIL import Image
from support import FIXTURES, coco_files, picture, pipeline, save_images

from rocal import fn

PICTURES = [picture(12, 14, seed) for seed in range(7)]


def decoded(root, pictures=PICTURES, reader=(), **decoder):
    save_images(root / "images", pictures)
    files, _ = fn.readers.file(root / "images", random_shuffle=True, **dict(reader))
    return fn.decoders.image(files, **decoder)


def uneven_shards(root, **step):
    return decoded(root, PICTURES * 2, {"num_shards": 3, **step})


def twelve_bits(root, **step):
    return decoded(root, [each[..., 0].astype(np.uint16) * 16 for each in PICTURES], **step)


def blended_masks(root, **step):
    masks = decoded(root, [each[..., 0] // 60 for each in PICTURES], output_type="RAW")
    return fn.resize(masks, size=(7, 9), **step)


def idle_flip(root, **step):
    return fn.flip(decoded(root), **step)


def palettes(root, **step):
    rows = [(Image.fromarray(each[..., 0]).convert("P"),) for each in PICTURES]
    return fn.external_source(samples=rows, **step)[0]


def unnamed_joints(root, **step):
    rows = [(each, np.float32([3, 4, 2, 9, i, 2])) for i, each in enumerate(PICTURES)]
    images, points = fn.external_source(samples=rows)
    points = fn.as_keypoints(images, points, num_joints=2)
    return fn.follow(fn.flip(images, horizontal=1), points, **step)


def coco(root, **step):
    objects = [{"image_id": i, "category_id": (7, 2, 90)[i % 3]} for i in range(5)]
    return coco_files.write(root, [(8, 9)] * 7, objects).reader(random_shuffle=True, **step)[1:]


STEPS = {
    uneven_shards: {"shard_id": 0, "pad_last_batch": True},
    twelve_bits: {"significant_bits": 16},
    blended_masks: {"interpolation_type": "triangular"},
    idle_flip: {"horizontal": 0},
    palettes: {"kinds": ("mask",)},
    unnamed_joints: {"flip_pairs": []},
    coco: {"skip_empty": True, "class_names": ["person", "vélo", "toothbrush"]},
}


def digest_of_two_epochs(pipe):
    digest = hashlib.sha256()
    for batch in [*pipe, *pipe]:
        digest.update(batch.indices.tobytes())
        for tensor in batch:
            digest.update(b"".join(np.array(sample).tobytes() for sample in tensor))
    return digest.hexdigest()[:16]


@pytest.mark.parametrize("graph", STEPS)
def test_a_state_resumes_after_the_upgrade_step(tmp_path, graph):
    stored = json.loads((FIXTURES / "state-v1-upgrades.json").read_text())
    pipe = pipeline(lambda: graph(tmp_path, **STEPS[graph]), batch_size=2, seed=3)
    pipe.load_state_dict(stored[graph.__name__]["state"])
    assert digest_of_two_epochs(pipe) == stored[graph.__name__]["next"]
