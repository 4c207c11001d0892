"""Ops that draw a number for each sample."""

from rocal import _public

_public.gather(__name__, "rocal.nodes.tensor.random")
_public.list_only(__name__, dir())
