"""Finds the reductions of an ONNX model. Only this package imports `onnx`, which is optional.

`loading` opens the file and writes out its functions, `given_shapes` applies the user's sizes, and `shapes`
works out every tensor's shape, with operators such as the losses opened into their `bodies`. Then `reading`
gives each node one of three fates: rows, by the table in `operators`; a row that holds the reason why not; or
none, if `other_operators` knows that it does not reduce.

With `whole`, the package `groups` replaces those rows by one formula for each group of nodes.
"""
