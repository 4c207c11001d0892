"""The ops, one family to a file, over `support`. Internal: users reach them through `rocal.fn`."""
