"""Schedules of composites written by hand. Each tile holds `WIDTH` columns of all `ROWS` rows."""

from .samples import compute, document, exchange, priced, version_3, vertex

ROWS, WIDTH = 2, 4


class Recipe:
    """Builds steps in which every tile does the same. Each method returns the buffer that it wrote."""

    def __init__(self, dtype, tiles, width):
        self.tiles, self.width, self.buffers, self.steps = tiles, width, {"in": dtype}, []

    def buffer(self, dtype):
        self.buffers[name := f"b{len(self.buffers)}"] = dtype
        return name

    def each(self, kind, op, src, dtype=None, **fields):
        dst = self.buffer(dtype or self.buffers[src])
        on_tiles = (vertex(kind, (src, 0), (dst, 0), tile, 0, op, **fields) for tile in range(self.tiles))
        self.steps.append(compute(*on_tiles))
        return dst

    def cast(self, src, dtype, count):
        return self.each("cast", None, src, dtype, outputs=count)

    def unary(self, op, src, count):
        return self.each("unary", op, src, outputs=count)

    def by_row(self, op, src, scalars):
        return self.each("broadcast", op, src, other=[scalars, 0], rows=ROWS, outputs=self.width)

    def reduce(self, op, src, scale=None):
        """Each row's result on every tile."""
        own = self.each("continuous", op, src, outputs=ROWS, partials=self.width)
        gathered, tiles = self.buffer(self.buffers[own]), range(self.tiles)
        self.steps.append(exchange(*[(a, own, 0, b, gathered, 4 * a, ROWS) for a in tiles for b in tiles]))
        later = "add" if op == "square_add" else op
        return self.each("strided", later, gathered, outputs=4, partials=self.tiles, stride=4, scale=scale)


def _softmax(r, x, op, shift=True):
    size = ROWS * r.width
    lowered = r.by_row("subtract", x, r.reduce("max", x)) if shift else x
    powers = r.unary("exp", lowered, size)
    total = r.reduce("add", powers)
    if op == "softmax":
        return r.by_row("mul", powers, r.unary("inverse", total, ROWS))
    return r.by_row("subtract", lowered, r.unary("log", total, ROWS))


def _moments(r, x, op, one_pass=False, half_mean=False):
    share = 1 / (r.tiles * r.width)
    if one_pass:
        square = r.unary("square", r.reduce("add", x, share), ROWS)
        return r.each("binary", "subtract", r.reduce("square_add", x, share), other=[square, 0], outputs=ROWS)
    centred = x
    if op != "rms_norm":
        mean = r.reduce("add", x, share)
        if half_mean:
            mean = r.cast(r.cast(mean, "half", ROWS), "float", ROWS)
        centred = r.by_row("subtract", x, mean)
    power = r.reduce("square_add", centred, share)
    if op == "variance":
        return power
    padded = r.each("broadcast", "add", power, constant=1e-5, outputs=ROWS)
    return r.by_row("mul", centred, r.unary("rsqrt", padded, ROWS))


def _norm(r, x, op):
    if op == "l2_norm":
        return r.unary("sqrt", r.reduce("square_add", x), ROWS)
    return r.reduce(op.removeprefix("abs_"), r.unary("abs", x, ROWS * r.width))


METHODS = {
    **dict.fromkeys(["softmax", "log_softmax"], _softmax),
    **dict.fromkeys(["layer_norm", "rms_norm", "variance"], _moments),
    **dict.fromkeys(["l2_norm", "abs_add", "abs_max"], _norm),
}


def composite(op, dtype="float", work="float", tiles=2, width=WIDTH, fast_math=False, **how):
    """A schedule for `op` over axis 1 that computes in the type `work`."""
    r, depth, whole = Recipe(dtype, tiles, width), tiles * width, op in list(METHODS)[:4]
    result = METHODS[op](r, "in" if work == dtype else r.cast("in", work, ROWS * width), op, **how)
    if work != dtype:
        result = r.cast(result, dtype, ROWS * width if whole else ROWS)
    held = [
        [[row * depth + t * width, row * depth + (t + 1) * width] for row in range(ROWS)]
        for t in range(tiles)
    ]
    output = [[t, result, row * width, *held[t][row]] for t in range(tiles) for row in range(ROWS)]
    output = output if whole else [[0, result, 0, 0, ROWS]]
    epsilon = {"epsilon": 1e-5} if op in ("layer_norm", "rms_norm") else {}
    values = document(
        [ROWS, depth], [1], r.buffers, r.steps, output, held, op=op, partials_type="float", **epsilon
    )
    return priced(version_3(values, fast_math, strict=True, calibrated=True))
