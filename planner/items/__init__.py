"""The reductions of a workload as they were read. The readers of lists and of models both make them."""
