"""Ops that draw a number for each sample."""

from rocal import _public

_public.gather(__name__, "rocal.nodes.tensor.random")
_public.publish(__name__)
