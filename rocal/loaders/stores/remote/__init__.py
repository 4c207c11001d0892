"""Data sets at URLs. Fetcher processes do all the talking, so this one never imports fsspec."""
