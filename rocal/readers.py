"""`fn.readers`, where rocAL has it too."""

from rocal.fn.readers import *  # noqa: F403
