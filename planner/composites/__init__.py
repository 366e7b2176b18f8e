"""Plans composites, such as softmax, as one program of reductions and element-wise steps.

`recipes/` has a file for each composite. `composer` has the steps that recipes are written in, and lowers
them; `search` chooses among them.
"""
