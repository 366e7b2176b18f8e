"""Work on one tile: which vertices reduce a box, on which workers, in how many passes."""
