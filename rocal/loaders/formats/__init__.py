"""The formats of data sets, such as class folders, TFRecord and COCO.

Each format lists its samples as a `Table`, and has a function in `fn.readers`. To see how they are
written, start with files/reader.py. declare.py turns such a function into an op, and edges.py has
the edges that it returns.
"""
