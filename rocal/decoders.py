"""`fn.decoders`, where rocAL has it too."""

from rocal.fn.decoders import *  # noqa: F403
