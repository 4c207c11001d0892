"""Progress bars, for work that may keep the user waiting."""

import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from typing import Any, Self, TypeVar

from rocal.backends.waiting import Waitable, Work

T = TypeVar("T")

_PATIENCE_SECONDS = 2.0  # Quicker work gets no bar.
_COUNT_SECONDS = 0.2  # Counting what is done may take a while, so it is not done more often.


class Bar:
    """Counts work. It is drawn only once the work has lasted, so quick work never loads tqdm."""

    def __init__(self, total: float | None, delay: float | None, options: dict[str, Any]) -> None:
        """With a `delay` of None it is never drawn. `options` are tqdm's."""
        self.n, self.total, self._options = 0.0, total, options
        self._due = None if delay is None else time.monotonic() + delay
        self._drawn: Any = None

    def __enter__(self) -> Self:
        self.update(0)
        return self

    def __exit__(self, *error: object) -> None:
        if self._drawn is not None:
            self._drawn.close()

    def update(self, count: float = 1) -> None:
        """Adds to the count. Adding 0 only refreshes the time that is shown."""
        self.n += count
        if self._drawn is not None:
            self._drawn.update(_plain(self.n) - self._drawn.n)
        elif self._due is not None and time.monotonic() >= self._due:
            self._drawn = _tqdm(total=self.total, initial=_plain(self.n), **self._options)


def _plain(count: float) -> float:
    """Makes a whole number an int, so that 3 is not shown as 3.0."""
    return int(count) if count == int(count) else count


def _tqdm(**options: Any) -> Any:
    from tqdm import tqdm  # type: ignore[import-untyped, unused-ignore]

    without_thread = type("tqdm", (tqdm,), {"monitor_interval": 0})
    return without_thread(leave=False, miniters=0, **options)


def progress_bar(
    action: str, total: float | None, unit: str, delay: float | None = None, **options: Any
) -> Bar:
    """A bar on standard error, if that is a terminal or a notebook and the work lasts."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    is_seen = in_notebook or (sys.stderr and sys.stderr.isatty())
    delay = _PATIENCE_SECONDS if delay is None else delay
    return Bar(total, delay if is_seen else None, {"desc": action, "unit": unit} | options)


def counting(items: Collection[T], action: str, unit: str) -> Iterator[T]:
    """The items, under a bar for the loop that takes them."""
    with progress_bar(action, len(items), unit) as bar:
        for item in items:
            yield item
            bar.update()


def stopwatch(action: str, awaited: Waitable) -> Work[None]:
    """Waits for something that does not tell how far it is, and shows the time that it takes."""
    bar = progress_bar(action, None, "", bar_format="{desc}: {elapsed}")
    return with_bar((each for each in [awaited]), bar, lambda: 0)


def with_bar(work: Work[T], bar: Bar, count: Callable[[], float]) -> Work[T]:
    """For work on other threads or in other processes. Whoever waits for it moves the bar to
    `count()`, so the bar's clock runs even through one long step."""
    with closing(work), bar:
        while True:
            try:
                awaited = next(work)
            except StopIteration as stop:
                return stop.value
            yield _Counted(awaited, bar, count)


class _Counted:
    """A Waitable that moves a bar when it is polled."""

    def __init__(self, awaited: Waitable, bar: Bar, count: Callable[[], float]) -> None:
        self._awaited, self._bar, self._count = awaited, bar, count
        self._due = time.monotonic() + _COUNT_SECONDS

    def done(self) -> bool:
        if (now := time.monotonic()) >= self._due:
            self._due = now + _COUNT_SECONDS
            self._bar.update(self._count() - self._bar.n)
        return self._awaited.done()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._awaited, name)
