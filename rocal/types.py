"""Constants for dtypes, layouts and policies. Each one's value, a plain string, works as well."""

from collections.abc import Iterable
from enum import Enum, IntEnum, StrEnum
from typing import Self

import numpy as np

from rocal.errors import ArgumentError


class _Choice(StrEnum):
    """A set of constants, each of which a user may also give as a string."""

    @classmethod
    def _usual(cls) -> list[Self]:
        """The members that an argument takes, unless it lists others."""
        return list(cls)

    @classmethod
    def _parse(
        cls, value: object, argument: str, allowed: Iterable[Self] = (), default: Self | None = None
    ) -> Self:
        """The member that a user means by a constant, its name or its value, in any case."""
        if value is None and default is not None:
            return default
        members = list(allowed or cls._usual())
        if isinstance(value, type) and issubclass(value, np.generic):
            value = np.dtype(value)
        text = str(value).removeprefix("torch.").upper()
        for member in members:
            if text == member.upper() or globals().get(text) is member:
                return member
        options = ", ".join(repr(str(member)) for member in members)
        raise ArgumentError(f"{argument} must be one of {options}, not {str(value)!r}")


class Status(IntEnum):
    """What rocAL's calls return. rocal raises an error in place of any but OK."""

    OK = 0
    CONTEXT_INVALID = 1
    RUNTIME_ERROR = 2
    UPDATE_PARAMETER_FAILED = 3
    INVALID_PARAMETER_TYPE = 4


class Device(_Choice):
    """Where a pipeline runs."""

    AUTO = "auto"
    CPU = "cpu"
    GPU = "gpu"


class MemoryType(_Choice):
    """Where rocAL's calls put a result."""

    HOST = "host"
    DEVICE = "device"
    PINNED = "pinned"


class DType(_Choice):
    """The type of a tensor's elements."""

    UINT8 = "uint8"
    INT8 = "int8"
    UINT16 = "uint16"
    INT16 = "int16"
    UINT32 = "uint32"
    INT32 = "int32"
    INT64 = "int64"
    FLOAT16 = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT32 = "float32"
    FLOAT64 = "float64"
    STR = "str"


class Layout(_Choice):
    """The order of axes: N samples, F frames, D depth, H height, W width and C channels.

    NFT and NTF are for spectrograms, with F frequency and T time.
    """

    NONE = "NONE"
    NHWC = "NHWC"
    NCHW = "NCHW"
    NFHWC = "NFHWC"
    NFCHW = "NFCHW"
    NHW = "NHW"
    NFT = "NFT"
    NTF = "NTF"
    NDHWC = "NDHWC"
    NCDHW = "NCDHW"
    NCFHW = "NCFHW"


class RoiType(_Choice):
    """How `Tensor.roi` states a rectangle: by its corner and size, or by two corners."""

    XYWH = "XYWH"
    LTRB = "LTRB"  # Both ends inclusive.


class Color(_Choice):
    """The channels that a decoder gives."""

    RGB = "RGB"
    BGR = "BGR"
    GRAY = "GRAY"
    RGB_PLANAR = "RGB_PLANAR"
    RAW = "RAW"  # One channel of stored values: palette indices or grey levels.
    UNCHANGED = "UNCHANGED"  # The file's own, however many. Only the image decoders take it.

    @classmethod
    def _usual(cls) -> list[Self]:
        return [member for member in cls if member != cls.UNCHANGED]


class DecodeSize(_Choice):
    """How a decoder chooses the size that it may scale images to."""

    MAX_SIZE = "max_size"
    USER_GIVEN_SIZE = "user_given_size"
    MOST_FREQUENT_SIZE = "most_frequent_size"
    MAX_SIZE_ORIG = "max_size_orig"
    USER_GIVEN_SIZE_ORIG = "user_given_size_orig"


class DecoderType(_Choice):
    """rocAL's names for its decoding libraries."""

    TJPEG = "tjpeg"
    OPENCV = "opencv"
    ROCJPEG = "rocjpeg"
    VIDEO_FFMPEG_SW = "video_ffmpeg_sw"
    VIDEO_ROCDECODE = "video_rocdecode"
    AUDIO_GENERIC = "audio_generic"


class DecoderMode(_Choice):
    """rocAL's choice between decoding video in software and in hardware."""

    AUTO = "auto"
    SOFTWARE = "software"
    HARDWARE = "hardware"


class ClipSampling(_Choice):
    """Where in each video its clips are taken."""

    SLIDING = "sliding"
    RANDOM = "random"
    UNIFORM = "uniform"
    SEGMENTS = "segments"
    SPACED = "spaced"


class ShortVideos(_Choice):
    """What a reader does with a video that has too few frames for a clip."""

    PAD = "pad"
    DROP = "drop"
    RAISE = "raise"


class ScalingMode(_Choice):
    """How a resize treats the aspect ratio."""

    DEFAULT = "default"
    STRETCH = "stretch"
    NOT_SMALLER = "not_smaller"
    NOT_LARGER = "not_larger"
    MIN_MAX = "min_max"


class Interpolation(_Choice):
    """The first six are in rocAL's order: the numbers 0 to 5 mean them too."""

    NEAREST_NEIGHBOR = "nearest"
    LINEAR = "linear"
    CUBIC = "cubic"
    LANCZOS = "lanczos"
    GAUSSIAN = "gaussian"
    TRIANGULAR = "triangular"
    BOX = "box"
    HAMMING = "hamming"


class ExternalSourceMode(_Choice):
    """What one of rocAL's external sources gives: paths, encoded files or pixels."""

    FNAME = "fname"
    RAW_COMPRESSED = "raw_compressed"
    RAW_UNCOMPRESSED = "raw_uncompressed"


class LastBatch(_Choice):
    """What becomes of the samples at the end of an epoch that do not fill a batch."""

    FILL = "fill"
    DROP = "drop"
    PARTIAL = "partial"


class MissingComponent(_Choice):
    """What a WebDataset reader does with a sample that lacks a field."""

    ERROR = "error"
    SKIP = "skip"
    EMPTY = "empty"


class OutOfBounds(_Choice):
    """What `fn.slice` does with a window that reaches outside its sample."""

    PAD = "pad"
    TRIMTOSHAPE = "trim_to_shape"
    ERROR = "error"


class Media(_Choice):
    """The kinds of file that `fn.readers.file` can look for in folders."""

    IMAGES = "images"
    VIDEO = "video"
    AUDIO = "audio"


class AudioBorder(_Choice):
    """What stands before a waveform's start: zero, its first sample, or its second."""

    ZERO = "zero"
    CLAMP = "clamp"
    REFLECT = "reflect"


class MelScale(_Choice):
    """The formula that turns hertz into mels."""

    SLANEY = "slaney"
    HTK = "htk"


class ImageBorder(_Choice):
    """What a filter sees past an image's edge: the edge's pixel, black, or the mirrored image."""

    REPLICATE = "replicate"
    CONSTANT = "constant"
    REFLECT_NO_EDGE = "reflect_no_edge"


class Bitwise(_Choice):
    """The operations of `fn.bitwise_ops`."""

    AND = "and"
    OR = "or"
    XOR = "xor"
    NOT = "not"


class BoxFormat(_Choice):
    """For rocAL's ops on volumes, which rocal does not have."""

    BOX = "box"
    ANCHOR_SHAPE = "anchor_shape"
    START_END = "start_end"


OK, CONTEXT_INVALID, RUNTIME_ERROR, UPDATE_PARAMETER_FAILED, INVALID_PARAMETER_TYPE = Status
CPU, GPU = Device.CPU, Device.GPU
HOST_MEMORY, DEVICE_MEMORY, PINNED_MEMORY = MemoryType
UINT8, INT8, UINT16, INT16 = DType.UINT8, DType.INT8, DType.UINT16, DType.INT16
INT32, INT64, FLOAT16, BFLOAT16 = DType.INT32, DType.INT64, DType.FLOAT16, DType.BFLOAT16
FLOAT = FLOAT32 = DType.FLOAT32
UINT32, FLOAT64 = DType.UINT32, DType.FLOAT64
NONE, NHWC, NCHW, NFHWC, NFCHW, NHW, NFT, NTF, NDHWC, NCDHW, NCFHW = Layout
XYWH, LTRB = RoiType
RGB, BGR, GRAY, RGB_PLANAR, RAW, UNCHANGED = Color
MAX_SIZE, USER_GIVEN_SIZE, MOST_FREQUENT_SIZE, MAX_SIZE_ORIG, USER_GIVEN_SIZE_ORIG = DecodeSize
DECODER_TJPEG, DECODER_OPENCV = DecoderType.TJPEG, DecoderType.OPENCV
DECODER_ROCJPEG, DECODER_AUDIO_GENERIC = DecoderType.ROCJPEG, DecoderType.AUDIO_GENERIC
DECODER_VIDEO_FFMPEG_SW = DecoderType.VIDEO_FFMPEG_SW
DECODER_VIDEO_ROCDECODE = DecoderType.VIDEO_ROCDECODE
SOFTWARE_DECODE, HARDWARE_DECODE = DecoderMode.SOFTWARE, DecoderMode.HARDWARE
SCALING_MODE_DEFAULT = ScalingMode.DEFAULT
SCALING_MODE_STRETCH = ScalingMode.STRETCH
SCALING_MODE_NOT_SMALLER = ScalingMode.NOT_SMALLER
SCALING_MODE_NOT_LARGER = ScalingMode.NOT_LARGER
SCALING_MODE_MIN_MAX = ScalingMode.MIN_MAX
NEAREST_NEIGHBOR_INTERPOLATION = Interpolation.NEAREST_NEIGHBOR
LINEAR_INTERPOLATION = Interpolation.LINEAR
CUBIC_INTERPOLATION = Interpolation.CUBIC
LANCZOS_INTERPOLATION = Interpolation.LANCZOS
GAUSSIAN_INTERPOLATION = Interpolation.GAUSSIAN
TRIANGULAR_INTERPOLATION = Interpolation.TRIANGULAR
LAST_BATCH_FILL, LAST_BATCH_DROP, LAST_BATCH_PARTIAL = LastBatch
MISSING_COMPONENT_ERROR, MISSING_COMPONENT_SKIP, MISSING_COMPONENT_EMPTY = MissingComponent
PAD, TRIMTOSHAPE, ERROR = OutOfBounds
EXTSOURCE_FNAME, EXTSOURCE_RAW_COMPRESSED, EXTSOURCE_RAW_UNCOMPRESSED = ExternalSourceMode
ZERO, CLAMP, REFLECT = AudioBorder
MELSCALE_SLANEY, MELSCALE_HTK = MelScale
REPLICATE, CONSTANT, REFLECT_NO_EDGE = ImageBorder
BITWISE_AND, BITWISE_OR, BITWISE_XOR, BITWISE_NOT = Bitwise
OUT_BOX, OUT_ANCHORSHAPE, OUT_STARTEND = BoxFormat


def data_type_function(constant: Enum) -> str:
    """The name that a constant has in this module, such as "FLOAT16"."""
    for name, value in globals().items():
        if value is constant and name.isupper():
            return name
    raise ArgumentError(f"{constant!r} is not one of the constants in rocal.types")


# The three classes are those of a TensorInfo's fields. The others are internal.
__all__ = ["DType", "Layout", "RoiType", "data_type_function"]
__all__ += filter(str.isupper, dir())
