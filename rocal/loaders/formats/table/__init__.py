"""Tables: CSV, JSON Lines, Parquet and Arrow files, and those in memory. They need pyarrow.

reader.py declares the edges. sources.py gives a table's columns as Arrow arrays, and table.py turns
each into numbers or text (columns.py) or files (files.py) when it is first used.
"""
