"""Progress bars, for work that may keep the user waiting."""

import sys
from typing import Any, Self

_PATIENCE_SECONDS = 2.0  # Quicker work gets no bar.


class _NoBar:
    """Stands for a bar that nobody would see."""

    n = 0.0

    def __init__(self, total: float | None) -> None:
        self.total = total

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def update(self, count: float = 1) -> None:
        self.n += count


def progress_bar(
    action: str, total: float | None, unit: str, delay: float | None = None, **options: Any
) -> Any:
    """A bar on standard error, if that is a terminal or a notebook and the work lasts."""
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel")
    if not (in_notebook or (sys.stderr and sys.stderr.isatty())):
        return _NoBar(total)
    from tqdm import tqdm  # type: ignore[import-untyped, unused-ignore]

    tqdm.monitor_interval = 0  # No thread.
    delay = _PATIENCE_SECONDS if delay is None else delay
    return tqdm(desc=action, total=total, unit=unit, leave=False, delay=delay, **options)
