"""Writes programs: one type that says where numbers lie, one builder, and one way to pack steps.

    placed      `Placed`, a value in its place
    builder     `Builder`, the buffers and the steps so far
    moves       `fetch` and `deliver`, which bring values to other tiles in whole words
    maps        element-wise vertices, as `sweeps`, which `division` cuts between workers
    aligning    copies and moves that put numbers where a vertex can read them
    packing     steps side by side, so that they share syncs and passes, or in turn
    program     the finished steps, with their cycles and bytes; `exchanges` has their traffic

Plain reductions, composites, rounds and joint plans are all written with these. The passes of a reduction
come from `kernels`.
"""
