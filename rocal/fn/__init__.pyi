# Written by `python tools/stubs.py`. Do not edit.
"""The ops. Each call adds a node to the current pipeline and returns its edge."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from rocal._dtypes import Array
from rocal.fn import decoders as decoders, random as random, readers as readers
from rocal.fn._aliases import PerSample
from rocal.graph.node import Edge
from rocal.loaders.formats.class_ids import ClassEdge
from rocal.types import AudioBorder, Bitwise, Color, DType, Device, ImageBorder, Interpolation, LastBatch, Layout, MelScale, OutOfBounds, RoiType, ScalingMode
from typing import Any

def add_noise(
    sound: Edge,
    noise: Edge | None = None,
    *,
    snr_db: PerSample | tuple[float, float] | list[float],
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Adds noise whose mean power is `snr_db` decibels below that of the waveform.

    `snr_db` is a number, an edge, or a [lower, upper] range to draw from for each sample. The noise
    is white and Gaussian, unless `noise` is a second waveform. That is repeated or cut to the
    first's length, and must have its rate, and its channels or one.
    """

def as_boxes(
    images: Edge,
    boxes: Edge | Sequence[Edge],
    *,
    format: str = 'ltrb',
    relative: bool = False,
    adjust_orientation: bool | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Marks your own numbers as boxes, so that `follow` can move them.

    `images` is the encoded files, or the images, that the boxes are drawn on. `boxes` is one edge
    of [k, 4] or [4 * k] numbers, or a list of four edges with a coordinate each. `format` says what
    the four numbers are: "ltrb", "xywh" or "cxcywh". The result is always float32 [k, 4] of left,
    top, right and bottom, in pixels.

    With `relative`, the coordinates run from 0 to 1 across the image. For files, that is the image
    that their decoder gives, unless `adjust_orientation` says whether it is turned upright.
    """

def as_keypoints(
    images: Edge,
    keypoints: Edge | Sequence[Edge],
    *,
    num_joints: int,
    visibility: bool = True,
    flip_pairs: Sequence[Sequence[int]] | None = None,
    relative: bool = False,
    adjust_orientation: bool | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Marks your own numbers as keypoints, so that `follow` can move them.

    The result is float32 [k, num_joints, 3] of x, y and visibility. `keypoints` is one edge of that
    shape or flat, or a list of edges: x, y and visibility. A visibility of 0 means unlabelled. With
    `visibility=False` the input has only x and y, and each joint gets a visibility of 1.

    `flip_pairs` lists the joints that change places in a mirror, such as the left and the right
    eye. Keypoints cannot be mirrored without it, and `[]` says that no joint has a side. The other
    arguments are those of `as_boxes`.
    """

def audio_crop(
    sound: Edge,
    length: int,
    *,
    position: PerSample | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Cuts `length` samples from a waveform, or as many frames from a spectrogram.

    The start is random, unless `position` says where it is: from 0 for the very start to 1 for the
    very end. A shorter input is kept whole, and followed by zeros. Of a WAV or FLAC file,
    only what the window needs is read.
    """

def audio_lengths(
    sound: Edge,
    *,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Counts the samples in each waveform, or the frames in each spectrogram, as int64.

    Call it before `fn.pad`, to tell a model where the padding starts.
    """

def autocontrast(
    images: Edge,
    *,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Stretches each channel so that its least value becomes black, and its greatest white.

    Each image or frame is measured by itself. A channel that has only one value stays as it is.
    """

def bitwise_ops(
    images: Edge,
    other: Edge | None = None,
    *,
    op: Bitwise | str,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Combines the bits of two integer images, or inverts those of one.

    `op` is "and", "or" or "xor" of `images` and `other`, which must match as in `blend`, or "not"
    of the first. Without `other`, the first is paired with itself. The bits of int8 are those of x
    + 128.
    """

def blend(
    images: Edge,
    other: Edge,
    *,
    ratio: PerSample | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Blends two images: ratio * images + (1 - ratio) * other. None draws `ratio` from 0.1 to 0.9.

    The two must have the same dtype, channels, frames and size. A sample whose images differ in
    size is a bad sample, unless the graph fixes both sizes: that is a GraphError. Annotations
    follow the first.
    """

def blur(
    images: Edge,
    *,
    window_size: PerSample | None = None,
    sigma: PerSample | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Replaces each pixel by the mean of the square of `window_size` pixels a side around it.

    `window_size` is 3 by default, and at most 127, or 31 if it is an edge. An even square reaches
    one pixel further down and to the right. What lies outside the image counts as black. A `sigma`
    above 0 weighs the square's pixels by a Gaussian with that standard deviation, in pixels. As in
    rocAL, integer results are rounded down.
    """

def box_encoder(
    boxes: Edge | None = None,
    labels: Edge | None = None,
    *,
    anchors: Any,
    criteria: float = 0.5,
    offset: bool = False,
    means: Sequence[float] | None = None,
    stds: Sequence[float] | None = None,
    scale: float = 1.0,
    relative_anchors: bool | None = None,
    name: str | None = None,
    device: str | None = None,
) -> tuple[Edge, Edge]:
    """Encodes boxes as SSD's training targets: float32 [anchors, 4] and int64 [anchors] labels.

    Each box takes its best anchor, and any other anchor takes its best box if their IoU is above
    `criteria`. An anchor gets that box's label, and its centre x, centre y, width and height, in
    the anchors' units. An anchor with no box gets label 0 and its own numbers.

    With `offset` the numbers are relative to the anchor: ((dx / width, dy / height, log of width
    ratio, log of height ratio) - means) / stds, or zeros if it has no box. `scale` would cancel out
    of those, so it is accepted and ignored.

    `anchors` is [A, 4] or flat, with the left, top, right and bottom of each. They are in pixels,
    or with `relative_anchors` run from 0 to 1 across the image. By default they are taken as
    relative if none exceeds 2. Without `boxes` and `labels` it takes the reader's, for rocAL's
    getters.
    """

def box_iou_matcher(
    boxes: Edge | None = None,
    *,
    anchors: Any,
    high_threshold: float = 0.5,
    low_threshold: float = 0.4,
    allow_low_quality_matches: bool = True,
    relative_anchors: bool | None = None,
    name: str | None = None,
    device: str | None = None,
) -> tuple[Edge, Edge]:
    """Matches anchors to boxes, as RetinaNet does. Returns int32 [anchors] matches, and the boxes.

    Each anchor gets the index of its best box. It gets -1 instead if their IoU is below
    `low_threshold`, or -2 if it is between that and `high_threshold`. With
    `allow_low_quality_matches`, each box's best anchors keep their match whatever the IoU. The
    other arguments are those of `box_encoder`.
    """

def brightness(
    images: Edge,
    *,
    brightness: PerSample | None = None,
    brightness_shift: PerSample | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Brightens or darkens an image: brightness * x + brightness_shift, saturated.

    The shift is on the scale of 0 to 255, whatever the dtype. An argument that is left out is drawn
    for each sample: `brightness` from 0.1 to 1.95, and `brightness_shift` from 0 to 25.
    """

def brightness_fixed(
    images: Edge,
    *,
    brightness: PerSample = 1.0,
    brightness_shift: PerSample = 0.0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Multiplies each value by `brightness` and adds `brightness_shift`, as `fn.brightness` does.

    Here the defaults change nothing, where those of `fn.brightness` are random.
    """

def cache(
    images: Edge,
    *,
    max_bytes: int = 4294967296,
    device: Device | str | None = None,
    name: str | None = None,
) -> Edge:
    """Keeps images in memory, so that later epochs neither read nor decode their files.

    It keeps the samples that come first, until it holds `max_bytes`, and makes the others anew in
    each epoch. They lie in host memory, or with `device="gpu"` on the pipeline's GPU, if it has
    one. The images do not change, and annotations follow them through it.

    It refuses images that may differ from one epoch or batch to the next: those that depend on a
    random draw, a schedule, a parameter, other samples or your own Python. See docs/caching.md.
    """

def cast(
    data: Edge,
    dtype: DType | str,
    *,
    rescale: bool = False,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Converts images or numbers to `dtype`. Integers are rounded half to even and saturated.

    By default the values are kept, so uint8's 255 becomes 255.0. With `rescale`, for images only,
    it becomes 1.0: one dtype's black and white are mapped to the other's. Those are 0 and 255 for
    uint8, -128 and 127 for int8, 0 and 65535 for uint16, and 0 and 1 for floats. Floats that were
    cast from integers without `rescale` still have those integers' white, and are rescaled from
    that.

    Images of int64 are for class ids, which later ops keep exact up to 2 ** 24.
    """

def center_crop(
    images: Edge,
    *,
    crop: PerSample | Sequence[PerSample] | None = None,
    crop_h: PerSample = 0,
    crop_w: PerSample = 0,
    crop_d: int = 1,
    pad_if_needed: bool = False,
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Cuts out the middle of each image, at the place where torchvision does.

    The size is `crop=(height, width)`, one number for both, or `crop_h` and `crop_w`. A smaller
    image stays as it is. With `pad_if_needed` it gets `fill_value` around it instead, as it does in
    torchvision.
    """

def centre_crop(
    images: Edge,
    *,
    crop: PerSample | Sequence[PerSample] | None = None,
    crop_h: PerSample = 0,
    crop_w: PerSample = 0,
    crop_d: int = 1,
    pad_if_needed: bool = False,
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Cuts out the middle of each image, at the place where torchvision does.

    The size is `crop=(height, width)`, one number for both, or `crop_h` and `crop_w`. A smaller
    image stays as it is. With `pad_if_needed` it gets `fill_value` around it instead, as it does in
    torchvision.
    """

def channel_permute(
    images: Edge,
    *,
    permutation: Sequence[PerSample],
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Reorders the three channels of an image. `permutation=[2, 1, 0]` turns RGB into BGR.

    Channel c of the result is channel `permutation[c]` of the input.
    """

def class_ids(
    classes: Edge,
    *,
    class_names: Sequence[str] | None = None,
    name: str | None = None,
) -> ClassEdge:
    """Turns a column or another field of class names into int64 class ids.

    The ids count from 0, in the sorted order of all the names in the data set, including those that
    `subset` and `where` leave out. The result's `class_names` lists the names in that order. A
    validation table gets the ids of the training table beside it, and a Hugging Face ClassLabel
    keeps its own ids.

    Pass `class_names` to set the order yourself. A sample of any other class is then a bad sample.
    If each sample has a list of names, it gets a list of ids.
    """

def color_cast(
    images: Edge,
    *,
    alpha: PerSample = 1.0,
    rgb: Sequence[PerSample] = (0.0, 0.0, 0.0),
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Tints an image with the colour `rgb`: alpha * x + (1 - alpha) * rgb, saturated.

    `alpha` is the image's own share, so the default changes nothing. `rgb` is on the scale of 0 to
    255. The first channel counts as red, and a grey image gets the colour's luma.
    """

def color_jitter(
    images: Edge,
    *,
    brightness: PerSample | Sequence[float] | None = 0,
    contrast: PerSample | Sequence[float] | None = 0,
    saturation: PerSample | Sequence[float] | None = 0,
    hue: PerSample | Sequence[float] | None = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Changes brightness, contrast, saturation and hue by random amounts, in a random order.

    `brightness` scales an image away from black, `contrast` from its mean grey, and `saturation`
    from each pixel's grey. For these, 0.4 draws the factor uniformly from 0.6 to 1.4, and in
    general x draws it from max(0, 1 - x) to 1 + x. `hue` is in whole turns of the colour wheel,
    drawn from -x to x, where x is 0.5 at most.

    A pair gives the range itself, and an edge gives each sample's factor or turn. 0 or None leaves
    that change out.

    Each sample has its own amounts and order, and every order is equally likely. Each change is
    clamped between black and white. Saturation and hue do nothing to an image with one channel.
    """

def color_temp(
    images: Edge,
    *,
    adjustment_value: PerSample | None = 50,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Makes an image warmer, or with a negative `adjustment_value` cooler.

    The value is rounded to a whole number, on the scale of 0 to 255. It is added to the first
    channel, red, and taken from the last, blue, and the result is saturated. None draws it from -99
    to 99. The images must have three channels.
    """

def color_to_greyscale(
    images: Edge,
    *,
    subpixel_layout: int = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Converts to one grey channel, as `grayscale(num_output_channels=1)` does.

    `subpixel_layout` gives the order of the input's channels: 0 for RGB, and 1 for BGR.
    """

def color_twist(
    images: Edge,
    *,
    brightness: PerSample | None = 1.0,
    contrast: PerSample | None = 1.0,
    hue: PerSample | None = 0.0,
    saturation: PerSample | None = 1.0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Turns the hue and scales the saturation in HSV, then gives x * brightness + contrast.

    `hue` is in degrees, from red towards green, and its fraction is dropped. The saturation is
    clamped to 0 to 1, and the result is saturated. As in rocAL, `contrast` is a shift on the scale
    of 0 to 255, so its default adds one level. Grey images have no hue or saturation to change.

    None draws `brightness` from 0.1 to 1.95, `contrast` from 0.1 to 25, `hue` from 5 to 170 and
    `saturation` from 0.1 to 0.4.
    """

def contrast(
    images: Edge,
    *,
    contrast: PerSample | None = None,
    contrast_center: PerSample | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Changes the contrast: (x - contrast_center) * contrast + contrast_center, saturated.

    A `contrast` below 1 pulls the values towards the centre, and one above 1 pushes them away. The
    centre is on the scale of 0 to 255, whatever the dtype. None draws `contrast` from 0.1 to 1.95,
    and `contrast_center` from 60 to 90.
    """

def copy(
    data: Edge,
    *,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Copies images, numbers, annotations or text. As an output, the copy has memory of its own.

    For images it can also change the dtype or the layout. Between two image ops it costs nothing.
    """

def crop(
    images: Edge,
    *,
    crop_pos_x: PerSample | None = None,
    crop_pos_y: PerSample | None = None,
    crop_pos_z: float = 0.5,
    crop: PerSample | Sequence[PerSample] | None = None,
    crop_h: PerSample = 0,
    crop_w: PerSample = 0,
    crop_d: int = 1,
    pad_if_needed: bool = False,
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Cuts out a window of `crop=(height, width)` pixels, or of `crop_h` and `crop_w`.

    `crop_pos_x` places it from 0 at the left to 1 at the right, and `crop_pos_y` from 0 at the top
    to 1 at the bottom. The default, 0.5, centres it. The left edge is round(crop_pos_x * (width -
    crop_w)), with a half rounded to even.

    A side of 0 is the whole side. With no size at all, each side is a random 55 to 95% of the
    image's, at a random place unless one is given.

    A window that is larger than the image shrinks to fit it. With `pad_if_needed` it keeps its size
    and reaches past the image, where it has `fill_value`, as in `pad`. A position of 0 then puts
    all the padding before the image, and 1 puts it all after.

    `crop_d` and `crop_pos_z` are rocAL's arguments for volumes, and have no effect on images.
    """

def crop_and_patch(
    patches: Edge,
    images: Edge,
    *,
    crop_roi: Sequence[PerSample] = (0, 0, 0, 0),
    patch_roi: Sequence[PerSample] = (0, 0, 0, 0),
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Pastes the window `crop_roi` of the first input onto the second, at `patch_roi`.

    Both are x, y, width and height. Nothing is scaled, so the width and height in `patch_roi` are
    the window's, or 0. What lies outside either image is left out. The inputs may differ in size.
    Annotations follow the second.
    """

def crop_mirror_normalize(
    images: Edge,
    *,
    mean: PerSample | Sequence[PerSample] = 0.0,
    std: PerSample | Sequence[PerSample] = 1.0,
    mirror: PerSample | None = 0,
    crop_pos_x: PerSample = 0.5,
    crop_pos_y: PerSample = 0.5,
    image_type: Color | str | None = None,
    crop: PerSample | Sequence[PerSample] | None = None,
    crop_h: PerSample = 0,
    crop_w: PerSample = 0,
    crop_d: int = 1,
    pad_if_needed: bool = False,
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Crops, mirrors and normalises in one op. It is the usual last op before a model.

    The crop takes the arguments of `crop`, and is left out if no size is given. The samples whose
    `mirror` is not 0 are flipped from left to right, and `mirror=None` tosses a coin. Each value
    then becomes (x - mean) / std, as float32 by default.

    `mean` and `std` are one number or one for each channel, on the input's scale. That is 0 to 255
    for uint8, so torchvision's must be multiplied by 255. With `pad_if_needed`, `fill_value` is on
    that scale too, and is normalised with the image. rocAL's `image_type` is accepted and ignored.
    """

def crop_offset(
    images: Edge,
    *,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Gives how much crops have cut off the top and the left of each image, as int64 [top, left].

    Both are counted in the pixels of `images`: after any resize, and on the side that is now the
    left if there was a mirror. Padding counts as negative. SDXL calls this `crops_coords_top_left`.
    """

def cutmix(
    images: Edge,
    labels: Edge,
    *,
    num_classes: int | None = None,
    alpha: float = 1.0,
    probability: PerSample = 1.0,
    name: str | None = None,
) -> tuple[Edge, Edge]:
    """CutMix: pastes a rectangle of the image before it in the batch into each image.

    The arguments and the results are those of `mixup`. The rectangle comes from the same place in
    the other image, and its centre is drawn uniformly. It has the image's aspect ratio, and covers
    the share of the area that `mixup` would give the other image. It is cut off at the image's
    edges, and the labels are mixed by the area that is left.
    """

def cutmix_or_mixup(
    images: Edge,
    labels: Edge,
    *,
    num_classes: int | None = None,
    cutmix_alpha: float = 1.0,
    mixup_alpha: float = 1.0,
    cutmix_probability: float = 0.5,
    probability: PerSample = 1.0,
    name: str | None = None,
) -> tuple[Edge, Edge]:
    """Chooses between `cutmix` and `mixup` for each sample. Returns images and soft labels.

    A sample is mixed with the given `probability`. It then gets `cutmix` with `cutmix_probability`,
    and else `mixup`. `cutmix_alpha` and `mixup_alpha` are the `alpha` of each. `labels` and
    `num_classes` are as in `mixup`.
    """

def detection_mixup(
    images: Edge,
    *,
    alpha: float = 32.0,
    probability: PerSample = 1.0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Blends each image with another of its batch. `follow` then gives it the objects of both.

    The images must have one size. An image's own share is drawn from Beta(alpha, alpha), with
    `alpha` from 1e-6 to 1e6. The default is Ultralytics', and gives shares near a half.
    `probability` is the chance that an image is blended at all. Partners are chosen as in `mosaic`.
    A mask image that follows becomes the mask of the image with the larger share.
    """

def dilate(
    images: Edge,
    *,
    kernel_size: int = 3,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Grows the bright areas: each value becomes the greatest in the square around it.

    The square is `kernel_size` pixels a side, which is odd and at most 31. Each channel is filtered
    by itself, and what lies outside the image does not count.
    """

def equalize(
    images: Edge,
    *,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Flattens the histogram of each channel of each image or frame, as Pillow does.

    Values first go to the nearest of 256 levels, whatever the dtype. A channel with fewer than 255
    pixels below its highest level is not changed beyond that.
    """

def erase(
    images: Edge,
    *,
    anchor: Sequence[float],
    shape: Sequence[float],
    num_boxes: int | Sequence[int] | None = None,
    fill_value: float | Sequence[float] = 0,
    anchor_box_info: None = None,
    colors: None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Fills the rectangles that you list. For random ones, see `random_erasing`.

        fn.erase(images, anchor=[10, 20], shape=[30, 40], fill_value=[255, 0, 0])

    `anchor` has the x and y of each rectangle's top left corner, and `shape` its width and height.
    Every sample gets all the rectangles, up to 32. If `num_boxes` has a count for each place in the
    batch, the first sample takes the first so many from the lists, the second the next, and so on.

    `fill_value` runs from 0 for black, as in `warp_affine`. It has one colour for all, one for each
    rectangle, or one for each sample, and the first of these that fits its length counts. A colour
    is one number, or a number for each channel.

    rocAL does not implement `anchor_box_info` and `colors`, so they are refused.
    """

def erode(
    images: Edge,
    *,
    kernel_size: int = 3,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Shrinks the bright areas: each value becomes the least in the square around it.

    `kernel_size` is as in `dilate`.
    """

def exposure(
    images: Edge,
    *,
    exposure: PerSample | None = 0.5,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Changes the exposure by a number of stops: x * 2 ** exposure, saturated.

    `exposure` is from -64 to 64, and a negative one darkens. None draws it from 0.15 to 0.95.
    """

def external_source(
    source: Any = None,
    device: str | None = None,
    color_format: Color | str | None = None,
    random_shuffle: bool | None = None,
    mode: str | None = None,
    max_width: int | None = None,
    max_height: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch_repeated: bool | None = None,
    stick_to_shard: bool | None = None,
    shard_size: int | None = None,
    *,
    samples: Any = None,
    kinds: Any = None,
    dtypes: Any = None,
    num_workers: int | None = None,
    name: str | None = None,
    shuffle_block_size: int | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    pad_last_batch: bool | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> Any:
    """Reads samples from Python. Returns an edge for each field, arranged as in a sample.

        files, labels = fn.external_source(samples=[("a.jpg", 0), ("b.jpg", 1)])

    `samples` is a data set with `__getitem__` and `__len__`, an iterable, or a generator function.
    A DataFrame is read by rows.

    What each field holds is inferred from the first few samples. To say it yourself, pass `kinds`
    or `dtypes`, arranged like a sample. The kinds are "file", "image", "rgb_image", "planar_image",
    "mask", "array", "list" and "text".

    `num_workers` takes a data set's samples in that many processes, as DataLoader does. They come
    in order, and the global random generators are seeded for each sample.

    rocAL's scripts pass `source` instead, which is an iterator of whole batches, and get (images,
    labels). Its `mode` says whether the images are paths, encoded files or raw pixels. They have
    the colours of `color_format`, and sizes up to `max_width` and `max_height`. See
    docs/external-source.md.
    """

def fish_eye(
    images: Edge,
    *,
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Bulges the middle of an image, as a fish-eye lens does.

    With both sides running from -1 to 1, a pixel at radius r takes the nearest pixel at radius
    (r + 1 - sqrt(1 - r * r)) / 2. Beyond r = 1 is `fill_value`, as in `warp_affine`. Of the
    annotations, only mask images can follow.
    """

def flip(
    images: Edge,
    *,
    horizontal: PerSample | None = 0,
    vertical: PerSample | None = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Mirrors images: from left to right with `horizontal`, and upside down with `vertical`.

    Each is 1 to flip every sample, None to flip half of them at random, or an edge such as
    `fn.random.coin_flip()` to flip those for which it is not 0. At least one of them must be given.
    """

def fog(
    images: Edge,
    *,
    intensity_factor: PerSample | None = 0.5,
    gray_factor: PerSample | None = 0.5,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Adds fog: it fades the colours, and lays random pale clouds over the picture.

    Each pixel is first blended towards its luma by `gray_factor`. The clouds' share is then
    `intensity_factor` where they are thinnest, and up to 0.4 more where they are thickest. They are
    75 to 95% of white.

    Both factors are from 0 to 1. None draws `intensity_factor` from 0.1 to 0.5, and `gray_factor`
    from 0.2 to 0.8.
    """

def follow(
    images: Edge,
    *annotations: Edge,
    min_visibility: float = 0.0,
    min_size: float = 0.0,
    min_warped_area: float = 0.0,
    max_aspect_ratio: float | None = None,
    fill_value: float = 0,
    flip_pairs: Sequence[Sequence[int]] | None = None,
    name: str | None = None,
) -> Any:
    """Moves annotations through every geometric op that made `images`, cropped decodes included.

        boxes, labels = fn.follow(images, boxes, labels)

    It returns an edge for each annotation, in order, or for just one that edge itself. They may be
    boxes, keypoints, polygons, a reader's masks, mask images, and other lists with an item for each
    object, such as labels. After a mosaic, each list has the objects of all four images.

    Boxes are clipped to the image. An object is dropped from all the lists together if nothing is
    left of its box, if less than `min_visibility` of its area is, or if a side ends up below
    `min_size` pixels. It is also dropped if its long side is over `max_aspect_ratio` times its
    short one, or if a warp leaves less than `min_warped_area` of the area that its zoom alone would
    give. Ultralytics has `min_size=2, min_warped_area=0.1, max_aspect_ratio=100`.

    Masks take the nearest pixel. Mask images get `fill_value` where the image gets padding or fill.

    `flip_pairs` are the keypoints that change places in a mirror, as in `as_keypoints`. They are
    needed for a reader's keypoints whose names do not tell left from right.
    """

def gain(
    sound: Edge,
    *,
    gain_db: PerSample | tuple[float, float] | list[float],
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Multiplies a waveform by 10 ** (gain_db / 20). Nothing is clipped.

    `gain_db` is a number, an edge, or a [lower, upper] range to draw from for each sample.
    """

def gamma_correction(
    images: Edge,
    *,
    gamma: PerSample | None = 0.5,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Applies a gamma curve: white * (x / white) ** gamma.

    `gamma` is at least 0. Below 1 it brightens, and above 1 it darkens. None draws it from 0.3 to
    7. Integer results are rounded down, and floats are first clamped to 0 to 1.
    """

def gaussian_blur(
    images: Edge,
    *,
    kernel_size: int | Sequence[int],
    sigma: PerSample | Sequence[float] = (0.1, 2.0),
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Blurs an image with a Gaussian.

    `kernel_size` is one number or (height, width), each odd and at most 127. `sigma` is the
    standard deviation in pixels, and the same for both axes. A pair is a range to draw it from
    uniformly, for each sample. Past its edges the image is reflected about its outermost pixels, as
    often as it takes.
    """

def gaussian_filter(
    images: Edge,
    *,
    stddev: PerSample | None = None,
    kernel_size: int = 3,
    border_type: ImageBorder | str = ImageBorder.REPLICATE,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Blurs an image with a Gaussian, as `gaussian_blur` does, but with rocAL's arguments.

    `stddev` is the standard deviation in pixels, and None draws it from 0.01 to 64. `kernel_size`
    is odd, and at most 127.

    `border_type` says what lies outside: REPLICATE repeats the outermost pixels, CONSTANT is black,
    and REFLECT_NO_EDGE is the reflection that `gaussian_blur` uses.
    """

def gaussian_noise(
    images: Edge,
    *,
    mean: PerSample = 0.0,
    stddev: PerSample = 0.1,
    seed: int = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Adds Gaussian noise, which is stronger where the image is brighter.

    With x running from 0 for black to 1 for white, a value becomes x + sqrt(x) * n, clamped. Each
    value has its own n, from a normal distribution with that `mean` and `stddev`. As in rocAL, the
    square root keeps black pixels black. Another `seed` gives other noise.
    """

def geometry(
    images: Edge,
    *,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Gives the float32 [3, 3] matrix that takes a point of the original image to `images`.

    It multiplies the column (x, y, 1), and its inverse maps predictions back. After a perspective
    warp, divide by the third number. Coordinates are those of `follow`, so the original's are in
    the upright image unless the decoder has `adjust_orientation=False`.

    It is refused where no single matrix is true, as after a mosaic, MixUp or a lens.
    """

def grayscale(
    images: Edge,
    *,
    num_output_channels: int | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Converts to grey: 0.299 R + 0.587 G + 0.114 B, where R is the first channel.

    `num_output_channels` is 1 or 3. By default it is the input's, where torchvision's is 1, so that
    the op can be a branch of `random_apply`. An image with one channel is grey already.
    """

def grid_mask(
    images: Edge,
    *,
    tile_width: PerSample = 16,
    grid_ratio: PerSample = 0.5,
    grid_angle: PerSample = 0.0,
    translate_x: PerSample = 0,
    translate_y: PerSample = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Blackens a square in the corner of each tile of a grid, as GridMask does.

    A tile is `tile_width` pixels a side, and its square `grid_ratio` of that. With the sine and
    cosine of `grid_angle`, in radians, the pixel (x, y) lies on the grid at
    (x * cos - y * sin - translate_x, x * sin + y * cos - translate_y). Nothing is random, so give
    it draws to vary the grid.
    """

def hsv_jitter(
    images: Edge,
    *,
    hue: PerSample = 0.015,
    saturation: PerSample = 0.7,
    value: PerSample = 0.4,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Changes H, S and V at random, as Ultralytics does with `hsv_h`, `hsv_s` and `hsv_v`.

    The hue moves either way by up to `hue` of a full turn. S is scaled by a factor within 1 plus or
    minus `saturation`, and V likewise by `value`, and both are clamped. Each argument is from 0 to
    1, and each draw is uniform. Grey images have only a value to change.
    """

def hue(
    images: Edge,
    *,
    hue: PerSample | None = None,
    seed: int = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Turns each pixel's hue in HSV by `hue` degrees, from red towards green.

    None draws the angle from -359 to 359, and another `seed` gives other draws. The first channel
    counts as red, so BGR images turn the other way. Grey images stay as they are.
    """

def interleave(
    branches: Sequence[Any],
    *,
    weights: Sequence[float] | None = None,
    num_samples: int | None = None,
    name: str | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
) -> Any:
    """Mixes several data sets, each of which is a branch with its own readers and ops.

        files, labels = fn.interleave([(files_a, labels_a), (files_b, labels_b)], weights=[7, 3])

    Each of `branches` is an edge, or a tuple or dict of edges and constants. All must have the same
    form, and the result has that form too. A branch's share of the rows is in proportion to its
    number in `weights`, or by default to its length. An epoch has `num_samples` rows, by default as
    many as the branches have together. Each reader's own arguments decide the order of its samples.
    See docs/samplers.md.
    """

def invert(
    images: Edge,
    *,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Makes the negative of an image.

    A value x becomes 255 - x in uint8, -1 - x in int8, 65535 - x in uint16 and 1 - x in floats.
    """

def jitter(
    images: Edge,
    *,
    kernel_size: PerSample | None = None,
    seed: int = 0,
    fill_value: float = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Replaces each pixel by a random one from the square of `kernel_size` pixels around it.

    A square with an even side reaches one pixel further down and to the right. `kernel_size` is
    from 1 to 32768, and None draws it from 2 to 5. Another `seed` picks other pixels.

    A pick outside the image takes the nearest pixel inside, so rocAL's `fill_value` is accepted and
    ignored. Annotations stay as they are.
    """

def jpeg_compression_distortion(
    images: Edge,
    *,
    quality: PerSample = 75,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Adds the artefacts that saving as a JPEG would, at a `quality` from 1 to 100.

    The image is converted to YCbCr 4:2:0, and each 8x8 block's cosine transform is quantised with
    the standard tables. Those are multiplied by 50 / quality below 50 and else by 2 - quality / 50,
    and kept from 1 to 255. As in rocAL, the arithmetic is in floats and each chroma value is
    repeated, so the result looks like a real JPEG's but differs from it. The first channel counts
    as red.
    """

def lens_correction(
    images: Edge,
    *,
    camera_matrix: Sequence[PerSample] | None = None,
    distortion_coeffs: Sequence[PerSample] | None = None,
    strength: PerSample | None = None,
    zoom: PerSample | None = None,
    interpolation_type: Interpolation | str | int | None = None,
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Undoes a lens's distortion, as OpenCV's `undistort` does.

    `camera_matrix` is [fx, cx, fy, cy] in pixels, and `distortion_coeffs` is [k1, k2, p1, p2, k3].
    Each number may be an edge, and either list may be a list of lists, with one for each place in
    the batch. Without the first list, the centre is the image's and both focal lengths are half its
    diagonal. Without the second, nothing changes.

    Instead of the coefficients, older scripts give `strength` and `zoom`, by default 0 and 1. With
    the radius r in focal lengths, a pixel then reads at zoom * atan(strength * r) / strength.

    `interpolation_type` and `fill_value` are as in `warp_affine`, but with LINEAR the picture fades
    into the fill over one pixel. Of the annotations, only mask images can follow.
    """

def letterbox(
    images: Edge,
    *,
    size: PerSample | Sequence[PerSample],
    stride: int | None = None,
    scale_up: bool = True,
    center: bool = True,
    fill_value: PerSample | Sequence[PerSample] | None = None,
    interpolation_type: Interpolation | str | int | None = None,
    antialias: bool | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Resizes to fit `size` with the same aspect ratio, and pads the rest, as Ultralytics does.

    `size` is (height, width), or one number for both. With a `stride`, whole multiples of it are
    left off the padding, so 480x640 pixels stay as they are at `size=640, stride=32`. With
    `scale_up=False` a small image is only padded. With `center=False` the picture is at the top
    left.

    `fill_value` is one level, or one for each channel. By default it is the grey that is 114 in
    uint8. `interpolation_type` and `antialias` are as in `resize`, but the default is "linear"
    without antialiasing, as in OpenCV.
    """

def log(
    data: Edge,
    *,
    output_datatype: DType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Takes the natural logarithm, ln |x|, of each value of images or numbers.

    The result is float32, or float16 for a float16 input, unless `output_datatype` is given. As in
    rocAL, 0 gives -103.28, which is the logarithm of the least positive float32, and int8 has 128
    added first.
    """

def log1p(
    data: Edge,
    *,
    output_datatype: DType | str = DType.FLOAT32,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Works out ln(1 + |x|) for each value of images or numbers, as `output_datatype`.

    As in rocAL, the sign of x is dropped. On images the error is within 1e-6, or a millionth of the
    result if that is more.
    """

def lut(
    images: Edge,
    *,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Does what `invert` does, because rocAL's op of this name always uses that look-up table.
    """

def magnitude(
    images: Edge,
    other: Edge,
    *,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Combines two images, such as the gradients along x and y, into sqrt(a * a + b * b).

    a is a value of `images`, and b that of `other` in the same place. The result is saturated. The
    inputs must match as in `blend`.
    """

def median_filter(
    images: Edge,
    *,
    kernel_size: int = 3,
    border_type: ImageBorder | str = ImageBorder.REPLICATE,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Replaces each value by the median of the square of `kernel_size` pixels a side around it.

    `kernel_size` is odd, and at most 9. Each channel is filtered by itself. `border_type` says what
    lies outside the image, as in `gaussian_filter`.
    """

def mel_filter_bank(
    spectra: Edge,
    *,
    nfilter: int = 128,
    sample_rate: float | None = None,
    freq_low: float = 0.0,
    freq_high: float = 0.0,
    mel_formula: MelScale | str = MelScale.SLANEY,
    normalize: bool = True,
    output_datatype: DType | str = DType.FLOAT32,
    bytes_per_sample_hint: Sequence[int] = (),
    seed: int = -1,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Turns a spectrogram into a mel spectrogram with `nfilter` bins.

    Each is the sum of the input's bins under a triangle. The triangles are evenly spaced in mels,
    from `freq_low` to `freq_high` hertz, where a `freq_high` of 0 means half of the rate.
    `sample_rate` is that of the waveform by default. `mel_formula` is "slaney" or "htk".
    `normalize` gives each triangle an area of 1. The defaults give librosa's and Whisper's filters.
    """

def mfcc(
    spectra: Edge,
    *,
    n_mfcc: int = 20,
    normalize: bool = True,
    lifter: float = 0.0,
    output_dtype: DType | str = DType.FLOAT32,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """The first `n_mfcc` cepstral coefficients of a mel spectrogram that is in decibels.

    Coefficient k of a frame x with n bins is the sum of x[i] * cos(pi * k * (i + 0.5) / n).
    `normalize` makes that transform orthonormal, as librosa and torchaudio do. A `lifter` L then
    multiplies it by 1 + L / 2 * sin(pi * (k + 1) / L).
    """

def mixup(
    images: Edge,
    labels: Edge,
    *,
    num_classes: int | None = None,
    alpha: float = 1.0,
    probability: PerSample = 1.0,
    name: str | None = None,
) -> tuple[Edge, Edge]:
    """MixUp: blends each image with the one before it in the batch. Returns images and soft labels.

    The first image is blended with the last, and sequences are mixed frame by frame. The images
    must have one size. An image's own share is drawn from Beta(alpha, alpha), with `alpha` from
    1e-6 to 1e6. Each sample has its own draw, where torchvision has one for the batch.

    `probability` is the chance that a sample is mixed. One that stays as it is may still be mixed
    into the next.

    `labels` are integers below `num_classes`, or float vectors of that length. Vectors whose length
    the graph knows, such as `one_hot`'s, need no `num_classes`. The soft labels are float32
    vectors.
    """

def mosaic(
    images: Edge,
    *,
    size: PerSample,
    probability: PerSample = 1.0,
    fill_value: PerSample | Sequence[PerSample] | None = None,
    interpolation_type: Interpolation | str | int | None = None,
    antialias: bool | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Joins each image with three others of its batch, as Ultralytics does.

    Every image is first resized so that its long side is `size`. The four then meet at a random
    point in the middle half of a square of twice that side, with the sample's own at the top left.
    `random_affine(size=size)` usually comes next. `probability` is the chance of a mosaic, and
    otherwise an image is only resized.

    Filler and the stand-ins of bad samples never appear in another sample's mosaic. If fewer than
    three other images are left, some repeat. `fill_value`, `interpolation_type` and `antialias` are
    as in `letterbox`.
    """

def non_linear_blend(
    images: Edge,
    other: Edge,
    *,
    stddev: PerSample | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Blends two images so that the first shows in the middle, and `other` towards the edges.

    It is `blend` with the ratio exp(-d * d / (2 * stddev * stddev)), where d is a pixel's distance
    from the pixel (width // 2, height // 2). `stddev` is in pixels. As in rocAL, None draws it from
    0.05 to 0.5, which leaves next to nothing of the first image.
    """

def nonsilent_region(
    sound: Edge,
    *,
    cutoff_db: PerSample = -60.0,
    reference_power: float = 0.0,
    window_length: int = 2048,
    reset_interval: int = 8192,
    name: str | None = None,
    device: str | None = None,
) -> tuple[Edge, Edge]:
    """Finds the part of a mono waveform between its leading and its trailing silence.

    Returns its start and its length in samples, each as int32 [1], for `fn.slice`. The power at a
    time is the mean square of the `window_length` samples that end there. A window is loud enough
    if its power, in decibels relative to `reference_power`, is at least `cutoff_db`. A
    `reference_power` of 0 means the waveform's peak power. The region covers every window that is
    loud enough. If none is, both results are 0.
    """

def nop(
    data: Edge,
    *,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Passes its input on as `copy` does, but an output of numbers or text may share its memory.
    """

def normalize(
    data: Edge,
    *,
    axes: Sequence[int] = (),
    mean: PerSample | Sequence[PerSample] = (),
    stddev: PerSample | Sequence[PerSample] = (),
    scale: float = 1.0,
    shift: float = 0.0,
    output_datatype: DType | str = DType.FLOAT32,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Standardises images or arrays: (x - mean) / stddev * scale + shift, as `output_datatype`.

    If `mean` or `stddev` is left out, it is measured over the `axes` of each sample. The measured
    deviation is the population's, about the sample's own mean, and where it is 0 nothing is
    divided. If given, each is a number, or a flat list with one for each place along the axes that
    are not in `axes`, such as one for each channel. The op works on values as they are stored.

    Axes are counted in layout order, without the batch's. By default they are all, but for the
    channels if a list is given. An array whose layout names no channels has them last.

    For images `axes` are the height and width, with or without the channels, and each frame of a
    sequence is measured by itself. Their `mean` and `stddev` may also be per-sample edges.
    """

def one_hot(
    labels: Edge,
    *,
    num_classes: int,
    dtype: DType | str = DType.FLOAT32,
    on_value: float = 1.0,
    off_value: float = 0.0,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Turns each integer label into a vector of `num_classes` numbers of `dtype`.

    The vector has `on_value` in the label's column, and `off_value` in the others. A label outside
    0 to num_classes - 1 is a bad sample. rocAL's iterators give one-hot labels if the graph has
    this node.
    """

def one_of(
    images: Edge,
    functions: Sequence[Callable[[Edge], Edge] | None],
    *,
    weights: Sequence[float] | None = None,
    name: str | None = None,
) -> Edge:
    """Picks one of `functions` at random for each sample, and applies it to `images`.

        images = fn.one_of(images, [None, fn.equalize, fn.invert], weights=[2, 1, 1])

    None leaves a sample as it is. The chances are equal, or in proportion to `weights`, which has a
    number for each function. The functions are as in `random_apply`, but need only agree with each
    other in dtype, layout and number of channels and frames. A sequence's frames go together.
    """

def pad(
    images: Edge,
    *,
    size: int | Sequence[int] | None = None,
    align: int | Sequence[int] = 1,
    border: int | Sequence[int] = 0,
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Pads each image to the size of the largest in its batch, so that they can be stacked.

    The padding goes at the bottom and the right, and the ROI marks the picture. With
    `size=(height, width)` it pads to at least that instead, whatever else is in the batch, and
    `size=0` leaves each image its own size. `border` first adds that many pixels on every side, and
    `align` last rounds the size up to a multiple. Each is one number or a (vertical, horizontal)
    pair. `fill_value` is stored as it is, in the output's dtype.

    It also takes lists, such as boxes, and other numbers whose shape varies. They are padded at the
    end of each axis, to the longest of the batch. For them `size` and `align` are for the first
    axis, or are lists for the first few. A sample that is longer than `size` is a bad sample.
    `fn.shapes` gives the lengths before the padding.
    """

def padding_mask(
    images: Edge,
    *,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Gives a uint8 [height, width] mask that is 1 where `pad` or `letterbox` padded `images`.

    It is 0 on the picture. That is DETR's mask, and Hugging Face's `pixel_mask` is the opposite.
    Crops, flips and resizes may come after the padding, but warps and mosaics may not.
    """

def peek_image_shape(
    files: Edge,
    *,
    adjust_orientation: bool | None = None,
    dtype: DType | str = DType.INT64,
    image_type: Color | str = Color.RGB,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Reads [height, width, channels] from each file's header, without decoding the image.

    The channels are those that decoding to `image_type` would give. The size is that of the upright
    image if the files' decoder turns it upright, unless `adjust_orientation` says otherwise.
    `dtype` is int64, int32 or float32.
    """

def perspective(
    images: Edge,
    *,
    start_points: Sequence[Sequence[PerSample]],
    end_points: Sequence[Sequence[PerSample]],
    interpolation_type: Interpolation | str | int | None = None,
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Warps so that four (x, y) `start_points` land on the `end_points`, as torchvision does.

    `interpolation_type` is "linear", the default, "nearest" or "cubic". What lies outside the image
    is `fill_value`, as in `warp_affine`.
    """

def phase(
    images: Edge,
    other: Edge,
    *,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Combines two images into the angle atan(a / b), from black for 0 to white for 90 degrees.

    a is a value of `images`, and b that of `other` in the same place. If both are black, so is the
    result. The inputs must match as in `blend`.
    """

def pixelate(
    images: Edge,
    *,
    pixelate_percent: PerSample = 50.0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Shrinks an image, and enlarges it to its own size again by repeating pixels.

    Each side shrinks to side * (100 - pixelate_percent) // 100, and at least 1, by linear
    interpolation without antialiasing. `pixelate_percent` is from 0 to 100. Annotations stay as
    they are.
    """

def pointwise(
    images: Edge,
    code: str,
    *,
    params: dict[str, PerSample] | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Runs a few statements of HIP C++ on each pixel, in the same pass as the ops around it.

    `code` changes `float pixel[kChannels]`. Its values are on the input's scale, except that int8
    is shown as 0 to 255. It can read the ints `x`, `y`, `width` and `height` of the op's input, and
    call C's maths functions. Each of `params`, a number or an edge, is a float of that name:

        fn.pointwise(images, "for (float& v : pixel) v = gain * sqrtf(v);", params={"gain": 16})

    An integer result is rounded and saturated. The code is compiled for the first batch, and
    cached: on the CPU by `c++`, or the compiler that `CXX` names. A mistake in it is a DeviceError
    with the node and the line. The code is trusted, as the rest of your program is.
    """

def posterize(
    images: Edge,
    *,
    bits: PerSample | None = None,
    num_bits: PerSample | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Keeps the top `bits` of each value, from 0 to 8 and by default 4, and clears the rest.

    A float is rounded down to a multiple of 2 ** -bits, from 0 to 1 - 2 ** -bits. An edge's values
    are rounded down to whole bits. `num_bits` is rocAL's name for `bits`.
    """

def preemphasis_filter(
    sound: Edge,
    *,
    border: AudioBorder | str = AudioBorder.CLAMP,
    preemph_coeff: PerSample = 0.97,
    output_dtype: DType | str = DType.FLOAT32,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Lifts the high frequencies of each channel: y[t] = x[t] - preemph_coeff * x[t - 1].

    `border` says what comes before the first sample: x[0] for CLAMP, x[1] for REFLECT, and 0 for
    ZERO.
    """

def python_function(
    *inputs: Edge,
    function: Callable[..., Any],
    num_outputs: int | None = None,
    outputs: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    batch_processing: bool = False,
    pass_rng: bool = False,
    keeps_geometry: bool = False,
    num_workers: int | None = None,
    output_dims: Sequence[int] | None = None,
    dtype: DType | str | None = None,
    layout: Layout | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Any:
    """Calls your own Python `function` on each sample. See docs/extending.md.

        images = fn.python_function(images, function=lambda image: 255 - image)

    The function gets an argument for each input. Images, sequences, numbers, lists and masks arrive
    as NumPy arrays, single numbers as NumPy scalars, text as str, and an encoded file as its uint8
    bytes. bfloat16 arrives as float32. They are copies, which the function may change or keep. With
    `pass_rng` it also gets `rng=`, a NumPy Generator that depends on the seed, the epoch, the
    sample and the node's name alone.

    It returns one value, or a tuple of `num_outputs`, and this op returns as many edges. By default
    output i must be like input i, except that images and lists may have any size. To return
    something else, give `outputs` a dict for each output. Its keys are `dtype`; `shape`, with None
    for a side that varies; and `layout`, which makes it images. A `shape` without a `layout` is
    numbers, or text if the dtype is "str". Results are converted between floats, and from integers
    that fit, but an image is never converted between integers and floats.

    An exception or a result that does not fit is a bad sample. So is a sequence whose frames differ
    in size. Annotations can follow the images only if `keeps_geometry` promises that every pixel
    stays in its place. Without it, annotations that the function returns belong to its first
    output, if that is images.

    With `batch_processing` it is called once a batch. An input is then one array if the graph gives
    all samples one shape, and else a list. `rng` is a list, and each result is an array or a list
    with an item for each sample. An exception, or a result that does not fit its output, is then a
    DataError even with on_error="skip".

    The function runs ahead of the loop, and may be called again for the same sample. By default it
    runs on the thread that iterates. With `num_workers` it runs in that many forked processes, and
    before each call rocal seeds the global generators of Python, NumPy and PyTorch, and those that
    the function keeps. So any number of workers gives the same batches. That includes 0, which
    seeds in the same way but runs in this process. `device` is accepted and ignored.

    rocAL's scripts give `output_dims`, `dtype` or `layout` in place of `outputs`. With any of
    these, the function gets its one input as one array, padded with zeros to the batch's largest
    sample, and returns one array. `output_dims` is the shape of a sample's result. Without it, the
    padding is cut off again. A `dtype` or `layout` that is left out is the input's.
    """

def rain(
    images: Edge,
    *,
    rain: PerSample | None = None,
    rain_width: PerSample = 0,
    rain_height: PerSample = 0,
    rain_transparency: PerSample | None = None,
    rain_slant_angle: PerSample = 0.0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Adds streaks of rain, and darkens the picture between them.

    `rain` sets the number of streaks, which is about 0.004 * rain * width * height. They are drawn
    at random on a black layer, at level 200 of 255. The result is (1 - t) * x + t * layer, where t
    is `rain_transparency`, from 0 to 1.

    A streak is `rain_width` by `rain_height` pixels, where 0 means 1 wide and 16 high. It falls to
    the right by `rain_slant_angle` degrees, from -80 to 80. Streaks never overlap, so they end by
    covering the layer as `rain` grows.

    None draws `rain` from 0.15 to 0.95, and `rain_transparency` from 0.2 to 0.3.
    """

def rand_augment(
    images: Edge,
    *,
    config: str | None = None,
    num_ops: int | None = None,
    magnitude: PerSample | None = None,
    num_magnitude_bins: int | None = None,
    interpolation_type: Interpolation | str | int | None = None,
    fill_value: PerSample | Sequence[PerSample] | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """RandAugment: torchvision's, or timm's if given a `config` such as "rand-m9-mstd0.5-inc1".

    torchvision's applies `num_ops` of `trivial_augment`'s ops in turn: 2 by default, and up to 32.
    Each op and its sign is drawn afresh for each sample. All have the strength `magnitude`, from 0
    to num_magnitude_bins - 1, by default 9 with 31 bins. The greatest is a shear by 0.3, a
    translation by 150 / 331 of the side, a rotation by 30 degrees, a factor of 1 - 0.9 or 1 + 0.9,
    4 bits, or a threshold of black. `interpolation_type` and `fill_value` are as in
    `trivial_augment`.

    A `config` takes the place of those three numbers, and docs/operators.md explains it. The fill
    is then grey by default, and the interpolation "random": LINEAR or cubic, drawn for each warp.
    """

def random_affine(
    images: Edge,
    *,
    degrees: PerSample = 0.0,
    translate: PerSample = 0.1,
    scale: PerSample | Sequence[float] = (0.5, 1.5),
    shear: PerSample = 0.0,
    perspective: PerSample = 0.0,
    size: PerSample | Sequence[PerSample] | None = None,
    fill_value: PerSample | Sequence[PerSample] | None = None,
    interpolation_type: Interpolation | str | int | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Zooms, rotates, shears and shifts at random, as Ultralytics' `RandomPerspective` does.

    The zoom is drawn from the range `scale`. One number is the zoom itself, so Ultralytics'
    `scale=0.5` is (0.5, 1.5) here. The rotation is up to `degrees` either way, and the shear along
    each axis up to `shear` degrees. `perspective`, such as 0.0005, is the limit on the first two
    numbers in the matrix's last row. All of these act about the image's middle.

    The result has the input's size, or else `size`: (height, width), or one number for both. The
    image's middle is shifted from the result's by up to `translate` times the width and the height.
    `fill_value` is as in `letterbox`, and `interpolation_type` as in `warp_affine`.
    """

def random_apply(
    images: Edge,
    function: Callable[[Edge], Edge],
    *,
    probability: PerSample = 0.5,
    name: str | None = None,
) -> Edge:
    """Applies `function` to each sample with the given `probability`, and leaves the others alone.

        images = fn.random_apply(images, fn.grayscale, probability=0.2)

    `function` takes the images and returns images. It is called once, now, to declare its ops.
    Those ops do no pixel work for the samples that skip them, but sizes and arguments are still
    checked for all. It may change the size, but not the dtype, the layout or the number of channels
    or frames.

    An edge of 0s and 1s as `probability` says which samples take it. A sequence's frames go
    together, unless the edge has a number for each frame.
    """

def random_bbox_crop(
    boxes: Edge | None = None,
    labels: Edge | None = None,
    *,
    thresholds: Sequence[float] | None = None,
    threshold_type: str = 'iou',
    all_boxes_above_threshold: bool = True,
    allow_no_crop: bool = True,
    scaling: Sequence[float] | None = None,
    aspect_ratio: Sequence[float] | None = None,
    crop_shape: Sequence[int] | None = None,
    shape_layout: str = '',
    num_attempts: int = 1,
    total_num_attempts: int = 0,
    adjust_orientation: bool | None = None,
    bbox_layout: str = '',
    ltrb: bool = True,
    input_shape: object = None,
    seed: int = 1,
    name: str | None = None,
    device: str | None = None,
) -> tuple[Edge, Edge, Edge, Edge | None]:
    """Draws SSD's random crop around an image's boxes, for `decoders.image_slice` to decode.

    It returns the window's (x, y) and its (width, height), in pixels, and then `boxes` and `labels`
    as they are. `follow` later keeps the boxes whose centres lie in the window. By default it takes
    the reader's boxes, and SSD's limits.

    It first draws one of `thresholds`, or with `allow_no_crop` perhaps the whole image. It then
    tries up to `num_attempts` windows. Each side is a share of the image's from the range
    `scaling`, and the width over the height lies in the range `aspect_ratio`. Or all windows have
    the size `crop_shape`, which is (width, height) unless `shape_layout` is "HW".

    A window passes if it holds a box's centre, and the boxes reach the threshold: all of them with
    `all_boxes_above_threshold`, and else any one. `threshold_type` is "iou", or "overlap" for the
    share of the box that the window covers. If no window passes, it starts again with another
    threshold. After `total_num_attempts` windows, or by default 100 rounds, it takes the whole
    image, or any window of `crop_shape`.

    Another `seed` gives other windows. `adjust_orientation` is as in `as_boxes`. `bbox_layout`,
    `ltrb` and `input_shape` are ignored, because boxes know their own layout and image.
    """

def random_crop(
    images: Edge,
    *,
    crop_area_factor: PerSample | Sequence[float] | None = (0.08, 1.0),
    crop_aspect_ratio: PerSample | Sequence[float] | None = (0.75, 1.333333),
    crop_pos_x: PerSample | Sequence[float] | None = None,
    crop_pos_y: PerSample | Sequence[float] | None = None,
    crop_pox_x: PerSample | Sequence[float] | None = None,
    crop_pox_y: PerSample | Sequence[float] | None = None,
    num_attempts: int = 20,
    all_boxes_above_threshold: bool = True,
    allow_no_crop: bool = True,
    ltrb: bool = True,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Crops a random window, as `resize_crop` does, but does not resize it.

    `crop_area_factor` is the window's share of the image's area, and `crop_aspect_ratio` its width
    over its height. `crop_pos_x` and `crop_pos_y` place it as in `crop`, and None draws them from
    0.01 to 0.99. Each of the four is a number, an edge, or a pair to draw between. It makes up to
    `num_attempts` draws, from 1 to 1000, to find a window that fits.

    `crop_pox_x` and `crop_pox_y` are rocAL's spellings of the position.
    `all_boxes_above_threshold`, `allow_no_crop` and `ltrb` are accepted and ignored:
    `ssd_random_crop` is the crop that looks at boxes.
    """

def random_erasing(
    images: Edge,
    *,
    probability: PerSample = 0.5,
    scale: Sequence[float] = (0.02, 0.33),
    ratio: Sequence[float] = (0.3, 3.3),
    value: PerSample | Sequence[PerSample] | str = 0,
    max_count: int = 1,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Erases a random rectangle with the given `probability`, as torchvision's RandomErasing does.

    The rectangle's share of the image's area is drawn uniformly from the range `scale`, and its
    height over its width log-uniformly from the range `ratio`. If ten draws do not fit, nothing is
    erased.

    It is filled with `value`: one number, or one for each channel. `value="random"` gives standard
    normal noise, which suits normalised images, and "random_color" gives one such colour for the
    whole rectangle.

    With `max_count`, up to 32, an erased image has from 1 to that many rectangles, as in timm. The
    area of each is divided by their number.
    """

def random_perspective(
    images: Edge,
    *,
    distortion_scale: PerSample = 0.5,
    probability: PerSample = 0.5,
    interpolation_type: Interpolation | str | int | None = None,
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Applies a random `perspective` warp with the given `probability`.

    Each corner moves inwards by up to `distortion_scale` of the way to the middle.
    `interpolation_type` and `fill_value` are as in `perspective`.
    """

def random_resized_crop(
    images: Edge,
    *,
    size: PerSample | Sequence[PerSample] | None = None,
    random_area: Sequence[float] | None = None,
    random_aspect_ratio: Sequence[float] | None = None,
    num_attempts: int = 10,
    resize_width: PerSample | None = None,
    resize_height: PerSample | None = None,
    crop_area_factor: Sequence[float] | None = None,
    crop_aspect_ratio: Sequence[float] | None = None,
    interpolation_type: Interpolation | str | int | None = None,
    antialias: bool | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Crops a random window and resizes it to `size`: (height, width), or one number for both.

    The window's share of the image's area is drawn uniformly from `random_area`, by default (0.08,
    1). Its width over its height is drawn log-uniformly from `random_aspect_ratio`, by default (3 /
    4, 4 / 3). If `num_attempts` draws do not fit, it is the largest window within those limits. Its
    place is uniform. `interpolation_type` and `antialias` are as in `resize`.

    rocAL's names work too: `resize_width` and `resize_height` for the size, and `crop_area_factor`
    and `crop_aspect_ratio` for the two ranges.
    """

def remap(
    images: Edge,
    *,
    row_remap: Any,
    col_remap: Any,
    dest_width: int = 0,
    dest_height: int = 0,
    interpolation_type: Interpolation | str | int | None = None,
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Warps an image by two tables of source positions, as OpenCV's `remap` does.

    The pixel (x, y) of the result reads the input at (col_remap[y, x], row_remap[y, x]). Each table
    has the result's shape, [height, width], or is a stack of such tables with one for each place in
    the batch. A flat list needs `dest_width` and `dest_height`, or images whose size the graph
    fixes.

    `interpolation_type` and `fill_value` are as in `warp_affine`. Of the annotations, only mask
    images can follow.
    """

def resample(
    sound: Edge,
    *,
    resample_rate: PerSample,
    input_rate: PerSample | None = None,
    quality: float = 50.0,
    output_datatype: DType | str = DType.FLOAT32,
    resample_hint: float = -1,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Changes a waveform's rate to `resample_rate`, in samples a second, without aliasing.

    n samples become ceil(n * resample_rate / input_rate). `input_rate` is known if the waveform
    comes from `fn.decoders.audio`. The filter is a sinc under a Hann window, whose cut-off is half
    of the lower rate. It has 16 lobes a side at a `quality` of 50, 3 at 0 and 64 at 100.
    """

def resize(
    images: Edge,
    *,
    scale: PerSample | Sequence[float] | None = None,
    resize_width: PerSample = 0,
    resize_height: PerSample = 0,
    resize_shorter: PerSample = 0,
    resize_longer: PerSample = 0,
    size: Sequence[PerSample] | Edge | None = None,
    max_size: int | Sequence[int] | None = None,
    scaling_mode: ScalingMode | str = ScalingMode.DEFAULT,
    interpolation_type: Interpolation | str | int | None = None,
    antialias: bool | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Resizes each image.

        fn.resize(images, size=(224, 224))
        fn.resize(images, resize_shorter=256)  # Keeps the aspect ratio.

    Give the size in one of three ways. `size=(height, width)`, which may be one edge of two
    numbers, is the same as `resize_height` and `resize_width`. `resize_shorter` sets the short
    side, and `resize_longer` the long one. `scaling_mode` says how an image of another shape is
    fitted to the size, and `max_size` caps the result: see docs/operators.md.

    `scale` multiplies both sides of that size, or of the image's own if none is given. It is a
    number, an edge, or a pair to draw between.

    `interpolation_type` names the filter. The default is Pillow's bilinear, or nearest for RAW
    images. Shrinking antialiases, unless the filter is "linear" or "nearest", or `antialias` is
    False.
    """

def resize_crop(
    images: Edge,
    *,
    crop_area_factor: PerSample | Sequence[float] | None = None,
    crop_aspect_ratio: PerSample | Sequence[float] | None = None,
    x_drift: PerSample | Sequence[float] | None = None,
    y_drift: PerSample | Sequence[float] | None = None,
    resize_width: PerSample = 0,
    resize_height: PerSample = 0,
    resize_shorter: PerSample = 0,
    resize_longer: PerSample = 0,
    size: Sequence[PerSample] | Edge | None = None,
    max_size: int | Sequence[int] | None = None,
    scaling_mode: ScalingMode | str = ScalingMode.DEFAULT,
    interpolation_type: Interpolation | str | int | None = None,
    antialias: bool | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Crops a random window and resizes it. The size and the filter are given as to `resize`.

    The window has `crop_area_factor` of the image's area, and its width over its height is
    `crop_aspect_ratio`. `x_drift` places it from 0 at the left to 1 at the right, so its left edge
    is round(x_drift * (width - its width)). `y_drift` does the same from top to bottom.

    Each of the four is a number, an edge, or a pair to draw between. None draws the area from 0.08
    to 0.99, the ratio from 0.75 to 1.333 and the drifts from 0.01 to 0.99. If five draws do not
    fit, it takes the largest window in the middle whose ratio lies within those that were drawn.
    """

def resize_crop_mirror(
    images: Edge,
    *,
    crop_w: PerSample = 0,
    crop_h: PerSample = 0,
    mirror: PerSample | None = 0,
    resize_width: PerSample = 0,
    resize_height: PerSample = 0,
    resize_shorter: PerSample = 0,
    resize_longer: PerSample = 0,
    size: Sequence[PerSample] | Edge | None = None,
    max_size: int | Sequence[int] | None = None,
    scaling_mode: ScalingMode | str = ScalingMode.DEFAULT,
    interpolation_type: Interpolation | str | int | None = None,
    antialias: bool | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Crops the top left `crop_w` by `crop_h` pixels, resizes them, and mirrors the result.

    The size and the filter are given as to `resize`. A side that is 0 or too large is the whole
    side. The samples whose `mirror` is not 0 are flipped from left to right, and `mirror=None`
    tosses a coin.
    """

def resize_mirror_normalize(
    images: Edge,
    *,
    mean: PerSample | Sequence[PerSample] = 0.0,
    std: PerSample | Sequence[PerSample] = 1.0,
    mirror: PerSample | None = 0,
    resize_width: PerSample = 0,
    resize_height: PerSample = 0,
    resize_shorter: PerSample = 0,
    resize_longer: PerSample = 0,
    size: Sequence[PerSample] | Edge | None = None,
    max_size: int | Sequence[int] | None = None,
    scaling_mode: ScalingMode | str = ScalingMode.DEFAULT,
    interpolation_type: Interpolation | str | int | None = None,
    antialias: bool | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Resizes, mirrors and normalises in one op.

    The size and the filter are given as to `resize`. `mirror`, `mean` and `std` are as in
    `crop_mirror_normalize`.

    `scaling_mode="min_max"` is Mask R-CNN's rule: the short side becomes `resize_shorter` (800),
    unless that would take the long side past `resize_longer` (1333).
    """

def ricap(
    images: Edge,
    *,
    permutation: Sequence[PerSample],
    crop_rois: Sequence[PerSample],
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """RICAP: joins windows of four images of the batch into one image.

    `permutation` has the places in the batch of the top left, top right, bottom left and bottom
    right image. Give four for each sample, or every sample gets the same result. In a last batch
    that is short, the places wrap around.

    `crop_rois` has each window's x, y, width and height. Windows that lie side by side must be
    equally high, and those above each other equally wide. An image that is too small for its window
    is a bad sample.

    Labels are not mixed, and of the annotations only mask images can follow. `mosaic` joins images
    with their boxes.
    """

def roi_resize(
    images: Edge,
    *,
    roi_w: PerSample | None = None,
    roi_h: PerSample | None = None,
    roi_pos_x: PerSample | None = None,
    roi_pos_y: PerSample | None = None,
    resize_width: PerSample = 0,
    resize_height: PerSample = 0,
    resize_shorter: PerSample = 0,
    resize_longer: PerSample = 0,
    size: Sequence[PerSample] | Edge | None = None,
    max_size: int | Sequence[int] | None = None,
    scaling_mode: ScalingMode | str = ScalingMode.DEFAULT,
    interpolation_type: Interpolation | str | int | None = None,
    antialias: bool | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Crops a window of `roi_w` by `roi_h` pixels, and resizes it.

    The new size and the filter are given as to `resize`. A side of the window that is left out, 0
    or too large is the image's whole side.

    A `roi_pos_x` or `roi_pos_y` from 0 to 1 places the window as in `crop`, and the default of 0.5
    centres it. Above 1, it is the left or top edge in pixels, moved back as far as needed to keep
    the window inside the image.
    """

def rotate(
    images: Edge,
    *,
    angle: PerSample | None = None,
    dest_width: int = 0,
    dest_height: int = 0,
    interpolation_type: Interpolation | str | int | None = None,
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Rotates an image anticlockwise by `angle` degrees. None draws the angle from 0 to 180.

    The centre is the pixel (width // 2, height // 2). The other arguments are those of
    `warp_affine`, so the image keeps its size unless `dest_width` or `dest_height` is given.
    Annotations can follow.
    """

def saturation(
    images: Edge,
    *,
    saturation: PerSample | None = 1.0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Multiplies the saturation in HSV by `saturation`, and clamps it to 0 to 1.

    At 0 or below, each channel takes the pixel's largest value. None draws from rocAL's range, -0.5
    to 0.5, which turns half the samples grey. Grey images stay as they are.
    """

def schedule(
    values: Mapping[int, float | Sequence[float]],
    *,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Gives a value that changes with the epoch, for any op's per-sample argument.

    `fn.schedule({0: 128, 10: 224})` gives 128 in epochs 0 to 9, and 224 from then on. The values
    are numbers, or lists of one length such as (height, width). The result is int64 if all of them
    are integers, and else float32. All the samples of a batch get the same value, so images that
    are resized to it can be stacked.
    """

def sequence_rearrange(
    images: Edge,
    *,
    new_order: Sequence[int],
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Reorders the frames of each sequence. `new_order=[2, 1, 0]` plays three frames backwards.

    Frame j of the result is frame `new_order[j]` of the input. Frames may repeat or be left out.
    Beside another image op it copies nothing.
    """

def shapes(
    data: Edge,
    *,
    dtype: DType | str = DType.INT64,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Gives each sample's shape, such as [height, width, channels] for NHWC images.

    For a list, such as boxes, the first number is its count. For an encoded file, the only number
    is its size in bytes. `dtype` is int64, int32 or float32.
    """

def sharpness(
    images: Edge,
    *,
    sharpness_factor: PerSample | Sequence[float] = 2.0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Sharpens or softens an image, as torchvision's `adjust_sharpness` does.

    A `sharpness_factor` of 0 blurs, 1 changes nothing, and more sharpens. A pair is a range to draw
    it from uniformly, for each sample.

    The result is smooth + sharpness_factor * (x - smooth), clamped between black and white, where
    `smooth` weighs a pixel 5 and its eight neighbours 1 each. As in torchvision, the outermost
    pixels stay as they are.
    """

def shot_noise(
    images: Edge,
    *,
    noise_factor: PerSample = 0.1,
    seed: int = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Adds the Poisson noise of a camera's sensor. A larger `noise_factor` gives more.

    With x on the scale of 0 to 255, a value becomes noise_factor * Poisson(x / noise_factor),
    clamped. So the variance is noise_factor * x, and the default is faint. Another `seed` gives
    other noise.
    """

def slice(
    data: Edge,
    *,
    anchor: Edge | Sequence[PerSample] = (),
    shape: Edge | Sequence[PerSample] = (),
    axes: Sequence[int] | None = None,
    fill_values: PerSample | Sequence[PerSample] = 0.0,
    out_of_bounds_policy: OutOfBounds | str = OutOfBounds.ERROR,
    rocal_tensor_output_type: DType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Cuts a window out of images or arrays. It starts at `anchor`, and has the size `shape`.

        fn.slice(images, anchor=[10, 20], shape=[100, 200], axes=[0, 1])

    `anchor` and `shape` have a whole number for each of `axes`, or without those for every axis of
    a sample, in layout order. Each is a list of constants and per-sample edges, or one edge that
    gives the whole list, which may itself be in a list. An edge's values are rounded down. `anchor`
    is 0 by default, and a negative one lies before the start. A side of -1, the default, reaches
    the end. For a waveform, one number of each is a window in time.

    A window that reaches outside is a bad sample if `out_of_bounds_policy` is ERROR. TRIMTOSHAPE
    keeps the part that is inside, and PAD fills the rest with `fill_values`: one number, or for
    images one for each channel. The dtype is the input's unless `rocal_tensor_output_type` is set.

    Images keep all their channels, and a window with none of their pixels is a bad sample. A window
    along a sequence's frames must be constant and inside it. Annotations follow as they do a crop.
    """

def snow(
    images: Edge,
    *,
    snow: PerSample | None = 0.5,
    brightness_coefficient: PerSample | None = None,
    dark_mode: bool | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Adds white snowflakes at random places.

    `snow` sets how many: about snow * width * height * channels / 100. It is from 0 to 1, and None
    draws it from 0.1 to 0.8. A flake is 5x5 pixels, and fades towards its rim.

    With `brightness_coefficient` or `dark_mode`, this is the `snow` of rocAL after 2.3.0, which
    bleaches the picture and adds no flakes. In HSL, a lightness of up to snow / 2 + 1 / 3 is then
    multiplied by `brightness_coefficient`, from 1 to 4 and by default 2, except in a blue sky.
    `dark_mode` first lifts a lightness l of up to 0.392 to l * (2.5 - 1.5 * l / 0.392).
    """

def snp_noise(
    images: Edge,
    *,
    p_noise: PerSample | None = 0.0,
    p_salt: PerSample | None = 0.0,
    noise_val: PerSample | None = 0.0,
    salt_val: PerSample | None = 0.0,
    seed: int = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Adds salt and pepper noise, which sets random pixels to one of two values.

    Each pixel is hit, in all its channels, with probability `p_noise`. As in rocAL, it then becomes
    `noise_val` with probability `p_salt`, and else `salt_val`. Both run from 0 for black to 1 for
    white, whatever the dtype. The defaults change nothing.

    None draws `salt_val` from 0 to 0.5, and the others from 0.1 to 1. Another `seed` hits other
    pixels.
    """

def solarize(
    images: Edge,
    *,
    threshold: PerSample = 128,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Inverts the values at or above `threshold`.

    That is on the scale of 0 to 255 whatever the dtype, and 256 is above white. A threshold between
    0 and 1 is refused, as it can only be meant for the scale of 0 to 1 that rocAL uses.
    """

def spatter(
    images: Edge,
    *,
    red: PerSample = 65,
    green: PerSample = 50,
    blue: PerSample = 23,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Covers about a seventh of an image with random blots, by default in the colour of mud.

    `red`, `green` and `blue` give the colour, on the scale of 0 to 255. The first channel counts as
    red, and a grey image gets the colour's luma. The blots grow with the image, which may have any
    size.
    """

def spec_augment(
    spectra: Edge,
    *,
    frequency_masks: int = 2,
    frequency_width: int = 27,
    time_masks: int = 2,
    time_width: int = 100,
    time_share: float = 1.0,
    fill_value: float = 0.0,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """SpecAugment's masks: fills random bands of a spectrogram with `fill_value`.

    There are `frequency_masks` bands of 0 to `frequency_width` bins, and `time_masks` bands of 0 to
    `time_width` frames. Each band's width is drawn first, and then its place. One in time covers at
    most `time_share` of the frames.

    The defaults are the paper's policy LD, without its time warp. Apply it before `fn.pad`, so that
    no mask falls on padding.
    """

def spectrogram(
    sound: Edge,
    *,
    nfft: int | None = None,
    window_length: int | None = None,
    window_step: int = 256,
    window_fn: str | Sequence[float] = (),
    power: int = 2,
    center_windows: bool = True,
    reflect_padding: bool = True,
    layout: Layout | str = Layout.NFT,
    output_dtype: DType | str = DType.FLOAT32,
    bytes_per_sample_hint: Sequence[int] = (),
    seed: int = -1,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Makes the spectrogram of a mono waveform, by a short-time Fourier transform.

    `power` is 2 for the power, or 1 for the magnitude. The result is [nfft // 2 + 1, frames], or
    with `layout="NTF"` the other way round. A frame has `window_length` samples, padded with zeros
    to `nfft`. The window has 512 by default, or `nfft` if that is less. `nfft` is the window's
    length by default, and need not be a power of two.

    Frame t is centred on sample t * `window_step`, so n samples give n // window_step + 1 frames.
    Past its ends the waveform is reflected, or with `reflect_padding=False` is 0. With
    `center_windows=False`, frame t starts at that sample, and only the frames that fit are made.

    `window_fn` is "hann" or "hamming" as torch and librosa have them, "rectangular", or a list of
    weights. The default is rocAL's and DALI's: a Hann window that is shifted by half a sample.
    """

def ssd_random_crop(
    images: Edge,
    boxes: Edge | None = None,
    *,
    p_threshold: PerSample | Sequence[float] | None = None,
    crop_area_factor: PerSample | Sequence[float] | None = None,
    crop_aspect_ratio: PerSample | Sequence[float] | None = None,
    crop_pos_x: PerSample | None = None,
    crop_pos_y: PerSample | None = None,
    num_attempts: int = 20,
    all_boxes_above_threshold: bool = True,
    allow_no_crop: bool = True,
    ltrb: bool = True,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Crops decoded images to a window that is drawn around their boxes, as in `random_bbox_crop`.

    `boxes` is by default the reader's, and is first moved as `images` have been. `follow` later
    keeps the boxes whose centres lie in the window.

    `p_threshold` is the least IoU, or a list to draw it from. `crop_area_factor` is the window's
    share of the image's area, in place of SSD's range of sides. It and `crop_aspect_ratio` are a
    range, a number or an edge. `crop_pos_x` and `crop_pos_y` are as in `crop`, and drawn by
    default. `num_attempts`, `all_boxes_above_threshold` and `allow_no_crop` are as in
    `random_bbox_crop`. `ltrb` is accepted and ignored.
    """

def tensor_add_tensor_float(
    data: Edge,
    other: Edge,
    *,
    output_datatype: DType | str = DType.FLOAT32,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Adds two edges, as `data + other` does, and converts the sum to `output_datatype`.

    Integer results are rounded half to even and saturated.

    Edges have the operators +, -, * and /, with an edge or a constant on either side, and unary
    minus. They work on stored values, and give float32. Numbers give float64 if an edge is float64,
    and int64 for +, - and * if both sides are integers.

    Images can be combined with images that have as many channels and frames. A pair of two sizes is
    a bad sample, and annotations follow the left one. Images can also be combined with a number, an
    edge with one for each sample or frame, or a list of either with one for each channel. Dividing
    images by a number multiplies them by its float32 reciprocal.

    Arrays are broadcast by NumPy's rules, sample by sample. A pair that cannot be is a bad sample.
    """

def tensor_max(
    images: Edge,
    *,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """The greatest value of each channel and of all, as in `tensor_sum`, in the images' dtype.
    """

def tensor_mean(
    images: Edge,
    *,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """The mean of each channel and of all, in the form of `tensor_sum`.
    """

def tensor_min(
    images: Edge,
    *,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """The least value of each channel and of all, as in `tensor_sum`, in the images' dtype.
    """

def tensor_mul_scalar_float(
    data: Edge,
    *,
    scalar: PerSample = 1.0,
    output_datatype: DType | str = DType.FLOAT32,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Multiplies images or numbers by `scalar`, and converts the result to `output_datatype`.

    `scalar` is a number, or an edge with one for each sample. Integer results are rounded half to
    even and saturated. You can also write `data * scalar`: see `tensor_add_tensor_float`.
    """

def tensor_stddev(
    images: Edge,
    *,
    mean_tensor: Edge | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """The standard deviation of each channel and of all, in the form of `tensor_sum`.

    With `mean_tensor`, which has the form of `tensor_mean`'s result, the deviations are measured
    from those means in place of the image's own. The result is then the root mean square of the
    values' distances from them.
    """

def tensor_sum(
    images: Edge,
    *,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Adds up the values of each channel of an image, and then those of all its channels.

    So an RGB image gives four numbers, and a grey image one. The values are taken as they are
    stored, and the result is float32 unless `output_dtype` is given. Sequences are refused.
    """

def threshold(
    images: Edge,
    *,
    min: PerSample | Sequence[PerSample],
    max: PerSample | Sequence[PerSample],
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Makes a pixel white if all its channels lie from `min` to `max`, and else black.

    Each limit is one number, or one for each channel. They are values as the images store them, so
    those for int8 run from -128 to 127.
    """

def to_decibels(
    values: Edge,
    *,
    multiplier: float = 10.0,
    reference: float = 0.0,
    cutoff_db: float = -200.0,
    top_db: float | None = None,
    output_dtype: DType | str = DType.FLOAT32,
    bytes_per_sample_hint: Sequence[int] = (),
    seed: int = -1,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Converts each value to decibels: multiplier * log10(x / reference), but at least `cutoff_db`.

    Use a `multiplier` of 10 for powers and of 20 for magnitudes. A `reference` of 0 is each
    sample's own largest value, or 1 if that is not positive. With `top_db`, no result is more than
    that below the sample's largest.
    """

def transpose(
    data: Edge,
    *,
    perm: Sequence[int] = (),
    output_layout: Layout | str | None = None,
    output_dtype: DType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Reorders each sample's axes: axis i of the result is axis `perm[i]` of the input.

    Axes are counted in layout order, without the batch's. An empty `perm` reverses them. Values are
    kept, and converted as by `cast` if there is an `output_dtype`.

    Images can swap height and width, which annotations follow as they do a mirror, and can have
    their channels first or last. A sequence's frames stay before its height and width. The
    result's layout follows from `perm`, and an `output_layout` must agree with it. For other arrays
    `output_layout` names the result's axes and moves nothing.
    """

def trivial_augment(
    images: Edge,
    *,
    num_magnitude_bins: int = 31,
    interpolation_type: Interpolation | str | int = 'nearest',
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """torchvision's TrivialAugmentWide: for each sample, one of 14 ops at a random strength.

    The strength is one of `num_magnitude_bins` even steps from none to the greatest, with a random
    sign where the op has one. Sizes do not change.

    Identity, autocontrast and equalize have no strength. At their greatest, the five geometric ops
    shear along x or y by 0.99 about the top left corner, translate along x or y by 32 pixels, and
    rotate by 135 degrees. Brightness, saturation, contrast and sharpness have a factor of 1 - 0.99
    or 1 + 0.99. Posterize keeps 2 bits, and solarize has a threshold that falls from white to
    black.

    The geometric ops take `interpolation_type`, which is "nearest", "linear" or "cubic", and
    `fill_value`, which is one number or one for each channel.
    """

def uniform(
    like: Edge | None = None,
    *,
    range: Sequence[PerSample] = (-1.0, 1.0),
    per_frame: bool = False,
    per_batch: bool = False,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Draws a float32 for each sample, uniformly between the two ends of `range`.

    With `per_batch`, a whole batch shares one draw. With `per_frame`, each frame of the sequences
    `like` gets its own. Otherwise `like` is not needed.
    """

def vignette(
    images: Edge,
    *,
    vignette: PerSample | None = 0.5,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Darkens an image towards its corners. A larger `vignette` darkens more.

    Each value becomes x * exp(-vignette * d * d / (4 * R * R)), saturated. Here d is the distance
    from the pixel (width // 2, height // 2), and R is the larger of those two numbers. None draws
    `vignette` from 40 to 60.
    """

def warp_affine(
    images: Edge,
    *,
    matrix: Sequence[PerSample] = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0),
    dest_width: int = 0,
    dest_height: int = 0,
    interpolation_type: Interpolation | str | int | None = None,
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Warps an image by an affine `matrix`, which maps the result's pixels to the input's.

    `matrix` is the six numbers m0 to m5, or two rows of three, and each number may be an edge.
    Pixel (u, v) of the result reads the input at (m0 u + m1 v + m2, m3 u + m4 v + m5). Both are (x,
    y), counted from the input's pixel (width // 2, height // 2). [1, 0, 0, 0, 1, 0] changes
    nothing.

    `interpolation_type` is "linear", the default, "nearest", or "cubic", which is the filter of
    Pillow's bicubic `transform`. What lies outside is `fill_value`: one number or one for each
    channel, from 0 for black to 255 for 8 bits, 65535 for uint16 and 1 for floats. `dest_width` and
    `dest_height` give the result another size by moving its right and bottom edges, and 0 keeps the
    input's.

    Annotations can follow. A box becomes the smallest one around its moved corners, and a matrix
    that has no inverse is then refused, as an argument that is out of range is.
    """

def warp_perspective(
    images: Edge,
    *,
    perspective: Sequence[PerSample] = (1, 0, 0, 0, 1, 0, 0, 0, 1),
    dest_width: int = 0,
    dest_height: int = 0,
    interpolation_type: Interpolation | str | int | None = None,
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Warps an image by a 3x3 matrix, whose nine numbers `perspective` has row by row.

    The first two rows are as in `warp_affine`, and the position that they give is divided by the
    third row's result. Beyond the horizon lies `fill_value`. The other arguments are those of
    `warp_affine`.
    """

def water(
    images: Edge,
    *,
    amplitude_x: PerSample = 5.0,
    amplitude_y: PerSample = 5.0,
    frequency_x: PerSample = 0.5,
    frequency_y: PerSample = 0.5,
    phase_x: PerSample = 0.0,
    phase_y: PerSample = 0.0,
    fill_value: PerSample | Sequence[PerSample] = 0,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    roi_type: RoiType | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Ripples an image, as if it were seen through water.

    Along each axis, the amplitude is how far a pixel moves, the frequency is in radians a pixel,
    and the phase is in radians. The pixel (x, y) takes the one that is nearest to:

        x + amplitude_x * sin(frequency_x * y + phase_x)
        y + amplitude_y * cos(frequency_y * x + phase_y)

    Outside lies `fill_value`, as in `warp_affine`. Of the annotations, only mask images can follow.
    """
