"""The little that rocal needs of a GPU vendor. Addresses and handles are plain integers."""

from abc import ABC, abstractmethod

from rocal import _native
from rocal.errors import DeviceError


class NoGpuError(DeviceError):
    """There is no GPU that this vendor's software can use."""

    def __init__(self, summary: str, detail: object = None, *, fix: str = "") -> None:
        problem = summary if detail is None else f"{summary} ({detail})"
        super().__init__(f"{problem}: {fix}" if fix else problem)
        self.summary = summary  # The message without the vendor's own words and the fix.
        self.fix = fix


class OutOfMemoryError(DeviceError):
    """The GPU has no room for an allocation, or the host none for pinned memory."""


class Driver(ABC):
    """One GPU. Every call but `compile` belongs inside `with driver:`, which makes it current."""

    name: str
    architecture: str
    dlpack_type: int

    @property
    @abstractmethod
    def compiler(self) -> str:
        """Its name and version, on which cached kernels depend. Raises NoGpuError without one."""

    @abstractmethod
    def __enter__(self) -> None: ...

    @abstractmethod
    def __exit__(self, *error: object) -> None: ...

    @abstractmethod
    def free_bytes(self) -> int:
        """The GPU's free memory, which other processes may take too."""

    @abstractmethod
    def allocate(self, nbytes: int, *, pinned: bool) -> int: ...

    @abstractmethod
    def free(self, address: int, *, pinned: bool) -> None: ...

    @abstractmethod
    def copy(self, target: int, source: int, nbytes: int, stream: int) -> None:
        """Queues a copy in any direction."""

    @abstractmethod
    def create_stream(self) -> int:
        """A stream of high priority that does not wait for the default stream."""

    @abstractmethod
    def destroy_stream(self, stream: int) -> None: ...

    @abstractmethod
    def synchronize(self, stream: int) -> None: ...

    @abstractmethod
    def synchronize_all(self) -> None:
        """Waits for every stream that the process has on this GPU."""

    @abstractmethod
    def record_device_event(self) -> int | None:
        """A new event that passes when `synchronize_all` would return, if the vendor has one."""

    @abstractmethod
    def event_passed(self, event: int) -> bool: ...

    @abstractmethod
    def wait_for_event(self, event: int) -> None: ...

    @abstractmethod
    def destroy_event(self, event: int) -> None: ...

    @abstractmethod
    def compile(self, source: str) -> bytes: ...

    @abstractmethod
    def load(self, code: bytes) -> int: ...

    @abstractmethod
    def function(self, module: int, name: str) -> int: ...

    @abstractmethod
    def for_native_code(self) -> _native.GpuDriver:
        """The same driver, through which native threads run launch lists."""
