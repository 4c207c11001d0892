"""The formats that DATA may have. See Data, in ../data.py, for what each one states."""

from rocal.cli.data import Data
from rocal.cli.formats.arrays import Cifar10, NpyFiles
from rocal.cli.formats.coco import Coco
from rocal.cli.formats.detection import Voc, VocMasks, Yolo
from rocal.cli.formats.folders import Images, Videos
from rocal.cli.formats.lists import ImageList, VideoList
from rocal.cli.formats.masks import Paired
from rocal.cli.formats.shards import TfRecords, WebDataset
from rocal.cli.formats.table import Table

# Where DATA may be of two formats, it is taken for the earlier.
_IN_ORDER: tuple[type[Data], ...] = (
    *(Coco, Yolo, Voc, VocMasks, Paired, Cifar10, VideoList, ImageList, Table),
    *(Images, Videos, NpyFiles, WebDataset, TfRecords),
)
FORMATS = {kind.format: kind for kind in _IN_ORDER}
