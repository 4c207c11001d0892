"""YOLO and VOC data sets, which have a file of annotations for each image.

Both are read into a CocoIndex, so they share the COCO reader's table and edges.
"""
