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

    `path` is the database's folder or its data.mdb, or a list of them. Its images may be encoded
    files or raw pixels. With `bbox=True` the records must be SSD's AnnotatedDatum, and the reader
    returns the images, their boxes in pixels, and a label for each box. See
    docs/caffe-and-mxnet.md.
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
    """Reads a Caffe2 LMDB. Its arguments and results are those of `fn.readers.caffe`.

    Each record is a TensorProtos message with an image, its labels, and any boxes.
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
    """Reads CIFAR-10's 32x32 images, which need no decoder. The result also has the edge `labels`.

    `file_root` is the folder of the data set's binary version. The files whose names start with
    `filename_prefix` are read, so `filename_prefix="test_batch"` gives the test set. With an
    `image_type` of RGB_PLANAR the images are NCHW, and with RGB, BGR or GRAY they are NHWC.
    docs/sampling.md has the other arguments.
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
    """Reads the images that `annotations_file` lists. Returns the files, boxes and labels.

    Boxes are float32 [objects, 4] in pixels, clipped to the image. They are left, top, right and
    bottom, or with `ltrb=False` left, top, width and height. The first result also has the edges
    `masks`, `polygons`, `keypoints`, `crowds`, `areas`, `image_ids` and `names`, and the dicts
    `class_names` and `category_ids`; see docs/coco.md.

    Labels are int64 [objects]. They run from 1 to K in order of category id, or with
    `avoid_class_remapping` they are the ids themselves. A validation file gets the labels of the
    training file beside it. To set the labels yourself, pass `class_names`: a list whose first name
    has the label 1, or another reader's dict.

    The images are in `file_root`, which may be a zip file, and may be given to the decoder instead.
    `skip_crowds` leaves out crowd annotations. As in rocAL, it is on by default if `masks` is True.
    An image without objects has zero boxes, unless `skip_empty=True` leaves it out.
    `aspect_ratio_grouping` keeps landscape and portrait images in separate batches.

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

    `file_root` holds a folder for each class, and the classes are labelled in sorted order. Or it
    holds the images themselves, which are all labelled 0. To set the order of the classes, pass
    `class_names`, such as another reader's `files.class_names`.

    `file_list` is a text file in which each line has a path and a label. Its relative paths start
    at `file_root`, or else at the list's folder.

    `file_filters` are patterns such as "*.png" for the files to use. Without them, the reader takes
    one kind of `media`: "images", "video" or "audio". By default that is the kind that its decoder
    is for.

    A zip file serves as a folder. See docs/folders.md, and docs/object-stores.md for URLs and their
    `storage_options`. The other arguments set the order; see docs/sampling.md. By default there is
    one shard, read in order.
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
    """Reads MXNet's RecordIO files. Returns the encoded images, which have the edge `labels`.

    `path` is a .rec file, a folder, a pattern or a list of them, on a disk or at a URL with
    `storage_options`. If an .idx file lies beside a .rec file, only the records that it lists are
    read. InsightFace's data sets also have records that are not images, and those are left out.

    With `bbox=True`, the reader returns the images, their boxes in pixels, and a label for each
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

    It reads the files under `file_root`, and labels them by their folders as `fn.readers.file`
    does, or in the order of `class_names`. Or it reads the list `files`, whose relative paths start
    at `file_root`.

    With an `output_layout` of NHWC, NCHW, NFHWC or NFCHW, arrays of 1 or 3 channels are images,
    which every image op takes. `seed` seeds the shuffle in place of the pipeline's seed, and may
    differ from rank to rank. See docs/arrays.md.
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

    By default, the partner of cats/001.jpg is the picture under `file_root` that is named 001,
    whatever its extension. `pattern` gives another name, such as "{stem}_mask.png". In it, {stem}
    stands for 001, {name} for 001.jpg and {folder} for cats, and it may have wildcards. It may also
    be a function from a sample's path to its partner's. If several files fit, the one in the same
    subfolder is taken.

    A sample without a partner is a bad sample, or with `missing="skip"` is left out of the epoch.
    `file_root` may be in a zip file, or be a URL with `storage_options`, as in `fn.readers.file`.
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

    Each folder under `file_root` holds the frames of one video. A sequence has `sequence_length`
    frames in the colours of `image_type`. One starts every `step` frames, takes every `stride`-th
    frame, and never reaches into another folder. A folder that is too short is an error.

    The folders directly under `file_root` are the classes, labelled in sorted order or in the order
    of `class_names`. `pad_last_batch_repeated` is another name for `pad_last_batch`. As in rocAL,
    `num_shards` without `shard_id` gives every process all the sequences.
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

    `data` is a CSV, TSV, JSON Lines, Parquet or Arrow file, or a folder, a pattern or a list of
    them. It may also be a DataFrame, a pyarrow Table, a Hugging Face Dataset or a dict of columns.

    A column that goes to a decoder holds files. They may be bytes, URLs, or paths that start at
    `file_root`, which by default is the table's folder. `storage_options` are for URLs. `rows[["a",
    "b"]]` stacks columns of numbers, and `rows.files("{id}.jpg")` makes paths from columns.
    `dtypes` gives columns another dtype, as in {"id": "str"}.

    Five arguments help with CSV files that rocal cannot make out by itself. `column_names` names
    the columns of a file without a header, `delimiter` is the character between cells, and
    `decimal` is the decimal mark, "." or ",". `quoted=False` says that quotes are part of the text,
    and `encoding` is for a file that is not UTF-8. See docs/tables.md.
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

    `features` maps each feature's name to its type: bytes, str, int or float, a list such as [int],
    a fixed shape such as (float, 4), or TensorFlow's FixedLenFeature or VarLenFeature. Without it,
    the types are found by looking at some records.

    rocAL's scripts pass `user_feature_key_map`, which maps names such as "image/encoded" to those
    in the files. They also pass a `reader_type` of 0 for one label an image, or 1 for boxes. See
    docs/tfrecord.md, and docs/sampling.md for the other arguments.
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
    """Reads and decodes clips of `sequence_length` frames, as NFHWC.

    Frame i is always the frame i that decoding the video from its start would give, upright and in
    the colours that the file is tagged with.

    `file_root` is a video, a folder of videos, a folder of class folders, or a list file. It may be
    on a disk, in a zip file, or at a URL with `storage_options`. `class_names` lists the class
    folders in label order. Each line of a `file_list` has a path and a label, and may have a start
    and an end. Those are in seconds, or in frames with `file_list_frame_num=True`.

    `sampling` says where the clips lie. With "sliding", the default, a clip starts every `step`
    frames and takes every `stride`-th frame, and both are 1 by default. "spaced" spreads
    `clips_per_video` such clips from a video's start to its end. The others give one clip for each
    video: "random" from a new start in each epoch, "uniform" with its frames spread evenly over the
    video, and "segments" with a random frame from each of the video's equal parts.

    `frame_rate` first resamples each video to that many frames a second. `short_videos` says
    whether a video that is too short for a clip is padded, as it is by default, or is left out, or
    is an error. `image_type`, `output_dtype`, `adjust_orientation`, `tone_map`, `square_pixels` and
    `decoder_mode` work as they do in `fn.decoders.video`. `decoder_type` is rocAL's way to choose
    the `decoder_mode`.

    A pipeline's later video readers take the same frames as its first one, so that colour and depth
    videos match. With `independent_clips=True` a reader chooses its own. See docs/video.md.

    `enable_frame_num`, `enable_timestamps` and `skip_vfr_check` are accepted for rocAL's scripts
    and ignored: the result always has `frame_numbers` and `timestamps`, and any frame rate is read.
    `normalized` and `file_list_include_preceding_frame` are not supported.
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
    """Reads clips and resizes them. Returns the clips and their labels.

    It takes the arguments of `fn.readers.video` and `fn.resize`. As in rocAL, `step` and `stride`
    are 3 by default if `sampling` is "sliding".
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

    `split` names a list in ImageSets/Main, or with `masks=True` in ImageSets/Segmentation, or else
    a subfolder. Without it, every XML file under `root` is a sample. `root` may be a URL with
    `storage_options`. The first result also has the edges `difficult`, `masks`, `object_masks`,
    `image_ids` and `names`, and the dict `class_names`.

    Boxes and `ltrb` are as in `fn.readers.coco`. VOC counts pixels from 1, so 1 is subtracted from
    xmin and ymin, unless `one_based` is False. `skip_difficult` leaves out the objects that are
    marked as difficult, and `skip_empty` the images that have no objects.

    Labels count from 1. PASCAL's own data sets have their usual order of classes, and others have
    the sorted order of all the names under `root`. `class_names` sets the labels instead, as it
    does for COCO. See docs/yolo-and-voc.md.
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
    may be compressed with gzip. `index_paths` is accepted for rocAL's scripts and ignored, because
    rocal builds its own index. For URLs and their `storage_options`, see docs/object-stores.md.

    "cls" is an int64 label, "txt" and "json" are text, and any other field is bytes, which
    `fn.decoders.image` takes, or `fn.decoders.numpy` for "npy". The fields inside JSON are edges
    too, as in `samples["json"]["width"]`. The key "jpg;png" gives the first of those that a sample
    has.

    `fields` lists the fields to use, or maps each to bytes, str or int.
    `missing_components_behavior` says what becomes of a sample that lacks one. With "error" it is a
    bad sample, with "skip" it is left out, and with "empty" it gets an empty value.

    With rocAL's `ext`, such as [{"jpg", "cls"}], the result is the edge of the encoded images. See
    docs/webdataset.md, and docs/sampling.md for the other arguments.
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
    """Reads one `split` of a data set in Ultralytics' form. Returns the files, boxes and labels.

    `data` is its data.yaml, or the folder or zip file that has one. It may be a URL with
    `storage_options`. The edges and `ltrb` are those of `fn.readers.coco`, and coordinates are in
    pixels. If the labels are polygons there are `masks` and `polygons`, and if data.yaml has
    `kpt_shape` there are `keypoints`.

    Labels are the files' own class numbers, from 0, unless `class_names` sets others as it does for
    COCO. An image without a label file has no objects, and `skip_empty` leaves out the images that
    have none. See docs/yolo-and-voc.md.
    """
