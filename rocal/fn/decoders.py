"""Ops that turn encoded files into images."""

from rocal.loaders.decoders import *
from rocal.loaders.raw import *
