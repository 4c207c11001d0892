"""Turns a verified graph into a program: it drops, fuses and lowers nodes. Internal."""
