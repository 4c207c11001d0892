"""The errors that rocal raises."""

__all__ = [
    "ArgumentError",
    "DataError",
    "DeviceError",
    "GraphError",
    "ReadTimeoutError",
    "RocalError",
]


class RocalError(Exception):
    """The base of every error below."""


class GraphError(RocalError):
    """The graph is wrong. The message names the node and the line that declared it."""


class DataError(RocalError):
    """A sample or a data set cannot be read. The message names the file, the node and the cause."""


class ReadTimeoutError(RocalError, TimeoutError):
    """Storage has stopped answering. No sample is skipped: the batch can be asked for again."""


class DeviceError(RocalError):
    """The GPU is missing, out of memory or failing."""


class ArgumentError(RocalError, ValueError):
    """A call was given a value that it cannot use. An op's arguments raise GraphError instead."""
