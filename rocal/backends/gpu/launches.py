"""Fills in a native launch list, and has one of the launcher's threads run it on a stream."""

from collections.abc import Sequence
from typing import Any

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.arrays import ArrayTask
from rocal.backends.gpu.device import Gpu
from rocal.backends.memory import Buffer, Pool
from rocal.backends.tasks import Images, PixelTask

# An address or any other number with ABSOLUTE, or else a place in a list's own memory.
Place = tuple[int, int]
ABSOLUTE = 0
Label = PixelTask | ArrayTask | str  # What a trace names a launch after.


class Launches:
    """What a GPU is to do for one wave, or for a sub-batch of it. See csrc/cpu/gpu.

    Nothing reaches the GPU until its job runs. The job holds all the memory that it uses.
    """

    def __init__(self, gpu: Gpu, device_memory: Pool, pinned_memory: Pool) -> None:
        self.gpu = gpu
        self.work = _native.GpuWork()
        self.inputs: list[Label] = []  # One for each input of `work`, and each of its stages.
        self.stages: list[Label] = []
        self.scratch: dict[Images, Place] = {}
        self._device_memory, self._pinned_memory = device_memory, pinned_memory
        self._held: list[Any] = []
        self._blocks: tuple[Buffer, Buffer] | None = None

    def place(self, images: Images) -> Place:
        return self.scratch.get(images) or (images.address, ABSOLUTE)

    def hold(self, *owners: object) -> None:
        self._held += owners

    def device(self, nbytes: int) -> Buffer:
        self._held.append(buffer := self._device_memory.take(nbytes))
        return buffer

    def pinned(self, nbytes: int) -> Buffer:
        self._held.append(buffer := self._pinned_memory.take(nbytes))
        return buffer

    def upload(self, data: Array | Buffer, nbytes: int) -> Place:
        """Where the start of a contiguous array, or of pinned memory, will be on the GPU."""
        if not isinstance(data, Buffer):
            return self.work.add_array(data)
        place = self.work.reserve_scratch(nbytes)
        self.hold(data)
        self.copy(place, (data.address, ABSOLUTE), [(0, 0, nbytes)])
        return place

    def copy(self, target: Place, source: Place, pieces: Sequence[Sequence[int]]) -> None:
        """Each piece has its offset from `target`, its offset from `source`, and its bytes."""
        self.work.add_copies(target, source, pieces)
        self.inputs.append("upload")

    def kernel(
        self, label: Label, kernel: int, blocks: int, threads: int, *arguments: Place | int
    ) -> None:
        places = [(each, ABSOLUTE) if isinstance(each, int) else each for each in arguments]
        self.work.add_kernel(kernel, blocks, threads, places)
        self.inputs.append(label)

    def drop_inputs(self) -> None:
        """What they have made stays in the list's memory, so that its stages can run again."""
        self.work.drop_inputs()
        self.inputs.clear()

    def job(self, streams: _native.Streams, with_stages: bool = True) -> _native.Job:
        device, pinned = self._blocks = self._blocks or (
            self.device(self.work.device_bytes()),
            self.pinned(self.work.pinned_bytes()),
        )
        return self.work.job(streams, device.address, pinned.address, with_stages, self._held)
