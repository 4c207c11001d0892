"""rocAL's pointer-and-getter calls, as a thin layer over the pipeline. Internal."""
