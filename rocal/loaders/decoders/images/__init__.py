"""Decodes one image file in Python, on a worker thread, where native code does not do it all."""
