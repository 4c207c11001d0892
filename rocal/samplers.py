"""Samplers, for a reader's `sampler` argument. See docs/samplers.md."""

from rocal import _public
from rocal.loaders.sampling.batching import AspectRatio, PerClass
from rocal.loaders.sampling.weighted import Balanced, Repeated, Weighted

__all__ = ["AspectRatio", "Balanced", "PerClass", "Repeated", "Weighted"]
_public.publish(__name__)
