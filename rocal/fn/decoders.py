"""Ops that turn encoded files into images."""

from rocal import _public
from rocal.compat.missing import explain_missing as _explain_missing

_public.gather(__name__, "rocal.loaders.decoders.image", "rocal.loaders.decoders.raw")
_explain_missing(__name__)
_public.list_only(__name__, dir())
