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

    Each waveform is [samples, channels], with full scale at 1. `downmix` gives the mean of the
    channels, as [samples, 1]. With `sample_rate` it is resampled as by `fn.resample`, at that
    `quality`. The result's edge `sample_rate` has each waveform's rate.

    `start` and `duration` take a part of each file, in seconds, and only that part is read.
    `during` is the result of `fn.decoders.video`, and takes the sound that goes with each clip.

    The arguments from `file_root` on repeat the reader's, or size rocAL's buffers and are ignored.
    See docs/audio.md.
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

    The bytes decide the format. `output_type` is RGB, BGR, GRAY, RGB_PLANAR for NCHW, or RAW for
    one channel of palette indices or unscaled grey levels. Alpha is dropped, and an animation gives
    its first frame. Images are turned upright, as their EXIF or XMP data says, unless
    `adjust_orientation` is False.

    UNCHANGED gives the files' own channels, alpha included, with the values that they store. All
    files must have the same number. It and the dtype are found from a few of the files, unless they
    are given as `channels` and `output_dtype`. For other types, `output_dtype` is uint8 by default.

    With `output_dtype="uint16"` values are as stored, and so they are with "float32", which is for
    TIFF files of floats or of signed or 32-bit integers. Otherwise 16-bit files give their high
    byte. If they hold 10-, 12- or 14-bit data and do not say so, give that as `significant_bits`.

    `min_decoded_size` lets a JPEG file be decoded at 1/2, 1/4 or 1/8 scale while it stays at least
    that large. `max_decoded_width` and `max_decoded_height` shrink larger images by eighths.
    docs/rocal-calls.md has `decode_size_policy`. The arguments from `file_root` on repeat the
    reader's, as in rocAL, and must agree with them. `decoder_type` is accepted and ignored, because
    every decoder gives the same pixels.

    A GPU pipeline decodes JPEG and PNG files on the GPU. `device="cpu"` has the host decode them
    instead, to the same pixels.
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
    """Decodes a random window, drawn as in `random_resized_crop`. Takes `image`'s arguments too.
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

    `height` and `width` are numbers or edges. `max_decoded_height` and `max_decoded_width` bound
    them, and in their absence are the size, as in rocAL. A sample of any other length is bad.

    `output_type` says what is stored, and converts nothing: RGB or BGR is NHWC, RGB_PLANAR is NCHW,
    and GRAY or RAW has one channel. The arguments from `path` on repeat the reader's.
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
    """Decodes the window at `anchor` (x, y) of `shape` (width, height), in whole pixels, as
    `random_bbox_crop` gives them. `follow` keeps the boxes that are centred in it.

    Without them it is `image_random_crop`, with wider aspect ratios and more attempts by default.
    With them, no random window is drawn, so its three arguments change nothing.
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

    A palette file gives its indices, and a grey one its levels, in 8 or 16 bits. `remap` replaces
    some of those, as in {255: -100}. `colors` is for colour-coded masks: each class's (red, green,
    blue) in order of id, or a dict from colour to id. `threshold` is for black and white ones: it
    gives 1 from that grey level up, and 0 below. Only then may a mask be a JPEG file.

    `other` is the id of whatever `remap` or `colors` does not list. Without it, an unlisted colour
    makes a bad sample. An unlisted value stays as it is, unless `remap` gives that id to another.

    `output_dtype` is int64, uint8, uint16 or float32. Pass the masks through `fn.follow`.
    """

def numpy(
    files: Edge,
    *,
    output_layout: Layout | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """Reads the array in each of some .npy files, such as a WebDataset's "npy" members.

    Shapes may differ, but not dtypes or numbers of axes. `output_layout` is as in
    `fn.readers.numpy`.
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

    Choose the frames in one of three ways:

    - `sequence_length` frames by a `sampling`. "uniform", the default, spreads them evenly over the
      video, and "segments" draws one from each of as many equal parts. "random" takes every
      `stride`-th frame from a random start, and "spaced" from that of clip number `clip_index` of
      `clips_per_video`. `frame_rate` first resamples the video. One that is too short repeats its
      last frame, or with `short_videos="raise"` is a bad sample.
    - `frames`, by their numbers.
    - `timestamps`, in seconds. Each takes the nearest frame.

    With `offsets`, the last two give one frame for each sample, and the clip has those that are so
    many frames or seconds from it. `start` and `end` confine any clip to a part of its video, in
    seconds from the first frame.

    `output_type` is RGB, BGR or GRAY. `output_dtype` "uint16" (0 to 65535) and "float32" (0 to 1)
    keep all the bits of deeper video. HDR is tone-mapped, unless `tone_map` is False. Frames are
    turned upright, unless `adjust_orientation` is False. `square_pixels` stretches frames as a
    player does. With `decoder_mode="auto"`, a GPU's video engines help the cores.

    The result has the edges `frame_numbers`, `timestamps`, `padded` and `pixel_aspect_ratio`. See
    docs/video.md.
    """
