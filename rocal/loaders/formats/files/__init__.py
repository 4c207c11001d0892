"""Data sets with a file for each sample, in class folders or named by a list."""
