"""Plans composites, such as softmax, as one program of reductions and element-wise steps.

    graph → `methods` → recipes → `estimates` → `choosing` (CP-SAT) → one recipe → `tunings`
          → `evaluation`, on the builder → `lower` → program

`search` goes round that until no recipe promises to be quicker. `offers` says what the solver may choose,
`trials` counts each candidate, and `remedies` brings one within the constraints.

`placements` has the places where the input may lie, and `arrangements` the ways in which it may first move.
`evaluation` leaves broadcasts to `spreading` and reductions to `levels`, and all three share a `writer`.
`tensors`, `broadcasts`, `supersets`, `gathering`, `whole_sets` and `reductions` lower single steps.
"""
