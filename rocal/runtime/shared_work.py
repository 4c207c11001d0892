"""Work that several batches wait for, such as decoding the frames that their clips share.

Whichever of those batches is being planned moves it on. It is cancelled when the last lets go.
"""

import copy
import inspect
from collections.abc import Collection
from typing import Any, TypeVar

from rocal.backends.waiting import Work, wait_for_any
from rocal.errors import RocalError
from rocal.runtime.scheduler import Flight

T = TypeVar("T")


class SharedWork(Flight[T]):
    """It starts when `wait_for_all` is first given it."""

    def __init__(self, work: Work[T]) -> None:
        super().__init__(work, 0, None)
        self.waiters = 0

    @property
    def is_running(self) -> bool:
        return inspect.getgeneratorstate(self.work) == inspect.GEN_SUSPENDED

    @property
    def has_result(self) -> bool:
        return self.finished and self.error is None

    def go_on(self) -> bool:
        """Advances it as far as it goes without waiting. Returns whether it has further to go."""
        if not self.finished and inspect.getgeneratorstate(self.work) == inspect.GEN_CLOSED:
            cut_short = RocalError("work that it shares with another batch has been interrupted")
            cut_short.passing = True
            raise cut_short
        self.advance(None)
        if self.error is None:
            return not self.finished
        # Its traceback leads back here, so only a copy is kept for the other batches.
        error, self.error = self.error, copy.copy(self.error)
        try:
            raise error
        finally:
            del error


def wait_for_all(shared: Collection[SharedWork[Any]]) -> Work[None]:
    """Raises the first error that any of them has."""
    for each in shared:
        each.waiters += 1
    try:
        while running := [each for each in shared if each.go_on()]:
            yield from wait_for_any({each.work: each.awaited for each in running if each.awaited})
    finally:
        for each in shared:
            each.waiters -= 1
            if not each.waiters:
                each.work.close()
                each.awaited = None
