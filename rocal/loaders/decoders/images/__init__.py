"""Decodes one image file in Python, on a worker thread, when native code cannot do it alone."""
