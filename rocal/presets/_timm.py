"""What timm's `create_transform` makes, as rocal's ops. It needs no timm."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

from rocal import fn
from rocal.errors import ArgumentError, GraphError
from rocal.graph.arguments import as_list, flag, integer, is_images, items, number, plain
from rocal.graph.graph import user_line
from rocal.graph.node import Edge
from rocal.presets._timm_crops import evaluation_crop, training_crop
from rocal.types import DType, Layout

_INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "box", "hamming", "lanczos")
_ERASED_TO: dict[str, float | str] = {"const": 0, "rand": "random_color", "pixel": "random"}
# The keywords that rocal takes only with timm's default value.
_ONLY_DEFAULT = {
    **dict.fromkeys(["tf_preprocessing", "separate", "naflex", "patchify"], False),
    **dict.fromkeys(["patchify_channels_last", "patchify_flatten"], True),
    **{"re_num_splits": 0, "patch_size": 16, "max_seq_len": 576},
}


@dataclass(frozen=True)
class _Settings:
    """The keywords of `create_transform` that rocal honours, with timm's defaults."""

    input_size: int | Sequence[int] = 224
    interpolation: str = "bilinear"
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)
    normalize: bool = True
    use_prefetcher: bool = False
    is_training: bool = False
    # For evaluation.
    crop_pct: float | None = None
    crop_mode: str | None = None
    crop_border_pixels: int | None = None
    # For training.
    no_aug: bool = False
    train_crop_mode: str | None = None
    scale: Sequence[float] | None = None
    ratio: Sequence[float] | None = None
    hflip: float = 0.5
    vflip: float = 0.0
    color_jitter: float | Sequence[float] | None = 0.4
    color_jitter_prob: float | None = None
    grayscale_prob: float = 0.0
    gaussian_blur_prob: float = 0.0
    auto_augment: str | None = None
    re_prob: float = 0.0
    re_mode: str = "const"
    re_count: int = 1

    @property
    def shape(self) -> list[int]:
        """The channels, the height and the width."""
        sides = [integer("input_size", side, 1) for side in as_list(self.input_size)]
        if not 1 <= len(sides) <= 3:
            raise ArgumentError(f"input_size must have 1 to 3 numbers, not {len(sides)}")
        return sides if len(sides) == 3 else [3, *items("input_size", sides, 2)]

    def levels(self, name: str) -> list[float]:
        """`mean` or `std` for each channel, on the scale of 0 to 255."""
        values = items(name, getattr(self, name), self.shape[0])
        return [255 * number(name, value, 0) for value in values]

    @property
    def fill(self) -> list[int]:
        return [min(round(level), 255) for level in self.levels("mean")]


def timm(
    files: Edge,
    config: Mapping[str, Any] | None = None,
    *,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str = Layout.NCHW,
    **keywords: Any,
) -> Edge:
    """The images that `timm.data.create_transform(**config, **keywords)` would make of the files.

        config = timm.data.resolve_model_data_config(model)
        images = rocal.presets.timm(files, config, is_training=True, auto_augment="rand-m9-inc1")

    A keyword takes the place of the config's entry. One that rocal cannot honour raises GraphError.
    docs/recipes.md lists them. `files` may also be decoded uint8 images, for a decoder with
    arguments of your own. The result is NCHW, and float32 unless it is not normalised.
    """
    try:
        settings = _settings(config, keywords)
        images = files if is_images(files) else _decoded(files, settings.shape[0])
        augments = flag("is_training", settings.is_training) and not flag("no_aug", settings.no_aug)
        images = _augmented(images, settings) if augments else _evaluated(images, settings)
        stored = {"output_dtype": output_dtype, "output_layout": output_layout}
        return _finished(images, settings, augments, stored)
    except ArgumentError as error:
        raise GraphError(f"{user_line()}: rocal.presets.timm: {error.problem}") from None


def _settings(config: object, keywords: dict[str, Any]) -> _Settings:
    if not isinstance(config, Mapping | None):
        raise ArgumentError(
            "config must be a dict, such as timm.data.resolve_model_data_config(model) gives, not "
            f"a {type(config).__name__}"
        )
    given = {**(config or {}), **keywords}
    for name, default in _ONLY_DEFAULT.items():
        if plain(value := given.pop(name, default)) != default:
            raise ArgumentError(f"{name}={value!r} is not supported")
    if unknown := given.keys() - {field.name for field in fields(_Settings)}:
        raise ArgumentError(f"timm's create_transform has no keyword {min(unknown, key=str)!r}")
    return _Settings(**given)


def _one_of(name: str, value: object, allowed: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise ArgumentError(f"{name} must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def _decoded(files: Edge, channels: int) -> Edge:
    if channels in (1, 3):
        return fn.decoders.image(files, output_type="RGB" if channels == 3 else "GRAY")
    return fn.decoders.image(
        files, output_type="UNCHANGED", channels=channels, output_dtype="uint8"
    )


def _evaluated(images: Edge, settings: _Settings) -> Edge:
    """timm's resize and centre crop, for evaluation or for training without augmentation."""
    mode, share = settings.crop_mode or "center", settings.crop_pct or 0.875
    border, interpolation = settings.crop_border_pixels or 0, settings.interpolation
    if settings.is_training:  # With no_aug, timm resizes as torchvision's Resize(input_size) does.
        mode = "squash" if isinstance(plain(settings.input_size), list) else "center"
        share, border = 1, 0
        interpolation = "bilinear" if interpolation == "random" else interpolation
    return evaluation_crop(
        images,
        input_size=settings.shape,
        crop_pct=share,
        crop_mode=_one_of("crop_mode", mode, ("center", "squash", "border")),
        crop_border_pixels=border,
        interpolation=_one_of("interpolation", interpolation, _INTERPOLATIONS),
        fill=settings.fill,
    )


def _augmented(images: Edge, settings: _Settings) -> Edge:
    """timm's training augmentations, up to the normalisation."""
    _one_of("train_crop_mode", settings.train_crop_mode or "rrc", ["rrc"])
    interpolation = _one_of("interpolation", settings.interpolation, (*_INTERPOLATIONS, "random"))
    images = training_crop(
        images,
        input_size=settings.shape,
        scale=plain(settings.scale) or (0.08, 1.0),
        ratio=plain(settings.ratio) or (3 / 4, 4 / 3),
        interpolation=interpolation,
    )
    images = fn.flip(
        images, horizontal=_coin("hflip", settings.hflip), vertical=_coin("vflip", settings.vflip)
    )
    if policy := settings.auto_augment:
        if not str(policy).startswith("rand"):
            raise ArgumentError(
                f"auto_augment={policy!r} is not supported. rocal has the RandAugment strings, "
                'such as "rand-m9-mstd0.5-inc1"'
            )
        images = fn.rand_augment(
            images, config=policy, interpolation_type=interpolation, fill_value=settings.fill
        )
    else:  # As in timm, a policy takes the place of colour jitter.
        images = _jittered(images, settings)
    if chance := settings.grayscale_prob:
        images = fn.random_apply(images, fn.grayscale, probability=chance)
    if chance := settings.gaussian_blur_prob:
        blur = partial(fn.gaussian_blur, kernel_size=23)
        images = fn.random_apply(images, blur, probability=chance)
    return images


def _coin(name: str, chance: float) -> Edge | int:
    return fn.random.coin_flip(probability=chance) if number(name, chance, 0, 1) else 0


def _jittered(images: Edge, settings: _Settings) -> Edge:
    if not (given := plain(settings.color_jitter)):
        return images
    spreads = given if isinstance(given, list) else [given] * 3
    if len(spreads) not in (3, 4):
        raise ArgumentError(f"color_jitter must be one number, or 3 or 4, not {len(spreads)}")
    names = "brightness", "contrast", "saturation", "hue"
    amounts: dict[str, Any] = dict(zip(names, spreads, strict=False))

    def jitter(images: Edge) -> Edge:
        return fn.color_jitter(images, **amounts)

    if settings.color_jitter_prob is None:
        return jitter(images)
    return fn.random_apply(images, jitter, probability=settings.color_jitter_prob)


def _finished(images: Edge, settings: _Settings, augments: bool, stored: dict[str, Any]) -> Edge:
    """Normalises, and then erases if asked to. `stored` has the output's dtype and layout."""
    erases = augments and number("re_prob", settings.re_prob, 0, 1) > 0
    if flag("use_prefetcher", settings.use_prefetcher) or not flag("normalize", settings.normalize):
        if erases:
            raise ArgumentError("re_prob needs normalize=True and use_prefetcher=False")
        return fn.copy(images, **stored)
    normalize = partial(
        fn.crop_mirror_normalize, images, mean=settings.levels("mean"), std=settings.levels("std")
    )
    stored["output_dtype"] = stored["output_dtype"] or DType.FLOAT32
    if not erases:
        return normalize(**stored)
    return fn.random_erasing(
        normalize(),
        probability=settings.re_prob,
        scale=(0.02, 1 / 3),
        ratio=(0.3, 1 / 0.3),
        value=_ERASED_TO[_one_of("re_mode", settings.re_mode or "const", list(_ERASED_TO))],
        max_count=settings.re_count or 1,
        **stored,
    )
