"""The recipes in the manual run, and decode each image once."""

import shutil

import numpy as np
import pytest
from support import class_folders, picture, save_images
from support.coco_files import scenes
from support.manual import blocks, pets

from rocal.backends.cpu import CpuBackend
from rocal.backends.tasks import DecodeTask


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """The names that the page's code defines, and its data."""
    folder = tmp_path_factory.mktemp("recipes")
    code = "\n".join(
        block.text for block in blocks("docs/recipes.md", "python") if not block.excused
    )
    names = {"root": class_folders(folder / "data/train", count=16)}
    (folder / "coco/annotations").mkdir(parents=True)
    (folder / "coco/train2017").mkdir()
    shutil.copy(
        scenes(folder / "coco/train2017").path, folder / "coco/annotations/instances_train2017.json"
    )
    pets(folder, [picture(20, 30)] * 4)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        exec(code.replace("@pipeline_def(", "@pipeline_def(device='cpu', seed=5, "), names)
    return names


def test_resnet_labels_are_probabilities(manual):
    _, labels = next(iter(manual["resnet"](manual["root"])))
    np.testing.assert_allclose(labels.numpy()[:, :2].sum(axis=1), 1, atol=1e-6)


def test_segmentation_pads_masks_with_the_ignored_id(manual, tmp_path):
    save_images(tmp_path / "images", [picture(20, 30)] * 8)
    save_images(tmp_path / "masks", [np.ones((20, 30), np.uint8)] * 8)
    images, masks = next(iter(manual["segmentation"](tmp_path)))
    assert images.numpy().shape == (8, 3, 480, 480)
    assert np.unique(masks).tolist() == [1, 255]


@pytest.mark.parametrize(("recipe", "count"), [("simclr", 2), ("dino", 6)])
def test_views_differ_and_share_one_decode(manual, recipe, count, monkeypatch):
    decodes, original = [], CpuBackend.run

    def spy(self, tasks, *others):
        decodes.append([len(task.samples) for task in tasks if isinstance(task, DecodeTask)])
        return original(self, tasks, *others)

    monkeypatch.setattr(CpuBackend, "run", spy)
    pipe = manual[recipe](manual["root"])
    views = next(iter(pipe))
    assert len({image.tobytes() for view in views for image in view}) == 8 * count
    assert decodes[0] == [8]
    assert all(each == [8] for each in decodes)
    assert pipe.explain().count("\ndecode ") == 1
