"""rocAL's calls that turn a pipeline, or its position, into bytes and back."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

from rocal._cache import private_file
from rocal.compat.current import RocalCalls
from rocal.core import state
from rocal.errors import ArgumentError, DataError, RocalError

FileName = str | os.PathLike[str]

_FORMAT, VERSION = "rocal pipeline", 1


class StoringCalls(RocalCalls):
    """Saves and loads a pipeline or its position. docs/stored-formats.md has the format."""

    _arguments: dict[str, Any]  # The constructor's arguments, apart from those that it ignores.
    build: Callable[[], Self]

    def checkpoint(self, filename: FileName | None = None) -> bytes:
        """`state_dict()` as bytes of JSON. They are also written to any file that is named."""
        return _written(state.state_of(self.engine), filename)

    def restore_checkpoint(
        self, serialized_ckpt: bytes | None = None, filename: FileName | None = None
    ) -> None:
        """`load_state_dict`, from the bytes or the file of a `checkpoint`."""
        state.load(_read("serialized_ckpt", serialized_ckpt, filename), self.engine)

    def serialize(self, filename: FileName | None = None) -> bytes:
        """The graph and the pipeline's arguments as bytes, which are also written to any file that
        is named. It refuses code of your own, samplers and credentials."""
        from rocal.core.stored_graph import store_graph

        arguments = self._arguments | {"seed": self.engine.settings.seed}
        if not isinstance(arguments["distributed"], bool | None):
            raise ArgumentError("a pipeline that was given a process group cannot be serialised")
        head = {"format": _FORMAT, "version": VERSION, "arguments": arguments}
        stored = head | store_graph(self.engine.graph)
        self.engine.graph.verify()
        return _written(stored, filename)

    @classmethod
    def deserialize(
        cls,
        serialized_pipeline: bytes | None = None,
        filename: FileName | None = None,
        **arguments: Any,
    ) -> Self:
        """The built pipeline that `serialize` has stored, at the start of its first epoch.

        Any of the constructor's `arguments` replace the stored ones. It runs no stored code.
        """
        from rocal.core.stored_graph import load_graph

        stored = _read("serialized_pipeline", serialized_pipeline, filename)
        source = "serialized_pipeline" if filename is None else os.fspath(filename)
        if stored.get("format") != _FORMAT:
            raise DataError.in_file(source, "it is not what Pipeline.serialize writes")
        if stored.get("version") != VERSION:
            cause = f"it has version {stored.get('version')}, and this rocal reads {VERSION}"
            raise DataError.in_file(source, f"{cause}. Upgrade rocal")
        if not isinstance(earlier := stored.get("arguments"), dict):
            raise DataError.in_file(source, "it is damaged: it has no arguments")
        if arguments.get("rocal_cpu") is not None:
            earlier.pop("device", None)
        pipeline = cls(**earlier | arguments)
        try:
            load_graph(stored, pipeline.engine.graph)
        except RocalError as error:
            raise DataError.in_file(source, error.problem) from None
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise DataError.in_file(source, f"it is damaged ({error!r})") from None
        return pipeline.build()


def _written(contents: dict[str, Any], filename: FileName | None) -> bytes:
    """The contents as JSON, which is also written to any file that is named.

    The file is replaced in one step, so a job that is killed meanwhile keeps the old one.
    """
    stored = json.dumps(contents).encode()
    if filename is not None:
        with private_file(Path(filename).resolve()) as file:
            file.write(stored)
    return stored


def _read(argument: str, stored: bytes | None, filename: FileName | None) -> dict[str, Any]:
    """The JSON in some bytes or in a file. `argument` is the caller's name for the bytes."""
    if (stored is None) == (filename is None):
        raise ArgumentError(f"give one of {argument} and filename")
    source = argument if filename is None else os.fspath(filename)
    try:
        contents = json.loads(Path(source).read_bytes() if stored is None else stored)
    except (ValueError, RecursionError) as error:
        cause = f"it is not rocal's JSON ({error}). What AMD's rocAL has written cannot be read"
        raise DataError.in_file(source, cause) from None
    if not isinstance(contents, dict):
        raise DataError.in_file(source, "it is JSON, but not what rocal writes")
    return contents
