"""What is computed, as a graph of nodes. Nothing here knows of tiles.

    kinds       the kinds of node, and the functions that make them
    graph       `Graph`, a computation from inputs to results; walks and rewrites
    arithmetic  gives an expression one form, however it was spelt
    idioms      the usual expressions, such as a variance or a softmax
    formulas    the graph of a formula
    composites  the graph of each composite
    values      what nodes compute, whatever their types and shapes
    words       names and expressions for those values

One graph says what a formula or a composite computes. Its methods rewrite that graph, and its estimates, its
lowering and its lower bound read it.
"""
