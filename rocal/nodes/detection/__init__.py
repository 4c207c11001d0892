"""Ops on boxes, keypoints and masks."""
