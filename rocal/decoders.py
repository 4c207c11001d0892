"""`fn.decoders`, where rocAL has it too."""

from rocal import _public
from rocal.fn.decoders import *  # noqa: F403

_public.publish(__name__)
