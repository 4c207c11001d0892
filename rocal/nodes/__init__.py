"""The ops, one family to a file. Internal: users reach them through `rocal.fn`."""
