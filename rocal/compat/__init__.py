"""rocAL's API of getters and raw pointers, as a thin layer over the pipeline. It is internal."""
