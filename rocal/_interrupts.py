"""Keeps Ctrl-C, and whatever else a signal handler raises, from being mistaken or swallowed.

Python runs a handler on the main thread, between any two calls. So its exception can turn up in an
`except` that was meant for something else, or in a destructor, whose exceptions Python drops.
"""

import inspect
import signal
import traceback
import weakref
from collections.abc import Callable
from types import FrameType
from typing import Any

from rocal import _native


def interrupt_in(error: BaseException | None) -> BaseException | None:
    """What a signal handler raised, if `error` is that, or was raised on catching that."""
    seen = set()
    while error is not None and error not in seen:
        seen.add(error)
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]  # Catcher first.
        # The user's own code may be handling an earlier one, which is no concern of ours.
        ours = len(seen) == 1 or any(map(_is_rocal, frames[:1]))
        if ours and (isinstance(error, KeyboardInterrupt) or _has_handler(frames)):
            return error
        error = error.__context__
    return None


def reraise_interrupt(error: BaseException) -> None:
    """The first line of an `except` block that would otherwise keep or drop the error."""
    if interrupt := interrupt_in(error):
        raise interrupt


def destructor(method: Callable[..., object]) -> Any:
    """For `__del__`. If the method is interrupted, it is run again, and so must be safe to repeat.

    The interrupt is then raised in the code that let go of the object.
    """
    return _native.destructor(method, interrupt_in)


class Finalize(weakref.finalize):  # type: ignore[type-arg]
    """As its base class, but it does not swallow an interrupt."""

    __slots__ = ()
    __call__ = destructor(weakref.finalize.__call__)


def _is_rocal(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__", "").startswith("rocal.")


def _has_handler(frames: list[FrameType]) -> bool:
    """A handler may have unregistered itself or deleted its arguments, but hardly both."""
    handlers = map(signal.getsignal, signal.valid_signals())
    codes = {getattr(getattr(each, "func", each), "__code__", None) for each in handlers}
    # Looking at the catcher's variables would copy the error among them, and so form a cycle.
    others = [frame for frame in frames[1:] if not _is_rocal(frame)]
    return any(frame.f_code in codes or _was_given_its_caller(frame) for frame in others)


def _was_given_its_caller(frame: FrameType) -> bool:
    """Python gives a handler the frame that it interrupts."""
    names, rest, _, values = inspect.getargvalues(frame)
    given = [values.get(name) for name in names]
    if isinstance(others := values.get(rest or ""), tuple):
        given += others
    return frame.f_back is not None and any(each is frame.f_back for each in given)
