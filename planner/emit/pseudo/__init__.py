"""The back end for pseudocode: loops and index formulas, inferred from the schedule alone.

    statements  the schedule's tables, as calls with blanks and a column of numbers for each blank
    groups      tiles that do the same thing
    nests       loops that produce a table's rows, with `runs` to propose them
    formulas    a formula for one column, made of `expressions`
    one_tile    the same statements for a single tile, row by row
    padding     how much of what each step writes is no data
    listing     the heading and the steps, with `names` and `remarks`, laid out by `page`

Every stage is exact by construction: what it cannot explain, it keeps as a table.
"""

from .listing import pseudocode as write

__all__ = ["write"]
