"""What can happen to the input before the stages of the graph. Each kind of start is one module.

    in_place    tiles reduce what they hold
    raw         the input travels as it is
    fold        tiles reduce rows of odd width as fewer, aligned ones
    halo        tiles fetch the ends of their rows, and finish them
    phases      rows of odd width travel, and are stacked by their place in a word
    lined_up    half rows of odd width travel, and one copy brings them all into line
    words       words travel as they lie, whatever outputs they have

Such a module has a record, which is a subclass of `lowering.start.Start` with its lowering and its words, and
a function that offers the starts of its kind to a search. That is `offers` for the last four, which regroup
the input and take turns by their bounds, and `select` for the others. It has one row in `registry`.
The offers of `in_place` and of `words` are long, and have the modules `variations` and `word_stages`.

A start has to be built to be costed, since it depends on every box of the layout. `cache` builds the usual
ones for every search. `selection` asks the registry for the others, and `shortlist` builds those whose lower
bounds are within the search's limit. `planes`, `shifts` and `stacking` hold steps that the kinds use, and
`bands` a bound.
"""
