"""Schedules written by hand or drawn at random, as the dicts of a file. None comes from the planner."""

import contextlib
import copy

import numpy as np

from support import shared_checker
from tilereduce.planner.replay import check, measure
from tilereduce.planner.schedules import schedule_from_dict
from tilereduce.planner.support.errors import CheckError

SIZE = {"half": 2, "float": 4, "int": 4, "unsigned": 4, "bool": 1}
NUMPY = {"half": np.float16, "float": np.float32, "int": np.int32, "unsigned": np.uint32, "bool": np.bool_}
TYPES_OF = {
    "add": ["half", "float", "int"],
    "square_add": ["half", "float", "int"],
    "log_add": ["half", "float"],
    "mul": ["half", "float", "int"],
    "max": ["half", "float", "int", "unsigned"],
    "min": ["half", "float", "int", "unsigned"],
    "logical_and": ["bool"],
    "logical_or": ["bool"],
}
SCALING = ("add", "square_add", "log_add")
TARGET = {
    "tiles": 4,
    "workers": 6,
    "bytes_per_tile": 638976,
    "exchange_bytes_per_cycle": 4,
    "sync_cycles": 190,
    "launch_cycles": 11,
    "message_bytes": 8,
    "data_path_bits": 64,
    "interleaved": False,
    "clock_hz": 1330000000,
}


def vertex(kind, src=None, dst=None, tile=0, worker=0, op="add", **counts):
    fields = {"tile": tile, "worker": worker, "vertex": kind, "op": None if kind == "cast" else op}
    fields |= {"src": src and list(src), "dst": dst and list(dst), **counts}
    return {key: value for key, value in fields.items() if value is not None and value is not False}


def region(dst, outputs, *slices):
    return {"dst": list(dst), "outputs": outputs, "partials": [list(each) for each in slices]}


def compute(*vertices):
    return {"kind": "compute", "vertices": list(vertices)}


def exchange(*transfers):
    return {"kind": "exchange", "transfers": [list(each) for each in transfers]}


def document(shape, axes, buffers, steps, output, input=None, cycles=0, **problem):
    dtype = buffers["in"]
    defaults = {"op": "add", "dtype": dtype, "out_dtype": dtype, "partials_type": dtype}
    held = [[[0, int(np.prod(shape))]]] if input is None else input
    return {
        "format": "tilereduce-schedule",
        "version": 1,
        "target": dict(TARGET),
        "problem": {"shape": shape, "axes": axes, **defaults, "scale": None, "update": False, **problem},
        "cycles": cycles,
        "buffers": buffers,
        "input": held + [[] for _ in range(TARGET["tiles"] - len(held))],
        "steps": steps,
        "output": output,
    }


def version_2(values, **target):
    """The same schedule as a version 2 file, on a target with these fields changed."""
    new = {"strict": False, "chips": 1, "topology": "ladder", "link_bytes_per_cycle": 22, "link_cycles": 600}
    new |= {"hop_cycles": 213, "message_cycles": 0}
    return values | {"version": 2, "target": values["target"] | new | target}


def version_3(values, fast_math=False, **target):
    """The same schedule as a version 3 file. Its target is not calibrated unless `target` says so."""
    second = values if values["version"] > 1 else version_2(values)
    return second | {
        "version": 3,
        "target": second["target"] | {"calibrated": False} | target,
        "problem": second["problem"] | {"fast_math": fast_math},
    }


def on_random_chips(values, random):
    """A version 2 schedule whose four tiles lie on up to four chips."""
    chips = random.choice([1, 2, 4])
    links = {
        "topology": random.choice(["ladder", "ring", "full"]),
        "link_bytes_per_cycle": random.choice([22, 0.3]),
    }
    costs = {"message_cycles": random.choice([0, 7.5]), "strict": random.random() < 0.5}
    return version_2(values, tiles=4 // chips, chips=chips, **links, **costs)


def joint(*members, cycles=0):
    return {
        "format": "tilereduce-joint",
        "version": members[0]["version"] if members else 1,
        "cycles": cycles,
        "schedules": list(members),
    }


def priced(values):
    """The same schedule, claiming the cycles that it takes."""
    return values | {"cycles": measure(schedule_from_dict(values)).cycles}


def checked(values, target=None):
    result = check(schedule_from_dict(values), target)
    return result.cycles, result.peak_bytes


def verdicts(values):
    """What both checkers say, once the schedule claims the cycles that the other one counts."""
    other = shared_checker()
    theirs = ours = None
    with contextlib.suppress(other.Illegal, LookupError, TypeError, ValueError):
        values = values | {"cycles": other.run(values)[0]}
        theirs = other.check(values)
    with contextlib.suppress(CheckError, ValueError):
        ours = checked(priced(values) if theirs is None else values)
    return ours, theirs


def two_tiles():
    """Half 6x4 over axis 0, by every kind of step. Steps 0 to 3: reduce, gather, reduce, cast."""
    return document(
        [6, 4],
        [0],
        {"in": "half", "part": "float", "both": "float", "sum": "float", "out": "half"},
        [
            compute(
                vertex("strided", ("in", 0), ("part", 0), outputs=4, partials=3, stride=4),
                vertex("regions", tile=1, regions=[region(("part", 0), 4, ("in", 0, 4), ("in", 4, 8))]),
            ),
            exchange((0, "part", 0, 0, "both", 0, 4), (1, "part", 0, 0, "both", 4, 4)),
            compute(
                vertex("strided", ("both", 0), ("sum", 0), outputs=2, partials=2, stride=4),
                vertex("strided", ("both", 2), ("sum", 2), worker=1, outputs=2, partials=2, stride=4),
            ),
            compute(vertex("cast", ("sum", 0), ("out", 0), outputs=4)),
        ],
        [[0, "out", 0, 0, 4]],
        input=[[[0, 12]], [[12, 24]]],
        partials_type="float",
        cycles=1227,
    )


def random_schedule(random):
    """A legal schedule for shape (a, depth, b) over axis 1: reduce on each tile, gather, reduce, finish."""
    op = random.choice(list(TYPES_OF))
    dtype = random.choice(TYPES_OF[op])
    mixes = dtype in ("half", "float") and op not in ("max", "min")
    wide = random.choice(["half", "float"]) if mixes else dtype
    update = op in SCALING and random.random() < 0.4
    scale = random.choice([None, 2, 0.5, -3]) if op in SCALING else None
    direct = ["half", "float"] if mixes else [dtype]
    out = random.choice(direct if update or scale == 0.5 or random.random() < 0.6 else ["half", "float"])
    a, b, tiles = random.randint(1, 3), random.choice([1, 1, 2, 3, 4, 8]), random.randint(1, 4)
    rows = [random.choice([0, 1, 2, 3, 4, 6, 9]) for _ in range(tiles)]
    depth, count, width = sum(rows), a * b, -(-a * b // 8) * 8
    firsts = np.cumsum([0, *rows]).tolist()
    ranges = [
        [[(i * depth + firsts[t]) * b, (i * depth + firsts[t + 1]) * b] for i in range(a)]
        for t in range(tiles)
    ]
    local = [v for t in range(tiles) for v in _local(random, t, op, dtype, wide, a, rows[t], b)]

    roots = random.sample(range(4), random.randint(1, 2))
    cut = random.choice([0, 4])
    pieces = [(at, n) for at, n in [(0, cut), (cut, width - cut)] if n]
    gather = [
        (t, "part", at, root, "all", t * width + at, n)
        for t in range(tiles)
        for root in roots
        for at, n in pieces
    ]
    random.shuffle(gather)
    later, result = "add" if op == "square_add" else op, "out" if out in direct else "sum"
    last = []
    for root in roots:
        common = {"tile": root, "worker": random.randrange(6), "op": later, "scale": scale, "update": update}
        if wide in ("half", "float") and op != "mul" and random.random() < 0.6:
            last.append(
                vertex(
                    "strided", ("all", 0), (result, 0), outputs=width, partials=tiles, stride=width, **common
                )
            )
        else:
            slices = [("all", t * width, count) for t in range(tiles)]
            last.append(vertex("regions", regions=[region((result, 0), count, *slices)], **common))
    steps = [compute(*local), exchange(*gather), compute(*last)]
    if result == "sum":
        steps.append(
            compute(*[vertex("cast", ("sum", 0), ("out", 0), root, outputs=count) for root in roots])
        )
    output = [[root, "out", 0, 0, count] for root in roots]
    if not update and random.random() < 0.3:
        steps.append(exchange(*[(roots[0], "out", 0, t, "copy", 4, width) for t in range(3)]))
        output += [[t, "copy", 4, 0, count] for t in range(3)]
    buffers = {"in": dtype, "part": wide, "all": wide, "sum": wide, "out": out, "copy": out}
    problem = {"op": op, "out_dtype": out, "partials_type": wide, "scale": scale, "update": update}
    values = document([a, depth, b], [1], buffers, steps, output, ranges, **problem)
    values["target"] |= {"exchange_bytes_per_cycle": random.choice([4, 4, 3, 2.5]), "launch_cycles": tiles}
    return priced(values)


def _local(random, tile, op, dtype, wide, a, rows, b):
    """Vertices that reduce a tile's (a, rows, b) block into `part`."""
    if rows == 0:
        return [vertex("fill", dst=("part", 0), tile=tile, op=op, outputs=a * b)]
    fast, aligned = op in (*SCALING, "max", "min"), b * SIZE[wide] % 4 == 0
    if fast and b == 1 and random.random() < 0.3:
        return [vertex("continuous", ("in", 0), ("part", 0), tile, 2, op, outputs=a, partials=rows)]
    if random.random() < 0.2:
        regions = [region(("part", i * b), b, ("in", i * rows * b, rows * b)) for i in range(a)]
        return [vertex("regions", tile=tile, op=op, regions=regions)]
    vertices = []
    for i in range(a):
        common = {"tile": tile, "worker": random.randrange(6) if aligned else 0, "op": op}
        cut = random.randrange(rows) if op in SCALING else 0
        for first, n in [(0, cut), (cut, rows - cut)][cut == 0 :]:
            src, dst, update = ("in", (i * rows + first) * b), ("part", i * b), first > 0
            kinds = ["regions"] + ["continuous"] * (fast and b == 1)
            kinds += ["single"] * 2 * (op in ("add", "square_add") and b == 1 and not update)
            kinds += ["strided"] * 3 * (fast and dtype in ("half", "float") and b * SIZE[dtype] % 8 == 0)
            kind, outer = random.choice(kinds), 2 if n % 2 == 0 and op != "log_add" else 1
            counts = {
                "regions": {"regions": [region(dst, b, *[("in", src[1] + k * b, b) for k in range(n)])]},
                "continuous": {"outputs": 1, "partials": n},
                "single": {"partials": n},
                "strided": {"outputs": b, "partials": n // outer, "stride": b * outer}
                | ({"outer": 2, "outer_stride": b} if outer == 2 else {}),
            }[kind]
            places = (None, None) if kind == "regions" else (src, dst)
            vertices.append(vertex(kind, *places, update=update, **common, **counts))
    return vertices


def slots(value):
    """Every (container, key) inside a JSON value."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def mutated(values, random):
    """A copy with one small change that keeps the file's form, and may or may not break a rule."""
    values = copy.deepcopy(values)
    part = random.choice(["steps"] * 8 + ["input", "output", "output", "buffers", "target"])
    if part == "target":
        key = random.choice(["tiles", "workers", "bytes_per_tile", "message_bytes"])
        values["target"][key] = random.choice([1, 2, 3, 5, 200, 400] if key != "workers" else [1, 3, 5])
        return values
    names = [list(values["buffers"]), list(SIZE), list(TYPES_OF), ["strided", "continuous", "single", "cast"]]
    names += [
        ["binary", "unary", "broadcast"],
        ["subtract", "abs", "exp", "log", "square", "sqrt", "inverse"],
    ]
    holder, key = random.choice(list(slots(values[part])) or [(values, "cycles")])
    old = holder[key]
    if type(old) is int:
        holder[key] = random.choice([0, 1, old * 2, old + random.choice([-4, -2, -1, 1, 2, 4, 8])])
    elif isinstance(old, str):
        holder[key] = random.choice(next((each for each in names if old in each), [old]))
    elif isinstance(old, dict) and "vertex" in old and random.random() < 0.5:
        old |= random.choice([{"update": not old.get("update")}, {"scale": 1}, {"scale": 0.5}, {"outer": 2}])
    elif isinstance(holder, list):
        moved = holder.pop(key)
        for _ in range(random.randrange(3)):
            holder.insert(random.randint(0, len(holder)), copy.deepcopy(moved))
    return values


def changed(values, changes):
    """A copy with the value at each dotted path replaced."""
    values = copy.deepcopy(values)
    for path, value in changes.items():
        *keys, last = [int(key) if key.isdigit() else key for key in path.split(".")]
        holder = values
        for key in keys:
            holder = holder[key]
        holder[last] = value
    return values


JUNK = [
    None,
    True,
    -1,
    0.5,
    1e308,
    2**31,
    2**53,
    -(2**53),
    2**63,
    10**400,
    "",
    "in",
    "{x}\n",
    [],
    [[]],
    {},
    {"a": 1},
]


def damaged(data, random):
    """The bytes of a file cut short, or with a few of them lost or replaced."""
    at = random.randrange(len(data))
    rest = data[at + random.randint(1, 3) :]
    return data[:at] + random.choice([b"", rest, random.randbytes(1) + rest, b"9" * 30 + rest])
