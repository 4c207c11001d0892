"""Hands batches to training frameworks. Each module imports its own framework."""
