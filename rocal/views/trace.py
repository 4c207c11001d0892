"""What `Pipeline.trace` returns."""

import os
import time
import warnings
from contextlib import ExitStack
from typing import Self

from rocal.backends.base import Backend
from rocal.compiler.program import Program
from rocal.errors import RocalError
from rocal.views.recorder import NEXT, Recorder
from rocal.views.spans import MAX_SPANS, Spans


class Trace:
    """Records a pipeline's work for the length of one `with` block."""

    wall_seconds: float
    """How long the block took, once it is over."""

    def __init__(
        self, program: Program, backend: Backend, path: str | os.PathLike[str] | None
    ) -> None:
        self.wall_seconds = 0.0
        self._traced: tuple[Program, Backend] | None = program, backend
        self._path = None if path is None else os.path.expanduser(path)
        self._spans = Spans(keep=path is not None)
        self._process = os.getpid()
        self._at_exit = ExitStack()

    def __enter__(self) -> Self:
        if self._traced is None:
            raise RocalError("this trace has been used: call trace() again")
        (program, backend), self._traced = self._traced, None
        with backend.lock, backend.active(), ExitStack() as stack:
            if backend.probe.listener:
                raise RocalError("the pipeline is being traced already")
            if self._path is not None:  # A bad path should raise before the work, not after it.
                open(self._path, "w").close()
                stack.callback(self._write, os.path.abspath(self._path))
            started = time.perf_counter()
            stack.callback(self._stop, backend, Recorder(program, backend, self._spans), started)
            self._at_exit = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        if os.getpid() != self._process:
            return
        self._at_exit.close()
        if self._path and self._spans.left_out:
            warnings.warn(
                f"{self._path} has only the first {MAX_SPANS:,} spans: trace fewer batches. "
                "Those left out still count in seconds()",
                stacklevel=2,
            )

    def seconds(self) -> dict[str, float]:
        """The busy seconds of each stage, under keys of the form "place: what".

        - "python: " is wall seconds of the caller's thread, inside `next()`: "plan", which includes
          the user's own Python, and "wait for " one of "read", "threads", "GPU", "video", "Ray".
        - "threads: " is summed over the native threads: "read NODE", "decode NODE",
          "stage NODE + NODE", "compute NODE", "convert frames" and "copy frames".
        - "gpu: " is summed over streams, which overlap: "upload", "decode NODE",
          "stage NODE + NODE", "convert frames" and "copy out".

        What did not happen has no key.
        """
        sums = self._spans.sums()
        return {f"{each.place}: {each.name}": sums[each] for each in sums if each != NEXT}

    def _stop(self, backend: Backend, recorder: Recorder, started: float) -> None:
        with backend.lock, backend.active():
            recorder.stop()
        self.wall_seconds = time.perf_counter() - started

    def _write(self, path: str) -> None:
        with open(path, "w", encoding="ascii") as file:
            self._spans.write(file)
