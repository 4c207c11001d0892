"""Ops that declare a data set."""

from rocal.loaders.cifar10 import *
from rocal.loaders.coco.reader import *
from rocal.loaders.npy import *
from rocal.loaders.readers import *
from rocal.loaders.records.tfrecord import *
from rocal.loaders.records.webdataset import *
from rocal.loaders.sequences import *
from rocal.loaders.video.readers import *
