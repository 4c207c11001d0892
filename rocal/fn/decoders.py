"""Ops that turn encoded files into images, clips, sound and arrays."""

from rocal import _public

_public.gather(
    __name__, *(f"rocal.loaders.decoders.{name}" for name in ("image", "mask", "npy", "raw"))
)
_public.publish(
    __name__, {name: f"rocal.loaders.decoders.{name}.op" for name in ("audio", "video")}
)
