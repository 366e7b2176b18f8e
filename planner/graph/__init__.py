"""The stage graph: its states, the sizes worth trying, the cost of each arc, and pruning."""
