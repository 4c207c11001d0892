"""`fn.readers`, where rocAL has it too."""

from rocal import _public
from rocal.fn.readers import *  # noqa: F403

_public.publish(__name__)
