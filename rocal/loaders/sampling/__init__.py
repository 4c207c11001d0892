"""Decides which samples make up each batch. These are the steps, from first to last:

- A `Selection` keeps the samples that a reader's `subset` and `where` allow.
- A `Lineup` is the way of sampling, such as a shuffle or weighted draws. It makes each `Epoch`.
- An `Epoch` gives this rank its share of the rows, and cuts that into batches.
- The `Sampler` is what the pipeline asks for the rows of each step.

A *place* is a position in a list of samples or rows, such as the kept samples or a shard. A *line*
is a whole epoch's rows in order, before they are divided among the ranks.
"""
