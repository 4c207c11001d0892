# Written by `python tools/stubs.py`. Do not edit.
"""Ops that declare a data set."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from os import PathLike
from rocal._dtypes import Array
from rocal.graph.node import Edge
from rocal.loaders.formats.coco.reader import CocoEdge
from rocal.loaders.formats.detection.voc import VocEdge
from rocal.loaders.formats.edges import ReaderEdge, SequenceEdge
from rocal.loaders.formats.records.fields import Records
from rocal.loaders.formats.table.reader import TableRows
from rocal.loaders.formats.video.readers import ClipsEdge
from rocal.types import ClipSampling, Color, DType, DecoderMode, DecoderType, Interpolation, LastBatch, Layout, Media, MissingComponent, ScalingMode, ShortVideos
from typing import Any

def caffe(
    path: str | PathLike[str] | Sequence[str | PathLike[str]],
    bbox: bool = False,
    stick_to_shard: bool | None = None,
    pad_last_batch: bool | None = None,
    *,
    name: str | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    shard_size: int | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> tuple[Any, ...]:
    """Reads a Caffe LMDB. Returns the images, for `fn.decoders.image`, and their int64 labels.

    `path` is the database's folder or its data.mdb, or a list of them. Its images may be encoded,
    or bare pixels. With `bbox` it must hold SSD's AnnotatedDatum, and the result is the images,
    their boxes in pixels, and a label for each box. See docs/caffe-and-mxnet.md.
    """

def caffe2(
    path: str | PathLike[str] | Sequence[str | PathLike[str]],
    bbox: bool = False,
    stick_to_shard: bool | None = None,
    pad_last_batch: bool | None = None,
    *,
    name: str | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    shard_size: int | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> tuple[Any, ...]:
    """As `fn.readers.caffe`, for Caffe2's LMDB of TensorProtos: an image, labels, and any boxes.
    """

def cifar10(
    file_root: str | PathLike[str],
    *,
    image_type: Color | str = Color.RGB_PLANAR,
    filename_prefix: str = 'data_batch_',
    name: str | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> ReaderEdge:
    """Reads 32x32 images from the binary batches in `file_root`. The result also has `labels`.

    `filename_prefix="test_batch"` gives the test set. RGB_PLANAR images are NCHW; RGB, BGR and
    GRAY ones are NHWC. docs/sampling.md has the other arguments.
    """

def coco(
    annotations_file: str | PathLike[str] = '',
    ltrb: bool = True,
    masks: bool = False,
    ratio: bool = False,
    avoid_class_remapping: bool = False,
    pixelwise_masks: bool = False,
    is_box_encoder: bool = False,
    is_box_iou_matcher: bool = False,
    aspect_ratio_grouping: bool = False,
    stick_to_shard: bool | None = None,
    pad_last_batch: bool | None = None,
    *,
    file_root: str | PathLike[str] = '',
    class_names: Sequence[str] | Mapping[int, str] | None = None,
    skip_crowds: bool | None = None,
    skip_empty: bool | None = None,
    name: str | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    shard_size: int | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> tuple[CocoEdge, Edge, Edge]:
    """Reads the images that a COCO annotations file lists. Returns the files, boxes and labels.

    Boxes are float32 [objects, 4] in pixels, clipped to the image: left, top, right and bottom, or
    without `ltrb` left, top, width and height. The first result also has the edges `masks`,
    `polygons`, `keypoints`, `crowds`, `areas`, `image_ids` and `names`, and the dicts `class_names`
    and `category_ids`; see docs/coco.md.

    Labels are int64 [objects]: 1 to K in order of category id, or with `avoid_class_remapping` the
    ids themselves. A validation file gets the labels of the training file beside it. `class_names`
    states the labels instead, as a list that starts at label 1, or as another reader's dict.

    The images are in `file_root`, which may be a zip file, and may be given to the decoder instead.
    `skip_crowds` leaves out crowd annotations, and defaults to `masks`, as in rocAL. An image
    without objects has zero boxes, unless `skip_empty=True` leaves it out. `aspect_ratio_grouping`
    keeps landscape and portrait images in separate batches.

    `pixelwise_masks`, `is_box_encoder` and `is_box_iou_matcher` are accepted for rocAL's scripts
    and ignored, because masks and anchor targets need no preparation. `ratio` must be False.
    """

def file(
    file_root: str | PathLike[str] = '',
    file_filters: str | Sequence[str] | None = None,
    file_list: str | PathLike[str] = '',
    *,
    class_names: Sequence[str] | None = None,
    media: Media | str | None = None,
    storage_options: Mapping[str, Any] | None = None,
    name: str | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> tuple[ReaderEdge, Edge]:
    """Reads one file for each sample. Returns the encoded files and their int64 labels.

    `file_root` holds a folder for each class, labelled in sorted order, or holds the images
    themselves, all labelled 0. `class_names` gives the classes in label order instead, such as
    another reader's `files.class_names`. With `file_list`, each line of that file is a path and a
    label; relative paths start at `file_root`, or else at the list's folder. `file_filters` are
    patterns such as "*.png" for the files to use. Without them it takes the `media` that its
    decoder is for: "images", "video" or "audio". A zip file serves as a folder. See
    docs/folders.md, and docs/object-stores.md for URLs and their `storage_options`.

    The other arguments set the order; see docs/sampling.md. By default there is one shard, read in
    order.
    """

def mxnet(
    path: str | PathLike[str] | Sequence[str | PathLike[str]],
    stick_to_shard: bool | None = None,
    pad_last_batch: bool | None = None,
    *,
    bbox: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    name: str | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    shard_size: int | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> Any:
    """Reads MXNet's RecordIO files. Returns the images, for `fn.decoders.image`, with `labels`.

    `path` is a .rec file, a folder, a pattern or a list of them, on a disk or at a URL. If an .idx
    file lies beside one, only the records that it lists are read. Of InsightFace's sets, the images
    are read. With `bbox`, the result is the images, their boxes in pixels, and a label for each
    box. See docs/caffe-and-mxnet.md.
    """

def numpy(
    file_root: str | PathLike[str] = '',
    *,
    files: Sequence[str | PathLike[str]] | None = None,
    class_names: Sequence[str] | None = None,
    output_layout: Layout | str | None = None,
    seed: int | None = None,
    name: str | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> ReaderEdge:
    """Reads one .npy file for each sample. Shapes may differ, but not dtypes or numbers of axes.

    The files are those under `file_root`, labelled as by `fn.readers.file`, or else `files`, whose
    relative paths start there. With an `output_layout` of NHWC, NCHW, NFHWC or NFCHW, arrays of 1
    or 3 channels are images, which every image op takes. `seed` seeds the shuffle in place of the
    pipeline's, and each rank may have its own. See docs/arrays.md.
    """

def paired(
    files: Edge,
    file_root: str | PathLike[str],
    pattern: str | Callable[[str], str] | None = None,
    *,
    missing: str = 'error',
    storage_options: Mapping[str, Any] | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Reads the file that goes with each of `files` by name, such as its mask.

    The partner of cats/001.jpg is the picture under `file_root` that is named 001, whatever its
    extension. `pattern` gives another name, such as "{stem}_mask.png". It may have {stem}, {name}
    with its extension, {folder} and wildcards, or be a function from the one path to the other. Of
    several files with that name, the one in the same subfolder is taken.

    A sample without a partner is bad, or with `missing="skip"` is left out of the epoch.
    `file_root` may be in a zip file or be a URL, as in `fn.readers.file`.
    """

def sequence_reader(
    file_root: str | PathLike[str],
    sequence_length: int,
    image_type: Color | str = Color.RGB,
    num_shards: int | None = None,
    random_shuffle: bool | None = None,
    step: int = 3,
    stride: int = 1,
    stick_to_shard: bool | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch_repeated: bool | None = None,
    shard_size: int | None = None,
    *,
    class_names: Sequence[str] | None = None,
    name: str | None = None,
    shuffle_block_size: int | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    pad_last_batch: bool | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> SequenceEdge:
    """Reads and decodes NFHWC sequences from folders of frames, in the order of their numbers.

    Sequences start every `step` frames, take every `stride`-th, and never span folders. A folder
    that is too short is an error. The label is the rank of the folder directly under `file_root`,
    or its place in `class_names`. `pad_last_batch_repeated` is another name for `pad_last_batch`.
    As in rocAL, `num_shards` without `shard_id` gives every process all the sequences.
    """

def table(
    data: Any,
    file_root: str | PathLike[str] = '',
    *,
    dtypes: Mapping[str, DType | str] | None = None,
    column_names: Sequence[str] | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    quoted: bool = True,
    encoding: str = 'utf-8',
    storage_options: Mapping[str, Any] | None = None,
    name: str | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> TableRows:
    """Reads one row of a table for each sample. Returns a mapping from column to edge.

    `data` is a CSV, TSV, JSON Lines, Parquet or Arrow file, a folder, a pattern or a list of them,
    or else a DataFrame, a pyarrow Table, a Hugging Face Dataset or a dict of columns. A column that
    goes to a decoder holds files: bytes, URLs, or paths that start at `file_root`, which by default
    is the table's folder. `rows[["a", "b"]]` stacks columns of numbers, and
    `rows.files("{id}.jpg")` makes paths from columns. `dtypes` gives columns another dtype.

    The next five arguments are for CSV files that rocal cannot make out: `column_names` for one
    without a header, and `quoted=False` if quotes are part of the text. See docs/tables.md.
    """

def tfrecord(
    path: str | PathLike[str] | Sequence[str | PathLike[str]],
    user_feature_key_map: Mapping[str, str] | None = None,
    features: Mapping[str, Any] | None = None,
    reader_type: int = 0,
    stick_to_shard: bool | None = None,
    pad_last_batch: bool | None = None,
    *,
    storage_options: Mapping[str, Any] | None = None,
    name: str | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    shard_size: int | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> Records:
    """Reads one tf.train.Example for each sample. Returns a mapping from feature name to edge.

    `path` is a file, a folder, a pattern or a list of them. Files may be compressed with gzip or
    zlib, and need no index. For URLs and their `storage_options`, see docs/object-stores.md.

    `features` gives types: bytes, str, int or float, a list such as [int], a fixed shape such as
    (float, 4), or TensorFlow's FixedLenFeature and VarLenFeature. Without it the records decide.
    `user_feature_key_map` and `reader_type` are rocAL's way to name images, labels and boxes.
    See docs/tfrecord.md, and docs/sampling.md for the other arguments.
    """

def video(
    sequence_length: int,
    file_list_frame_num: bool | None = None,
    file_root: str | PathLike[str] = '',
    image_type: Color | str | None = None,
    num_shards: int | None = None,
    random_shuffle: bool | None = None,
    step: int | None = None,
    stride: int | None = None,
    decoder_mode: DecoderMode | str | None = None,
    *,
    file_list: str | PathLike[str] = '',
    sampling: ClipSampling | str | None = None,
    clips_per_video: int | None = None,
    frame_rate: float | None = None,
    short_videos: ShortVideos | str | None = None,
    independent_clips: bool | None = None,
    class_names: Sequence[str] | None = None,
    output_dtype: DType | str | None = None,
    adjust_orientation: bool | None = None,
    tone_map: bool | None = None,
    square_pixels: bool | None = None,
    storage_options: Mapping[str, Any] | None = None,
    decoder_type: DecoderType | str | None = None,
    enable_frame_num: bool | None = None,
    enable_timestamps: bool | None = None,
    skip_vfr_check: bool | None = None,
    pad_last_batch_repeated: bool | None = None,
    normalized: bool | None = None,
    file_list_include_preceding_frame: bool | None = None,
    name: str | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> ClipsEdge:
    """Reads clips of `sequence_length` frames, as NFHWC. Frame i is always frame i of a plain
    decode from the start, upright and in the colours that the file is tagged with.

    `file_root` is a video, a folder of videos, class folders, or a list file, on a disk, in a zip
    file or at a URL. With `sampling` as "sliding", the default, a clip starts every `step` frames
    (1) and takes every `stride`-th (1). "spaced" gives `clips_per_video` of those, from a video's
    start to its end. The others give one clip a video: "random" from a new start each epoch,
    "uniform" spread evenly over it, and "segments" with a random frame from each of its equal
    parts. `frame_rate` first resamples each video to that many frames a second. `class_names` lists
    the class folders in label order. The arguments for pixels are those of `fn.decoders.video`.

    A pipeline's video readers take the same frames as the first of them, as for colour and depth.
    With `independent_clips=True` a reader chooses its own. See docs/video.md.

    `enable_frame_num`, `enable_timestamps` and `skip_vfr_check` are accepted for rocAL's scripts
    and ignored: the result always has `frame_numbers` and `timestamps`, and any rate is read.
    """

def video_resize(
    sequence_length: int,
    resize_width: int = 0,
    resize_height: int = 0,
    file_list_frame_num: bool | None = None,
    file_root: str | PathLike[str] = '',
    image_type: Color | str | None = None,
    num_shards: int | None = None,
    random_shuffle: bool | None = None,
    step: int | None = None,
    stride: int | None = None,
    decoder_mode: DecoderMode | str | None = None,
    scaling_mode: ScalingMode | str | None = None,
    interpolation_type: Interpolation | str | None = None,
    resize_longer: int = 0,
    resize_shorter: int = 0,
    max_size: int | Sequence[int] | None = None,
    *,
    file_list: str | PathLike[str] = '',
    sampling: ClipSampling | str | None = None,
    clips_per_video: int | None = None,
    frame_rate: float | None = None,
    short_videos: ShortVideos | str | None = None,
    independent_clips: bool | None = None,
    class_names: Sequence[str] | None = None,
    output_dtype: DType | str | None = None,
    adjust_orientation: bool | None = None,
    tone_map: bool | None = None,
    square_pixels: bool | None = None,
    storage_options: Mapping[str, Any] | None = None,
    decoder_type: DecoderType | str | None = None,
    enable_frame_num: bool | None = None,
    enable_timestamps: bool | None = None,
    skip_vfr_check: bool | None = None,
    pad_last_batch_repeated: bool | None = None,
    normalized: bool | None = None,
    file_list_include_preceding_frame: bool | None = None,
    name: str | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
    antialias: bool | None = None,
) -> tuple[ClipsEdge, Edge]:
    """`video`, then `fn.resize`. Returns the clips and their labels.

    As in rocAL, `step` and `stride` are 3 by default when clips slide.
    """

def voc(
    root: str | PathLike[str],
    split: str | None = None,
    *,
    masks: bool = False,
    ltrb: bool = True,
    one_based: bool = True,
    class_names: Sequence[str] | Mapping[int, str] | None = None,
    skip_difficult: bool = False,
    skip_empty: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    name: str | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> tuple[VocEdge, Edge, Edge]:
    """Reads a data set in PASCAL VOC's form. Returns the files, boxes and labels.

    `split` names a list in ImageSets/Main, or with `masks` in ImageSets/Segmentation, or else a
    subfolder. Without it, every XML file under `root` is a sample. The first result also has the
    edges `difficult`, `masks`, `object_masks`, `image_ids` and `names`, and the dict `class_names`.

    Boxes are as in `fn.readers.coco`. VOC counts pixels from 1, so xmin and ymin lose 1, unless
    `one_based` is False. Labels count from 1: in VOC's own order, or else in the sorted order of
    all the names under `root`, or as `class_names` states. See docs/yolo-and-voc.md.
    """

def webdataset(
    path: str | PathLike[str] | Sequence[str | PathLike[str]],
    index_paths: str | PathLike[str] | Sequence[str | PathLike[str]] = '',
    ext: str | Collection[str | Collection[str]] | None = None,
    missing_components_behavior: MissingComponent | str = 'error',
    *,
    fields: Mapping[str, type] | Collection[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    name: str | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> Any:
    """Reads samples from tar files. Returns a mapping from field, such as "jpg", to edge.

    `path` is a file, a folder, a pattern such as "shard-{000..127}.tar", or a list of them. Files
    may be compressed with gzip. `index_paths` is ignored, because rocal builds its own index. For
    URLs and their `storage_options`, see docs/object-stores.md.

    "cls" is an int64 label, "txt" and "json" are text, and any other field is bytes, such as
    fn.decoders.image takes. The fields of JSON are edges too, as in `samples["json"]["width"]`, and
    fn.decoders.numpy reads "npy". "jpg;png" is the first of those that a sample has. `fields` lists
    the fields to use, or maps each to bytes, str or int. A sample that lacks one is an "error", is
    left out ("skip"), or has it "empty", as `missing_components_behavior` says.

    With rocAL's `ext`, such as [{"jpg", "cls"}], the result is the edge of the encoded images.
    See docs/webdataset.md, and docs/sampling.md for the other arguments.
    """

def yolo(
    data: str | PathLike[str],
    split: str = 'train',
    *,
    ltrb: bool = True,
    class_names: Sequence[str] | Mapping[int, str] | None = None,
    skip_empty: bool = False,
    storage_options: Mapping[str, Any] | None = None,
    name: str | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
    subset: Sequence[int] | Sequence[bool] | Array | None = None,
    where: Callable[[Mapping[Any, Any]], Array] | None = None,
    sampler: Iterable[int] | object | None = None,
    batch_sampler: Iterable[Sequence[int]] | object | None = None,
) -> tuple[CocoEdge, Edge, Edge]:
    """Reads one split of a data set in Ultralytics' form. Returns the files, boxes and labels.

    `data` is its data.yaml, or the folder or zip file that has one. The edges are those of
    `fn.readers.coco`, in pixels: with polygons there are `masks` and `polygons`, and with
    `kpt_shape` there are `keypoints`. Labels are the files' own class numbers, from 0, unless
    `class_names` states others as it does for COCO. An image without a label file has no objects.
    See docs/yolo-and-voc.md.
    """
