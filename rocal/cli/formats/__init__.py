"""The formats that DATA may have. Each is a subclass of Data, which ../data.py describes."""

from rocal.cli.data import Data
from rocal.cli.formats.arrays import Cifar10, NpyFiles
from rocal.cli.formats.caffe_and_mxnet import Caffe, Caffe2, MxNet
from rocal.cli.formats.coco import Coco
from rocal.cli.formats.detection import Voc, VocMasks, Yolo
from rocal.cli.formats.folders import Audio, Images, Videos
from rocal.cli.formats.keyed_shards import TfRecords, WebDataset
from rocal.cli.formats.lists import AudioList, ImageList, VideoList
from rocal.cli.formats.masks import Paired
from rocal.cli.formats.table import Table

# If DATA could be of two formats, it is taken for the earlier one.
_IN_ORDER: tuple[type[Data], ...] = (
    *(Coco, Yolo, Voc, VocMasks, Paired, Cifar10, VideoList, AudioList, ImageList, Table, Caffe2),
    *(Images, Videos, Audio, NpyFiles, WebDataset, TfRecords, Caffe, MxNet),
)
FORMATS = {kind.format: kind for kind in _IN_ORDER}
