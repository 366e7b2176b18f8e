"""Argmax and argmin: trees of `arg` vertices, which keep a value and its index for each stretch of a set.

The first extreme must win, so only stretches that follow one another are ever merged. `trees` has the
decisions, and `lowering` builds them from `scans` and `moves` of `parts`. `stage_graph` prices the stages
that a tree may have, and `search` chooses among them.
"""
