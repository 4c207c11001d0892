"""Runs a program: it plans batches, waits for their work, and keeps some in flight. Internal."""
