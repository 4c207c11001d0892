"""What `rocal check` learns as it decodes a data set."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from rocal.errors import DataError
from rocal.loaders.stores.urls import shown


@dataclass
class Findings:
    """The damage in a data set, and statistics of its undamaged samples."""

    samples: int = 0  # Damaged or not.
    damaged: list[tuple[str, str]] = field(default_factory=list)  # Paths and reasons.
    passed_over: list[tuple[str, str]] = field(default_factory=list)
    files: Iterator[str] | None = None  # Those that the reader takes. None if it could not start.
    class_names: dict[int, str] = field(default_factory=dict)
    has_objects: bool = False  # Whether the labels belong to objects, and not to whole samples.

    # The rest count only the undamaged samples.
    decoded: int = 0
    nbytes: int = 0
    labels: Counter[int] = field(default_factory=Counter)
    # Images and videos are counted by height and width, and other arrays by shape.
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    shapes: Counter[tuple[int, ...]] = field(default_factory=Counter)
    frames: int = 0
    # Audio files are counted by sample rate and channels. Each also has its length in seconds.
    audio_formats: Counter[tuple[int, int]] = field(default_factory=Counter)
    durations: list[float] = field(default_factory=list)

    def add_unreadable(self, path: str, error: DataError) -> None:
        """Notes a file that stopped its reader, such as a list or a shard."""
        cause = error.cause if error.path == shown(path) else error.problem
        self.damaged.append((shown(path), cause))
