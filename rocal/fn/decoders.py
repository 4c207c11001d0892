"""Ops that turn encoded files into images."""

from rocal import _public

_public.gather(__name__, "rocal.loaders.decoders.image", "rocal.loaders.decoders.raw")
_public.publish(__name__)
