"""Arcs of the stage graph."""

from ..support.tables import Column, Rows

ROOT = END = -1
"""The state before the first stage, and the one after the last."""


class Arcs(Rows):
    """Stages from state `src` to state `dst`. Those from `ROOT` are `prefix`'s start, or a free layout's."""

    src = Column(ROOT)
    dst = Column(END)
    level = Column()
    prefix = Column(-1)
    factor = Column(1)
    width = Column(1)
    panel = Column(1)
    keep = Column(1)
    padded = Column()
    turned = Column()
    direct = Column()
    tasks = Column()
    inputs = Column()  # elements that a tile holds before the stage
    send = Column()  # bytes, like the next six
    receive = Column()
    copy = Column()  # for the closing copy that follows
    space = Column()
    code = Column()
    spare = Column()  # what they leave of a tile's memory
    spread = Column()  # code at both ends, in all rounds, averaged over the tiles
    compute = Column()
    cycles = Column()  # of all rounds, the closing copy included
