"""What is computed, as a graph of nodes. Nothing here knows of tiles.

    kinds       the kinds of node, and the functions that make them
    graph       `Graph`, a computation from inputs to results; walks and rewrites
    idioms      the usual expressions, such as a variance or a softmax
    composites  the graph of each composite

One graph says what a composite computes. Its methods rewrite that graph, and its estimates, its lowering
and its lower bound read it.
"""
