"""Ops that declare a data set."""

from rocal.loaders.readers import *
from rocal.loaders.sequences import *
from rocal.loaders.video.readers import *
