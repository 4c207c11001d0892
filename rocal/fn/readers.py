"""Ops that declare a data set."""

from rocal import _public
from rocal.compat.missing import explain_missing as _explain_missing

# Each is loaded on first use, as a program needs few of them.
_HOMES = {
    "cifar10": "rocal.loaders.cifar10",
    "coco": "rocal.loaders.coco.reader",
    "file": "rocal.loaders.readers",
    "numpy": "rocal.loaders.npy",
    "sequence_reader": "rocal.loaders.sequences",
    "tfrecord": "rocal.loaders.records.tfrecord",
    "video": "rocal.loaders.video.readers",
    "video_resize": "rocal.loaders.video.readers",
    "webdataset": "rocal.loaders.records.webdataset",
}
__all__ = list(_HOMES)

_explain_missing(__name__)
_public.load_on_use(__name__, _HOMES)
_public.list_only(__name__, __all__)
