"""The master graph verifies, rewrites, lowers and runs ops, and knows none of them. Internal."""
