"""Reads TGA and animated WebP files, and the AVIF and JPEG 2000 ones that OpenCV gets wrong."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal._shortage import reraise_unless_bad_sample
from rocal.loaders.decoders.images.picture import Picture, UnreadableError, Wanted, damaged


def read(file: Array, header: np.void, format: str, wanted: Wanted) -> Picture:
    from PIL import AvifImagePlugin, Jpeg2KImagePlugin, TgaImagePlugin, WebPImagePlugin

    if header["bits"] > 8:  # Pillow would cut them to 8.
        raise UnreadableError(
            f"the {format} data is damaged, or its {header['bits']}-bit samples are of a kind that "
            "rocal cannot read: signed, subsampled, YCbCr or of limited range"
        )
    # Image.open would guess the format again, and apply Pillow's limit on sizes in place of ours.
    openers: dict[str, Callable[[io.BytesIO], Any]] = {
        "AVIF": AvifImagePlugin.AvifImageFile,
        "JPEG 2000": Jpeg2KImagePlugin.Jpeg2KImageFile,
        "TGA": TgaImagePlugin.TgaImageFile,
        "WebP": WebPImagePlugin.WebPImageFile,
    }
    try:
        image = openers[format](io.BytesIO(file.data))
        if image.size != (header["width"], header["height"]):
            raise damaged(format)
        image.load()
        if wanted.raw and image.mode in ("1", "P", "PA"):
            return Picture(np.atleast_3d(np.array(image, np.uint8))[..., :1])
        mode = _own_mode(image) if wanted.unchanged else "RGB"
        return Picture(np.atleast_3d(np.asarray(image.convert(mode))))
    except (EOFError, OSError, RuntimeError, SyntaxError, ValueError) as error:
        if "out of memory" in str(error).lower():
            raise MemoryError from None
        reraise_unless_bad_sample(error)
        raise damaged(format) from None


def _own_mode(image: Any) -> str:
    colors = "L" if image.mode in ("1", "L", "LA") else "RGB"
    return f"{colors}A" if image.has_transparency_data else colors
