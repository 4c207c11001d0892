"""Samples that come from Python objects, for fn.external_source and rocal.transform.

feed.py takes samples from the user's object, samples.py splits each into fields, and fields.py
infers what those hold. table.py serves a data set that has indices, and stream.py an iterable.
"""

from rocal.loaders.formats.external.reader import external_source

__all__ = ["external_source"]
