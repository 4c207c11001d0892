"""Data sets in COCO's JSON format."""
