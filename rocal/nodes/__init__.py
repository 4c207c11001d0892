"""The ops, with one family in each file. Internal: users reach them through `rocal.fn`."""
