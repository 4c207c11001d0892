"""A format turns a data set into a table of fields. Each `fn.readers` function reads one."""
