"""Masks are pycocotools', pixel for pixel, and no segmentation does harm."""

import numpy as np
import pytest
from support import coco_files, outputs, pipeline
from support.coco_files import runs_of, write

from rocal import DataError, _native, fn
from rocal.graph.moves import Motion
from rocal.loaders.formats.coco.masks import CocoMasks
from rocal.loaders.formats.coco.parse import parse

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation")  # In pycocotools.
SIZES = [(37, 53), (1, 9), (9, 1), (64, 48)]


def assert_masks_match(dataset):
    coco = dataset.oracle()
    for id, masks in zip(*dataset.read("image_ids", "masks"), strict=True):
        for entry, mask in zip(coco.imgToAnns[int(id)], masks, strict=True):
            assert np.array_equal(mask, coco.annToMask(entry)), entry


def draw(masks):
    result = np.full(masks.shapes.prod(axis=1).sum(), 7, np.uint8)
    _native.ThreadPool(1).run(masks.job(result.ctypes.data))
    return result


@pytest.mark.parametrize("decimals", [0, 1, 2, 9])  # With one, half the numbers are ties.
@pytest.mark.parametrize("reach", [0, 2, 300])  # How far outside the image vertices may be.
def test_random_polygons_match_pycocotools(tmp_path, decimals, reach):
    rng = np.random.default_rng([decimals, reach])

    def polygon(height, width, least):
        ends = np.add([width, height], reach)
        points = rng.uniform(-reach, ends, (rng.integers(least, 12), 2)).round(decimals)
        return points.repeat(rng.integers(1, 3, len(points)), axis=0).ravel().tolist()

    annotations = [  # pycocotools takes a first polygon of two vertices for a box.
        {"image_id": id, "segmentation": [polygon(*size, least) for least in (3, 1, 1)[:count]]}
        for id, size in enumerate(SIZES)
        for count in rng.integers(1, 4, 100)
    ]
    assert_masks_match(write(tmp_path, SIZES, annotations))


@pytest.mark.parametrize("compressed", [False, True])
def test_random_runs_match_pycocotools(tmp_path, compressed):
    encode = pytest.importorskip("pycocotools.mask").encode
    rng, sizes, annotations = np.random.default_rng(0), [*SIZES, (300, 400)], []
    for id, size in enumerate(sizes):
        for rate in (0, 1e-4, 0.01, 0.1, 0.5, 1):
            flips = np.cumsum(rng.random(np.prod(size)) < rate).reshape(size, order="F")
            for mask in (np.uint8(flips % 2), np.uint8(1 - flips % 2)):
                counts = encode(mask)["counts"].decode() if compressed else runs_of(mask)
                annotations += [{"image_id": id, "segmentation": {"size": size, "counts": counts}}]
    assert_masks_match(write(tmp_path, sizes, annotations))


def test_far_vertices_and_missing_outlines(tmp_path):
    far = 2**21
    outlines = [[[-far, -far, far, -far, far, far, -far, far]], [[4, -far, far, 0, 4, far]]]
    annotations = [{"segmentation": each} for each in [*outlines, [], [[]], None, [[2, 2]]]]
    [masks] = write(tmp_path, [(8, 9)], [*annotations, {}]).read("masks")
    assert masks.sum(axis=(1, 2)).tolist() == [72, 40, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("segmentation", "cause"),
    [
        ([[1, 2, 3, 4, 5]], "a polygon has 5 numbers"),
        ([1, 2, 3, 4], "4 numbers, too few for a polygon"),
        ([1, 2, [3, 4, 5, 6]], "mixes numbers and lists"),
        ([[1, 2, 3, 4, 5, 1e9]], "<= 2097152"),
        ([[1, 2, 3, 4, 5, "nan"]], r"\[0\]\[5\]"),
        ({"size": [9, 8], "counts": [72]}, r"size is \[9, 8\], and its image's is \[8, 9\]"),
        ({"size": [8, 9], "counts": [70, 3]}, "cover 73 pixels of 72"),
        ({"size": [8, 9], "counts": [70]}, "cover 70 pixels of 72"),
        ({"size": [8, 9], "counts": [80, -8]}, ">= 0"),
        ({"size": [8, 9], "counts": [2**32, 72]}, "<= 268435456"),
        ({"size": [8, 9], "counts": "X2 "}, "not a compressed RLE"),
        ({"size": [8, 9], "counts": "o" * 99}, "not a compressed RLE"),
        ({"size": [8, 9], "counts": "X"}, "middle of a number"),
        ({"size": [8, 9], "counts": "O"}, "a run of -1 pixels"),
        ({"size": [8, 9]}, "field `counts`"),
    ],
)
def test_a_bad_segmentation_spoils_only_its_images_masks(tmp_path, segmentation, cause):
    good = {"segmentation": {"size": [8, 9], "counts": [2, 70]}}
    dataset = write(tmp_path, [(8, 9)] * 2, [good, {"image_id": 1, "segmentation": segmentation}])
    assert len(dataset.read("boxes")) == 2
    for edge in ("masks", "polygons"):
        with pytest.raises(DataError, match=rf"8x9.jpg: .*json .*\[1\] \(id 101\): .*{cause}"):
            dataset.read(edge)
    assert [masks.sum() for masks in dataset.read("masks", on_error="skip")] == [70, 70]


def test_fuzzed_segmentations_are_drawn_or_refused(tmp_path):
    rng = np.random.default_rng(0)
    numbers = [0, -0.1, 0.5, 7, 8.999, 9, -3, 72, 2**21, -(2**21), 2**21 - 0.3, 1e-40, 2**31, 1e300]

    def some_numbers():
        return [numbers[i] for i in rng.integers(0, rng.integers(4, 15), rng.integers(0, 6) * 2)]

    def segmentation():
        text = "".join(map(chr, rng.integers(47, rng.integers(58, 120), rng.integers(0, 14))))
        runs = np.diff(np.sort(rng.integers(0, 73, rng.integers(9))), prepend=0, append=72).tolist()
        counts = [text, runs, some_numbers()][rng.integers(3)]
        polygons = [some_numbers() for _ in range(rng.integers(4))]
        return [polygons, {"size": [8, 9], "counts": counts}][rng.integers(2)]

    annotations = [{"image_id": id, "segmentation": segmentation()} for id in range(2000)]
    dataset = write(tmp_path, [(8, 9)] * 2000, annotations)

    def graph():
        files = dataset.reader()[0]
        images = fn.random_resized_crop(fn.decoders.image(files), size=(13, 5))
        return files.masks, fn.follow(images, files.masks)

    pipe = pipeline(graph, batch_size=200, on_error="skip")
    for column in outputs(pipe):
        assert np.unique(column).tolist() == [0, 1]
    assert 500 < len(pipe.skipped) < 1500
    assert all("has a bad segmentation" in each.reason for each in pipe.skipped)


def test_oversize_masks_are_refused_before_they_are_made(tmp_path):
    dataset = write(tmp_path, [(8, 9)], [{"segmentation": [[0, 0, 5, 5, 0, 5]]}] * 5000)
    text = dataset.path.read_text()
    dataset.path.write_text(
        text.replace('"height": 8, "width": 9', '"height": 9000, "width": 9000')
    )
    with pytest.raises(DataError, match=r"masks.*shape \[5000, 9000, 9000\] is past the limit"):
        dataset.read("masks")


def test_resizes_take_exactly_the_pixels_that_images_do(tmp_path):
    stripes = np.arange(60) % 2
    runs = {"size": [1, 60], "counts": runs_of(stripes[None])}
    index = parse(write(tmp_path, [(1, 60)], [{"segmentation": runs}]).path)
    masks = CocoMasks(index, np.array([0]), np.array([1]), np.array([[1], [60]]))
    for width in [*range(1, 200), 1_000_010]:
        size = np.array([[1], [width]])
        actual = draw(masks.moved([Motion.of(size, scale=size / masks.sizes)]))
        assert np.array_equal(actual, stripes[(2 * np.arange(width) + 1) * 60 // (2 * width)])


def test_masks_can_be_warped_selected_and_padded(tmp_path):
    dataset = coco_files.scenes(tmp_path)
    whole = coco_files.expected(dataset.oracle(), 5)["masks"]
    index, count = parse(dataset.path), np.array([len(whole)])
    masks = CocoMasks(index, np.flatnonzero(index.images == 0), count, index.sizes[:1].T)
    matrix = np.array([[0.93, 0.31, -4.1], [-0.23, 1.13, 9.7], [0.0011, 0.0023, 1]])
    shift = Motion.of(np.array([[50], [70]]), shift=np.array([[3], [-5]]))
    kept = np.arange(len(whole)) != 1
    masks = masks.moved([Motion(matrix[None], np.array([[60], [72]]))]).select(kept).moved([shift])

    centres = np.dstack([*np.meshgrid(np.arange(72) + 0.5, np.arange(60) + 0.5), np.ones((60, 72))])
    x, y, w = (centres @ np.linalg.inv(matrix).T).transpose(2, 0, 1)
    x, y = np.floor([x / w, y / w]).astype(int).clip(-1, [[[97]], [[64]]])
    warped = np.pad(whole[kept], [(0, 0), (0, 1), (0, 1)])[:, y, x]
    wanted = np.pad(warped[:, :47, 5:], [(0, 3), (3, 0), (0, 3)])
    assert wanted.any()
    assert np.array_equal(draw(masks.padded(count + 2)).reshape(wanted.shape), wanted)
