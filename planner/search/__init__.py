"""Finds the plan: the stage graph, CP-SAT over it, exact counts of its best paths, and the lower bound."""
