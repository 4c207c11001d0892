"""Samples from Python objects."""

from rocal.loaders.formats.external.reader import external_source

__all__ = ["external_source"]
