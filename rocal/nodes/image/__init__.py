"""Ops that make images of images."""
