"""Work on one tile: which vertices reduce a box, on which workers, in how many passes.

Lowering calls `tiles.reduce_boxes` for the passes themselves. The search calls `costing.kernel_costs` for
their cycles, and prunes with `lower_bounds`. The manual's page on kernels has the words and a map.
"""
