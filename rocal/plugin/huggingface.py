"""Feeds Hugging Face's libraries: accelerate with AccelerateLoader, and transformers with Trainer.

Each name is imported on first use, so a script for accelerate alone needs no transformers.
"""

from typing import TYPE_CHECKING

from rocal._public import publish

if TYPE_CHECKING:
    from rocal.plugin._accelerate import AccelerateLoader
    from rocal.plugin._trainer import Trainer

__all__ = ["AccelerateLoader", "Trainer"]
publish(
    __name__, {"AccelerateLoader": "rocal.plugin._accelerate", "Trainer": "rocal.plugin._trainer"}
)
