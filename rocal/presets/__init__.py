"""Other libraries' preprocessing, each as one call. See docs/recipes.md."""

from rocal import _public
from rocal.presets._timm import timm

__all__ = ["timm"]
_public.publish(__name__)
