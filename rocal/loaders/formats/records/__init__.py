"""Data sets that keep many samples in each file: TFRecord, WebDataset, Caffe's LMDB and RecordIO.

listing.py finds the files, index.py finds the records in each, table.py reads batches of records,
and fields.py makes edges of what they hold.
"""
