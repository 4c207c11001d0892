"""fn.readers.paired. Each file holds its own path, which shows what was paired with what."""

import shutil

import numpy as np
import pytest
from support import outputs, pipeline

from rocal import DataError, GraphError, fn
from rocal.loaders.formats.files.partners import find_partners


def write(root, paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(path)
    return root


def paired(images, masks, pipe=None, reader=None, **arguments):
    def graph():
        files, _ = fn.readers.file(images, **(reader or {}))
        return files.names, fn.readers.paired(files, masks, **arguments)

    return pipeline(graph, **{"batch_size": 1, **(pipe or {})})


def pairs(pipe):
    return [(str(name), mask.tobytes().decode()) for name, mask in zip(*outputs(pipe), strict=True)]


@pytest.mark.parametrize(
    ("pattern", "partners"),
    [
        (None, {"1.jpg": "1.png", "10.jpg": "10.TIF", "a.b.jpg": "a.b.png"}),
        (None, {"a/1.jpg": "a/1.png", "b/1.jpg": "b/1.png", "b/2.jpg": "2.png"}),
        (None, {"a/1.jpg": "gt/a/1.png", "b/1.jpg": "gt/b/1.png"}),
        (None, {"x/a/1.jpg": "a/1.png", "x/b/1.jpg": "b/1.png"}),
        ("{stem}_mask.png", {"1.jpg": "1_mask.png", "a[1].jpg": "a[1]_mask.png"}),
        ("{name}.txt", {"1.jpg": "1.jpg.txt", "1.png": "1.png.txt"}),
        ("{stem}/mask.png", {"1.jpg": "1/mask.png", "11.jpg": "11/mask.png"}),
        ("{folder}/gt/{stem}.png", {"a/1.jpg": "a/gt/1.png", "b/1.jpg": "b/gt/1.png"}),
        ("{stem}_*.png", {"a[1].jpg": "a[1]_x.png", "a1.jpg": "a1_y.png"}),
        ("{stem}*", {"1.jpg": "1_m.png", "10.jpg": "10_m.png"}),
        ("*{stem}.png", {"a/1.jpg": "a/m1.png", "b/1.jpg": "b/m1.png", "b/21.jpg": "b/m21.png"}),
        (lambda name: name.replace("left", "gt"), {"a/1_left.png": "a/1_gt.png"}),
    ],
)
def test_layouts(tmp_path, pattern, partners):
    images = write(tmp_path / "images", partners)
    masks = write(tmp_path / "masks", [*partners.values(), "unused.png"])
    assert dict(pairs(paired(images, masks, pattern=pattern))) == partners


def test_a_file_is_not_its_own_partner(tmp_path):
    write(tmp_path, ["1.jpg", "1.png"])
    pipe = paired(tmp_path, tmp_path, reader={"file_filters": "*.jpg"})
    assert pairs(pipe) == [("1.jpg", "1.png")]


@pytest.mark.parametrize(
    ("pattern", "lone", "other", "mask"),
    [
        (None, "1.jpg", "2.jpg", "2.png"),
        (None, "a/1.jpg", "b/1.jpg", "b/1.png"),
        ("{stem}*", "1.jpg", "10.jpg", "10.png"),
    ],
)
def test_a_sample_without_a_partner_takes_no_other(tmp_path, pattern, lone, other, mask):
    folders = write(tmp_path / "images", [lone, other]), write(tmp_path / "masks", [mask])
    with pytest.raises(DataError, match=f'{lone} has no such partner.*missing="skip"'):
        pairs(paired(*folders, pattern=pattern))
    assert pairs(paired(*folders, pattern=pattern, missing="skip")) == [(other, mask)]


def test_what_cannot_be_paired_is_named(tmp_path):
    images = write(tmp_path / "images", ["1.jpg"])
    with pytest.raises(DataError, match=r"several files fit: 1\.png, 1\.tif"):
        pairs(paired(images, write(tmp_path / "two", ["1.png", "1.tif"])))
    with pytest.raises(DataError, match=r"no sample has a partner.*1_gt\.png.*pattern"):
        pairs(paired(images, write(tmp_path / "named", ["1_gt.png"])))
    with pytest.raises(DataError, match=r"cannot list.*absent"):
        pairs(paired(images, tmp_path / "absent"))
    texts = "mask.png", "{id}.png", "{stem[a]}.png"
    for pattern in (*texts, lambda name: None, lambda name: images / name):
        with pytest.raises(GraphError, match="pattern must"):
            pairs(paired(images, images, pattern=pattern))
    with pytest.raises(GraphError, match="missing must"):
        pairs(paired(images, images, missing="ignore"))


def test_shuffled_shards_from_a_zip_keep_their_pairs_and_resume(tmp_path):
    images = write(tmp_path / "images", [f"{n}.jpg" for n in range(15)])
    partners = {f"{n}.jpg": f"{n}.png" for n in range(15) if n % 5}
    masks = shutil.make_archive(tmp_path / "m", "zip", write(tmp_path / "m", partners.values()))

    def shard(number):
        reader = {"random_shuffle": True, "num_shards": 2, "shard_id": number}
        return paired(images, masks, {"batch_size": 2, "seed": 3}, reader, missing="skip")

    first, second = pairs(shard(0)), pairs(shard(1))
    assert sorted(first + second) == sorted(partners.items()) != first + second
    stopped, resumed = shard(0), shard(0)
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    assert pairs(resumed) == first[2:]


@pytest.mark.parametrize("pattern", [None, "{stem}.png", "{stem}.*", "{folder}/{stem}.*"])
def test_many_folders_with_the_same_names(pattern):
    """As the frames of videos are kept."""
    stems = [f"video{video}/{frame}" for video in range(2000) for frame in range(2)]
    order = np.random.default_rng(0).permutation(len(stems))
    paths = [f"{stems[place]}.png" for place in order]
    found = find_partners([f"{stem}.jpg" for stem in stems], paths, pattern)
    assert found == order.argsort()[:, None].tolist()
