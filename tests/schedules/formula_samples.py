"""Schedules of formulas and of argmax, written by hand as the dicts of a file."""

from tilereduce.model import Target

from .samples import compute, exchange, priced, vertex


def node(name, op, *args, **keys):
    return {"name": name, "op": op, "args": list(args), **keys}


def formula(inputs, nodes, outputs, fast_math=False):
    """`inputs` has the shape and the type for each name."""
    given = {name: {"shape": shape, "dtype": dtype} for name, (shape, dtype) in inputs.items()}
    return {"op": "formula", "inputs": given, "nodes": nodes, "outputs": outputs, "fast_math": fast_math}


def file_of(problem, buffers, held, steps, output):
    return priced(
        {
            "format": "tilereduce-schedule",
            "version": 3,
            "target": Target(tiles=2).to_dict(),
            "problem": problem,
            "cycles": 0,
            "buffers": buffers,
            "input": held,
            "steps": steps,
            "output": output,
        }
    )


def arg(src, slot, partials, op="max", into=("best", "where"), **keys):
    value, index = into
    return vertex("arg", src, (value, slot), op=op, index=[index, slot], partials=partials, **keys)


def argmax(op="max"):
    """The index of the extreme of 12 halves. Tile 0 searches two runs of 3, tile 1 one of 6, and 0 merges."""
    problem = {"shape": [12], "axes": [0], "op": f"arg{op}", "dtype": "half", "out_dtype": "int"}
    buffers = {"in": "half", "best": "float", "where": "int", "top": "float", "out": "int"}
    steps = [
        compute(
            arg(("in", 0), 0, 3, op, first=0),
            arg(("in", 3), 1, 3, op, first=3, worker=1),
            arg(("in", 0), 0, 6, op, first=6, tile=1),
        ),
        exchange((1, "best", 0, 0, "best", 2, 1), (1, "where", 0, 0, "where", 2, 1)),
        compute(arg(("best", 0), 0, 3, op, ("top", "out"), other=["where", 0])),
    ]
    return file_of(problem, buffers, [[[0, 6]], [[6, 12]]], steps, [[0, "out", 0, 0, 1]])


def biased(x="x", bias="bias", y="y"):
    """y = x + bias in half by the vector vertex, and its row sums. Both tiles start with the bias."""
    nodes = [node(y, "add", x, bias), node("sums", "reduce_add", y, axes=[1])]
    problem = formula({x: ([4, 8], "half"), bias: ([8], "half")}, nodes, {y: "half", "sums": "float"})
    buffers = {"added": "half", "summed": "float", f"in.{bias}": "half", f"in.{x}": "half"}
    add = {"other": [f"in.{bias}", 0], "outputs": 8, "rows": 2}
    steps = [
        compute(*(vertex("vector", (f"in.{x}", 0), ("added", 0), tile, **add) for tile in (0, 1))),
        compute(
            *(
                vertex("continuous", ("added", 0), ("summed", 0), tile, outputs=2, partials=8)
                for tile in (0, 1)
            )
        ),
    ]
    held = {x: [[[0, 16]], [[16, 32]]], bias: [[[0, 8]], [[0, 8]]]}
    output = {
        y: [[0, "added", 0, 0, 16], [1, "added", 0, 16, 32]],
        "sums": [[0, "summed", 0, 0, 2], [1, "summed", 0, 2, 4]],
    }
    return file_of(problem, buffers, held, steps, output)


def dot_in_half(fast_math=False, allowed=False):
    """The dot product of two half inputs, whose products are rounded to half. `allowed` says so in a node."""
    nodes = [node("product", "mul", "a", "b"), node("rounded", "to_half", "product")][: 2 if allowed else 1]
    nodes.append(node("out", "reduce_add", nodes[-1]["name"], axes=[0]))
    problem = formula({"a": ([16], "half"), "b": ([16], "half")}, nodes, {"out": "float"}, fast_math)
    steps = [
        compute(vertex("binary", ("in.a", 0), ("products", 0), op="mul", other=["in.b", 0], outputs=16)),
        compute(vertex("continuous", ("products", 0), ("sum", 0), outputs=1, partials=16)),
    ]
    buffers = {"in.a": "half", "in.b": "half", "products": "half", "sum": "float"}
    held = {"a": [[[0, 16]], []], "b": [[[0, 16]], []]}
    return file_of(problem, buffers, held, steps, {"out": [[0, "sum", 0, 0, 1]]})


def sum_of_many(count):
    """The sum of `count` inputs of two floats, by one regions vertex."""
    names = [f"x{n}" for n in range(count)]
    nodes = []
    for name in names[1:]:
        nodes.append(node(f"to_{name}", "add", nodes[-1]["name"] if nodes else names[0], name))
    total = nodes[-1]["name"]
    problem = formula(dict.fromkeys(names, ([2], "float")), nodes, {total: "float"})
    whole = {"dst": ["sum", 0], "outputs": 2, "partials": [[f"in.{name}", 0, 2] for name in names]}
    buffers = {f"in.{name}": "float" for name in names} | {"sum": "float"}
    held = {name: [[[0, 2]], []] for name in names}
    steps = [compute(vertex("regions", regions=[whole]))]
    return file_of(problem, buffers, held, steps, {total: [[0, "sum", 0, 0, 2]]})
