"""A decoder turns any field of files into tensors."""
