# Written by `python tools/stubs.py`. Do not edit.
"""Ops that turn encoded files into images, clips, sound and arrays."""

from collections.abc import Mapping, Sequence
from os import PathLike
from rocal.fn._aliases import PerSample
from rocal.graph.node import Edge
from rocal.loaders.decoders.audio.op import AudioEdge
from rocal.loaders.decoders.video.edges import VideoEdge
from rocal.types import ClipSampling, Color, DType, DecodeSize, DecoderMode, DecoderType, Device, LastBatch, Layout, ShortVideos

def audio(
    files: Edge,
    *,
    sample_rate: float | None = None,
    downmix: bool = False,
    start: PerSample | None = None,
    duration: PerSample | None = None,
    during: Edge | None = None,
    quality: float = 50.0,
    dtype: DType | str = DType.FLOAT32,
    file_root: str | PathLike[str] = '',
    file_list_path: str | PathLike[str] = '',
    pad_last_batch_repeated: bool | None = None,
    decode_size_policy: DecodeSize | str | None = None,
    max_decoded_samples: int | None = None,
    max_decoded_channels: int | None = None,
    bytes_per_sample_hint: Sequence[int] = (),
    seed: int | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
    name: str | None = None,
    device: str | None = None,
) -> AudioEdge:
    """Decodes WAV, FLAC, MP3, Vorbis, Opus or AAC files, or the sound of videos.

    Each waveform is [samples, channels], of the float type `dtype`, with full scale at 1. `downmix`
    gives the mean of the channels, as [samples, 1]. With `sample_rate` the sound is resampled to
    that rate, and `quality` is as in `fn.resample`. The result has a further edge, `sample_rate`,
    with each waveform's rate.

    `start` and `duration` choose a part of each file, in seconds, and only that part is read. To
    get the sound that goes with each clip of a video, pass the result of `fn.decoders.video` as
    `during`.

    The arguments from `file_root` on are for rocAL's scripts. Those that repeat the reader's must
    agree with them. `seed` and those that size rocAL's buffers are ignored. See docs/audio.md.
    """

def image(
    files: Edge,
    *,
    output_type: Color | str = Color.RGB,
    output_dtype: DType | str | None = None,
    channels: int | None = None,
    significant_bits: int | None = None,
    adjust_orientation: bool | None = None,
    min_decoded_size: int | tuple[int, int] | None = None,
    max_decoded_width: int | None = None,
    max_decoded_height: int | None = None,
    decode_size_policy: DecodeSize | str | None = None,
    device: Device | str | None = None,
    decoder_type: DecoderType | str | None = None,
    file_root: str | PathLike[str] = '',
    path: str | PathLike[str] = '',
    annotations_file: str | PathLike[str] = '',
    file_list_path: str | PathLike[str] = '',
    index_path: str | PathLike[str] = '',
    user_feature_key_map: Mapping[str, str] | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
    name: str | None = None,
) -> Edge:
    """Decodes JPEG, PNG, WebP, AVIF, JPEG 2000, TIFF, BMP, GIF, TGA and PNM files to NHWC.

    A file's bytes decide its format, whatever its name. An animation gives its first frame. Images
    are turned upright, as their EXIF or XMP data says, unless `adjust_orientation` is False.

    `output_type` is RGB, BGR, GRAY, RGB_PLANAR for NCHW, or RAW for one channel of palette indices
    or unscaled grey levels. These all drop alpha. UNCHANGED gives the files' own channels, alpha
    included, with the values that they store. All files must then have the same number of channels.
    rocal finds that number and the dtype from a few of the files, unless you give them as
    `channels` and `output_dtype`.

    For the other types, `output_dtype` is uint8 by default, and 16-bit files give their high byte.
    If they hold 10-, 12- or 14-bit data and do not say so, give that depth as `significant_bits`.
    "uint16" keeps the values as they are stored. So does "float32", which is for TIFF files of
    floats or of signed or 32-bit integers.

    `min_decoded_size` saves time by letting a JPEG file be decoded at 1/2, 1/4 or 1/8 scale, as
    long as it stays at least that large. `max_decoded_width` and `max_decoded_height` shrink larger
    images, in steps of an eighth, until they fit. `decode_size_policy` can take that limit from the
    data set, or enlarge smaller images too. See docs/rocal-calls.md.

    A GPU pipeline decodes JPEG and PNG files on the GPU. `device="cpu"` has the host decode them
    instead, to the same pixels. `decoder_type` is accepted and ignored, because every decoder gives
    the same pixels.

    The arguments from `file_root` on are for rocAL's scripts, which repeat the reader's arguments
    to the decoder. If you give them, they must agree with the reader's.
    """

def image_random_crop(
    files: Edge,
    *,
    random_area: Sequence[float] = (0.08, 1.0),
    random_aspect_ratio: Sequence[float] = (0.8, 1.25),
    num_attempts: int = 10,
    output_type: Color | str = Color.RGB,
    output_dtype: DType | str | None = None,
    channels: int | None = None,
    significant_bits: int | None = None,
    adjust_orientation: bool | None = None,
    min_decoded_size: int | tuple[int, int] | None = None,
    max_decoded_width: int | None = None,
    max_decoded_height: int | None = None,
    decode_size_policy: DecodeSize | str | None = None,
    device: Device | str | None = None,
    decoder_type: DecoderType | str | None = None,
    file_root: str | PathLike[str] = '',
    path: str | PathLike[str] = '',
    annotations_file: str | PathLike[str] = '',
    file_list_path: str | PathLike[str] = '',
    index_path: str | PathLike[str] = '',
    user_feature_key_map: Mapping[str, str] | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
    name: str | None = None,
) -> Edge:
    """Decodes a random window of each image, drawn as in `random_resized_crop`.

    `random_area` is the range of the window's share of the image's area, and `random_aspect_ratio`
    is the range of its width over its height. Up to `num_attempts` windows are drawn, until one
    fits in the image. The other arguments are those of `fn.decoders.image`.
    """

def image_raw(
    files: Edge,
    *,
    height: PerSample | None = None,
    width: PerSample | None = None,
    output_type: Color | str = Color.RGB,
    max_decoded_width: int | None = None,
    max_decoded_height: int | None = None,
    path: str | PathLike[str] = '',
    user_feature_key_map: Mapping[str, str] | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Takes bytes, such as a TFRecord feature's, as the uint8 pixels of an image, row by row.

    `height` and `width` give the size, as numbers or as edges. `max_decoded_height` and
    `max_decoded_width` are upper limits for them. As in rocAL, a limit is also the size if `height`
    or `width` is left out. A sample whose number of bytes does not fit its size is a bad sample.

    `output_type` says what is stored, and converts nothing: RGB or BGR is NHWC, RGB_PLANAR is NCHW,
    and GRAY or RAW has one channel. The arguments from `path` on are for rocAL's scripts, and must
    agree with the reader's.
    """

def image_slice(
    files: Edge,
    anchor: Edge | None = None,
    shape: Edge | None = None,
    *,
    random_area: Sequence[float] = (0.08, 1.0),
    random_aspect_ratio: Sequence[float] = (0.75, 1.33333),
    num_attempts: int = 100,
    output_type: Color | str = Color.RGB,
    output_dtype: DType | str | None = None,
    channels: int | None = None,
    significant_bits: int | None = None,
    adjust_orientation: bool | None = None,
    min_decoded_size: int | tuple[int, int] | None = None,
    max_decoded_width: int | None = None,
    max_decoded_height: int | None = None,
    decode_size_policy: DecodeSize | str | None = None,
    device: Device | str | None = None,
    decoder_type: DecoderType | str | None = None,
    file_root: str | PathLike[str] = '',
    path: str | PathLike[str] = '',
    annotations_file: str | PathLike[str] = '',
    file_list_path: str | PathLike[str] = '',
    index_path: str | PathLike[str] = '',
    user_feature_key_map: Mapping[str, str] | None = None,
    random_shuffle: bool | None = None,
    shuffle_block_size: int | None = None,
    stick_to_shard: bool | None = None,
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    num_shards: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    shard_size: int | None = None,
    name: str | None = None,
) -> Edge:
    """Decodes a given window of each image.

    `anchor` is the window's top left corner as (x, y), and `shape` is its (width, height). Both are
    edges of whole pixels, as `random_bbox_crop` gives them. `follow` keeps the boxes whose centres
    are in the window.

    Without `anchor` and `shape` this is `image_random_crop`, with wider aspect ratios and more
    attempts by default. With them, `random_area`, `random_aspect_ratio` and `num_attempts` change
    nothing. The other arguments are those of `fn.decoders.image`.
    """

def mask(
    files: Edge,
    *,
    remap: Mapping[int, int] | None = None,
    colors: Sequence[tuple[int, int, int]] | Mapping[tuple[int, int, int], int] | None = None,
    threshold: int | None = None,
    other: int | None = None,
    output_dtype: DType | str = DType.INT64,
    adjust_orientation: bool | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Decodes segmentation masks to class ids of shape [H, W], as a loss takes them.

    By default a palette file gives its indices, and a grey file gives its levels, in 8 or 16 bits.
    For other masks, give one of these:

    - `remap` replaces some of those values, as in {255: -100}.
    - `colors` is for colour-coded masks. It lists each class's (red, green, blue) in order of id,
      or is a dict from colour to id.
    - `threshold` is for black and white masks. It gives 1 from that grey level up, and 0 below.
      Only then may a mask be a JPEG file.

    `other` is the id of whatever `remap` or `colors` does not list. Without it, an unlisted colour
    makes a bad sample. An unlisted value stays as it is, unless `remap` gives that id to another.

    `output_dtype` is int64, uint8, uint16 or float32. `adjust_orientation` is as in
    `fn.decoders.image`. Pass the masks through `fn.follow`, so that they move with their images.
    """

def numpy(
    files: Edge,
    *,
    output_layout: Layout | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Reads the array in each .npy file, such as a WebDataset's "npy" members.

    The arrays' shapes may differ, but their dtype and their number of axes may not. `output_layout`
    names the axes, as in `fn.readers.numpy`.
    """

def video(
    files: Edge,
    sequence_length: int | None = None,
    *,
    sampling: ClipSampling | str | None = None,
    stride: int | None = None,
    frame_rate: float | None = None,
    clips_per_video: int | None = None,
    clip_index: int | Edge | None = None,
    short_videos: ShortVideos | str | None = None,
    frames: int | Sequence[int] | Edge | None = None,
    timestamps: float | Sequence[float] | Edge | None = None,
    offsets: Sequence[float] | Edge | None = None,
    start: PerSample | None = None,
    end: PerSample | None = None,
    output_type: Color | str | None = None,
    output_dtype: DType | str | None = None,
    adjust_orientation: bool | None = None,
    tone_map: bool | None = None,
    square_pixels: bool | None = None,
    decoder_mode: DecoderMode | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> VideoEdge:
    """Decodes a clip of each video file, as NFHWC. It reads only the bytes that it needs.

    Choose the frames in one of three ways: list their numbers as `frames`, list their times in
    seconds as `timestamps`, or give a `sequence_length`. A timestamp takes the nearest frame. With
    `sequence_length`, `sampling` says which frames the clip has:

    - "uniform", the default, spreads them evenly over the video.
    - "segments" cuts the video into `sequence_length` equal parts, and draws a frame from each.
    - "random" takes every `stride`-th frame from a random start.
    - "spaced" spaces `clips_per_video` clips evenly over the video, and takes clip number
      `clip_index`. It too takes every `stride`-th frame.

    `frame_rate` first resamples the video to so many frames a second. A video that is too short
    repeats its last frame, or with `short_videos="raise"` is a bad sample.

    With `offsets`, `frames` or `timestamps` names one frame for each sample, and the clip has the
    frames that are so many frames or seconds from it. `start` and `end` confine any clip to a part
    of its video, in seconds from the first frame.

    `output_type` is RGB, BGR or GRAY. `output_dtype` "uint16" (0 to 65535) and "float32" (0 to 1)
    keep all the bits of deeper video. HDR is tone-mapped, unless `tone_map` is False. Frames are
    turned upright, unless `adjust_orientation` is False. `square_pixels` stretches frames whose
    pixels are not square, as a player does. With `decoder_mode="auto"`, a GPU's video engines share
    the decoding with the CPU.

    The result has the further edges `frame_numbers`, `timestamps`, `padded` and
    `pixel_aspect_ratio`. See docs/video.md.
    """
