"""A store gives the bytes of files, by name and range: from a disk, or from a URL."""
