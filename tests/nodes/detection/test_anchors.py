import numpy as np
import pytest
from support import annotated, assert_same, outputs, pipeline
from support.annotated import given, read

from rocal import ArgumentError, DataError, GraphError, fn

SIZE = (96, 128)


def grid():
    """Anchors of three shapes at each cell of three levels. Many tie for a box."""
    return np.array(
        [
            [x - w * step, y - h * step, x + w * step, y + h * step]
            for step in (4, 8, 32)
            for y in range(step // 2, SIZE[0], step)
            for x in range(step // 2, SIZE[1], step)
            for w, h in ((1, 1), (1.5, 0.75), (0.75, 1.5))
        ],
        np.float32,
    )


def random_boxes(seed, count):
    rng = np.random.default_rng(seed)
    sizes = np.exp(rng.uniform(0, 4.4, (count, 2)))
    starts = rng.random((count, 2)) * (SIZE[::-1] - sizes)
    boxes = np.hstack([starts, starts + sizes]).astype(np.float32)
    return np.vstack([boxes, boxes[:2]]).round() if seed % 2 else boxes  # Twins tie.


ANCHORS = grid()
BOXES = tuple(random_boxes(seed, count) for seed, count in enumerate([5, 9, 0, 1, 60, 40, 2, 3]))
LABELS = tuple(np.arange(len(boxes), dtype=np.int32) + 1 for boxes in BOXES)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return annotated.save(tmp_path_factory.mktemp("scenes"), annotated.scenes())


def targets(root, make, **options):
    def graph():
        images = fn.resize(fn.decoders.image(read(root)[0]), size=SIZE)
        return make(fn.as_boxes(images, given(BOXES)), given(LABELS))

    return outputs(pipeline(graph, **options))


def ious(boxes, anchors=ANCHORS):
    torch, ops = pytest.importorskip("torch"), pytest.importorskip("torchvision.ops")
    return ops.box_iou(torch.from_numpy(boxes), torch.from_numpy(anchors))


@pytest.mark.parametrize("spare", [True, False])
@pytest.mark.parametrize(("high", "low"), [(0.5, 0.4), (0.7, 0.3), (0.5, 0.5), (0.2, 0), (0, 0)])
def test_matcher_equals_torchvision(root, device, high, low, spare):
    matcher = pytest.importorskip("torchvision.models.detection._utils").Matcher(high, low, spare)
    limits = {"high_threshold": high, "low_threshold": low, "allow_low_quality_matches": spare}
    matches, boxes = targets(
        root, lambda boxes, _: fn.box_iou_matcher(boxes, anchors=ANCHORS, **limits), device=device
    )
    assert matches[0].dtype == np.int32
    assert_same(boxes, BOXES)
    nothing = np.full(len(ANCHORS), -1)
    assert_same(matches, [matcher(ious(own)).numpy() if len(own) else nothing for own in BOXES])


def assigned(boxes, criteria):
    overlaps, matches = ious(boxes).numpy(), np.full(len(ANCHORS), -1)
    best = np.zeros(len(ANCHORS))
    for number, own in enumerate(overlaps):
        own[own.argmax()] = 2
        better = (own > np.float32(criteria)) & (own >= best)
        matches[better], best[better] = number, own[better]
    return matches


def centres(boxes):
    return np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]])


@pytest.mark.parametrize("criteria", [0.5, 0.1, 1])
def test_encoder_equals_a_plain_loop(root, device, criteria):
    flat = ANCHORS.reshape(-1).tolist()
    encoded, labels = targets(
        root, lambda *lists: fn.box_encoder(*lists, anchors=flat, criteria=criteria), device=device
    )
    assert (encoded[0].dtype, labels[0].dtype) == (np.float32, np.int64)
    for boxes, *actual in zip(BOXES, encoded, labels, strict=True):
        matches, expected = assigned(boxes, criteria), ANCHORS.copy()
        expected[matches >= 0] = boxes[matches[matches >= 0]]
        assert_same(actual, [centres(expected), matches + 1])


def test_offsets_equal_torchvision(root):
    torch = pytest.importorskip("torch")
    coder = pytest.importorskip("torchvision.models.detection._utils").BoxCoder((10, 10, 5, 5))
    means, stds = np.array([0.1, 0, -0.2, 0.3]), np.array([0.1, 0.1, 0.2, 0.2])
    options = {"anchors": ANCHORS, "offset": True, "means": means, "stds": stds, "scale": 300}
    encoded, _ = targets(root, lambda *lists: fn.box_encoder(*lists, **options))
    for boxes, actual in zip(BOXES, encoded, strict=True):
        matches, expected = assigned(boxes, 0.5), np.zeros_like(ANCHORS)
        pairs = boxes[matches[matches >= 0]], ANCHORS[matches >= 0]
        expected[matches >= 0] = (
            coder.encode_single(*map(torch.tensor, pairs)).numpy() - means / stds
        )
        assert_same([actual], [expected], 1e-4)  # float32 rounding, times the weights.


def test_relative_anchors(root):
    def graph():
        _, boxes, labels = read(root)
        quarters = [[x, y, x + 0.5, y + 0.5] for x in (0, 0.5) for y in (0, 0.5)]
        tiny = fn.box_encoder(boxes, labels, anchors=quarters, relative_anchors=False)[1]
        return *fn.box_encoder(boxes, labels, anchors=quarters), tiny

    for scene, boxes, labels, tiny in zip(
        annotated.scenes(), *outputs(pipeline(graph)), strict=True
    ):
        assert labels.tolist() == [n if n in scene.labels else 0 for n in range(1, 5)]
        assert_same(
            [boxes[scene.labels - 1]], [centres(scene.boxes) / (scene.size[::-1] * 2)], 1e-6
        )
        assert tiny.any() == (scene.boxes[:, :2] < 1).all(axis=1).any()


def test_a_box_that_touches_no_anchor_gets_none(root):
    far = [[500, 500, 600, 600]]
    matches, labels = targets(
        root,
        lambda boxes, labels: (
            fn.box_iou_matcher(boxes, anchors=far)[0],
            fn.box_encoder(boxes, labels, anchors=far)[1],
        ),
    )
    assert_same([*matches, *labels], [[-1]] * 8 + [[0]] * 8)


def test_targets_can_be_cast(root):
    def make(*lists):
        labels = fn.box_encoder(*lists, anchors=ANCHORS)[1]
        return labels, fn.cast(labels, "int16")

    labels, short = targets(root, make)
    assert short[0].dtype == np.int16
    assert_same(short, labels)


def test_state_is_tied_to_the_anchors(root):
    def state(anchors):
        pipe = pipeline(lambda: fn.box_iou_matcher(read(root)[1], anchors=anchors))
        return pipe.state_dict()

    assert state(ANCHORS) == state(ANCHORS.tolist()) != state(ANCHORS[::-1])


@pytest.mark.parametrize(
    "anchors",
    [[], [1, 2, 3], np.ones((4, 5)), "?", {}, [[0, 0, 1, 1], [0]], [5, 0, 1, 1], [0, 0, np.nan, 1]],
)
def test_wrong_anchors(root, anchors):
    with pytest.raises(ArgumentError, match="anchor"):
        targets(root, lambda boxes, _: fn.box_iou_matcher(boxes, anchors=anchors))


def test_wrong_arguments(root):
    with pytest.raises(GraphError, match="low_threshold"):
        targets(root, lambda b, _: fn.box_iou_matcher(b, anchors=ANCHORS, low_threshold=0.6))
    with pytest.raises(GraphError, match="stds"):
        targets(root, lambda *lists: fn.box_encoder(*lists, anchors=ANCHORS, stds=[0] * 4))
    with pytest.raises(GraphError, match="labels must be integers"):
        targets(root, lambda boxes, _: fn.box_encoder(boxes, boxes, anchors=ANCHORS))
    with pytest.raises(DataError, match=r"0000\.png: it has 5 items .* but 2"):
        targets(
            root, lambda boxes, _: fn.box_encoder(boxes, given(LABELS[3:4] * 8), anchors=ANCHORS)
        )
