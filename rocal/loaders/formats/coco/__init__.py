"""Data sets in COCO's JSON format.

parse.py turns the annotations file into the flat arrays of index.py, and cache.py keeps those.
table.py cuts each batch's objects out of them, and reader.py declares the edges.
"""
