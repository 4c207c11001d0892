"""Ops that draw a number for each sample."""

from rocal.nodes.random import *
