"""Video. PyAV runs only in worker processes, where it cannot be starved of the GIL."""
