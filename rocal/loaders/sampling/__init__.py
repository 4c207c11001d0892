"""Decides which samples make up each batch, in three steps: order, shard and batch."""
