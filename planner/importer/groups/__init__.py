"""Makes one formula of each group of reductions and the element-wise nodes around them.

trace        the steps of some nodes, with equal steps recorded once
operands     a node's inputs as tensors and numbers
meanings     what each operator computes, as such steps; `reducing` has those that reduce
infinities   the tensors that may not be finite, on which a `Where` is no plain mask
wiring       one graph's nodes: which could be in a formula, and who reads what
clusters     joins nodes, and refuses where the graph would get a cycle
grouping     the rules for which nodes belong together
samples      the values of steps on a little random data, whatever the tensors' sizes
recognition  finds composites by those values, and gives them the library's steps
naming       the formula of a trace, with the same names for equal layers
items        the row of a group
"""
