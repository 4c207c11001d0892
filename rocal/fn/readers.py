"""Ops that declare a data set."""

from rocal.loaders.readers import *
