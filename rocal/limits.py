"""The sizes past which input is refused. They hold for every pipeline in the process."""

from dataclasses import asdict, dataclass, field, fields, replace
from numbers import Real
from typing import Any

from rocal import _native
from rocal.errors import ArgumentError

__all__ = ["Limits", "change", "current", "reset"]


def _limit(default: int, ceiling: int, unit: str) -> Any:
    return field(default=default, metadata={"ceiling": ceiling, "unit": unit})


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The limits at one moment. docs/failures.md says what each applies to."""

    image_pixels: int = _limit(2**28, _native.MAX_PIXELS, "pixels")
    image_side: int = _limit(2**20, _native.MAX_SIDE, "pixels a side")
    file_bytes: int = _limit(2**30, _native.MAX_FILE_BYTES, "bytes")
    inflated_bytes: int = _limit(2**36, 2**56, "bytes")
    sequence_length: int = _limit(2**14, 2**20, "frames")
    video_frames: int = _limit(2**24, 2**31 - 1, "frames")
    audio_samples: int = _limit(2**28, 2**30, "samples")
    target_bytes: int = _limit(2**32, 2**32, "bytes")

    def _describe(self, name: str) -> str:
        """For errors. csrc/cpu/runtime/size_limits.h has the same words."""
        amount = f"{getattr(self, name)} {_FIELDS[name]['unit']}"
        return f"the limit of {amount}, set by rocal.limits.change({name}=...)"

    def _passed_by(self, height: int, width: int) -> str | None:
        """Describes the limit that an image is past, if any."""
        if max(height, width) > self.image_side:
            return self._describe("image_side")
        return self._describe("image_pixels") if height * width > self.image_pixels else None

    def _changes(self) -> dict[str, int]:
        """What another process needs to have the same limits."""
        return dict(asdict(self).items() - asdict(Limits()).items())


_FIELDS = {each.name: each.metadata for each in fields(Limits)}
_current: Limits


def current() -> Limits:
    """The limits that are now in force."""
    return _current


def change(**limits: float) -> None:
    """Sets some limits, by their names in `Limits`. Call it before declaring a graph."""
    for name, value in limits.items():
        if name not in _FIELDS:
            raise ArgumentError(f"there is no limit {name!r}. They are {', '.join(_FIELDS)}")
        if isinstance(value, bool) or not isinstance(value, Real) or value % 1 or value < 1:
            raise ArgumentError(f"{name} must be a whole number of 1 or more, not {value!r}")
        if value > (ceiling := _FIELDS[name]["ceiling"]):
            raise ArgumentError(f"{name} cannot be {value}: rocal can index at most {ceiling}")
    _enforce(replace(_current, **{name: int(value) for name, value in limits.items()}))


def reset() -> None:
    """Restores the defaults."""
    _enforce(Limits())


def _enforce(limits: Limits) -> None:
    global _current
    _current = limits
    _native.set_limits(limits.image_pixels, limits.image_side, limits.file_bytes)


reset()
