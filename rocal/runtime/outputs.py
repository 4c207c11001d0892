"""What a finished batch holds."""

from dataclasses import dataclass
from typing import Self

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.tasks import Images
from rocal.graph.info import TensorInfo


@dataclass(slots=True)
class Output:
    """One output of a finished batch."""

    info: TensorInfo
    data: Array | Buffer  # A Buffer is on the GPU. Images and files are packed bytes.
    shapes: Array | tuple[int, ...] | None = None  # A tuple is the whole batch's.
    images: Images | None = None
    roi: tuple[Array, Array] | None = None  # Start and size, if the images have padding.

    @classmethod
    def of_images(cls, info: TensorInfo, images: Images, backend: Backend) -> Self:
        assert images.buffer
        return cls(info, images.buffer if backend.on_gpu else images.buffer.array(), images=images)
