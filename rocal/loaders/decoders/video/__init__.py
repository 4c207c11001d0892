"""Decodes video. PyAV runs only in worker processes, where it cannot be starved of the GIL.

A batch takes three steps:

- library.py finds each file's index, which scan.py makes the first time.
- choosing.py and rule.py choose the frames of each clip.
- clips.py and runs.py have those frames decoded, by workers or by a GPU's engines.
"""
