"""`fn.random`, where rocAL has it too."""

from rocal.fn.random import *  # noqa: F403
