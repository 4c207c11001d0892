"""Ops that declare a data set."""

from rocal import _public

# Each is loaded on first use, as a program needs few of them.
_HOMES = {
    "caffe": "rocal.loaders.formats.records.caffe",
    "caffe2": "rocal.loaders.formats.records.caffe",
    "cifar10": "rocal.loaders.formats.cifar10",
    "coco": "rocal.loaders.formats.coco.reader",
    "file": "rocal.loaders.formats.files.reader",
    "mxnet": "rocal.loaders.formats.records.mxnet",
    "numpy": "rocal.loaders.formats.npy",
    "paired": "rocal.loaders.formats.paired",
    "sequence_reader": "rocal.loaders.formats.sequences",
    "table": "rocal.loaders.formats.table.reader",
    "tfrecord": "rocal.loaders.formats.records.tfrecord",
    "video": "rocal.loaders.formats.video.readers",
    "video_resize": "rocal.loaders.formats.video.readers",
    "voc": "rocal.loaders.formats.detection.voc",
    "yolo": "rocal.loaders.formats.detection.yolo",
    "webdataset": "rocal.loaders.formats.records.webdataset",
}
__all__ = list(_HOMES)
_public.publish(__name__, _HOMES)
