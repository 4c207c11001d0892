"""The decoders, which turn encoded files into tensors, whichever reader the files come from."""
