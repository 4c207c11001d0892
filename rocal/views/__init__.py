"""Ways to look at a pipeline and its batches. Each module is imported on first use."""
