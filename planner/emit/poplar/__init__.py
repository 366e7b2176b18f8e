"""The back end for Poplar: a plain reduction as C++ that uses PopLibs' own vertices.

The schedule becomes tables of numbers. `graph.hpp` is the fixed code that builds a graph from them, and
`trial.hpp` runs and checks that graph; both are copied into every program, by way of `program.cpp`.
"""

from .program import poplar_program as write

__all__ = ["write"]
