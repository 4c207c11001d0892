"""Data sets that keep many samples in each file: TFRecord and WebDataset."""
