"""Ops on arrays and numbers. Most take images too."""
