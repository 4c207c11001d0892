"""Reads data sets at URLs.

Helper processes, called fetchers, make all of the requests, so the pipeline's own process never
imports fsspec. store.py, read_ahead.py and fetchers.py run in the pipeline's process. fetcher.py is
a fetcher's main program, which runs the functions in jobs.py.
"""
