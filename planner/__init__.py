"""Plans reductions."""
