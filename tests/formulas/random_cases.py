"""Random formulas with their layouts, and an independent account of what their plans must do."""

import math
from dataclasses import dataclass

import numpy as np

from problems import random_grid, random_mapping
from support import SHARED, shared_checker
from tilereduce.planner import Formula, Input, Target, check, plan

SIZES = [1, 2, 3, 4, 5, 7, 8, 12, 16, 33, 40, 64]
STEPS = [
    "{a} + {b}",
    "{a} - {b}",
    "{a} * {b}",
    "{a} * {b}",
    "{a} / (abs({b}) + 1)",
    "np.maximum({a}, {b})",
    "np.minimum({a}, {number})",
    "{a} * {number}",
    "{number} - {a}",
    "{number} / ({a} * {a} + 1)",
    "abs({a})",
    "np.sqrt(abs({a}) + 0.5)",
    "np.log({a} ** 2 + 2)",
    "np.exp(-abs({a}))",
    "{a}.astype(np.float16)",
    "{a}.reshape({shape})",
    "{a}.sum({axes}, keepdims={keep})",
    "{a}.mean({axes}, keepdims={keep})",
    "({a} * {b}).sum(-1, keepdims=True)",
    "{a}.max({axes}, keepdims={keep})",
    "{a}.min({axes}, keepdims={keep})",
    "{a}.var({axes}, keepdims={keep})",
    "{a} - {a}.mean({axes}, keepdims=True)",
    "({a} ** 2).sum() + ({b} ** 2).sum()",
    "abs({a}).max({axes}, keepdims={keep})",
    "{a} / np.sqrt(({a} ** 2).mean({axes}, keepdims=True) + 1e-5) * {b}",
    "({a} - {a}.mean({axes}, keepdims=True)) / np.sqrt({a}.var({axes}, keepdims=True) + 1e-3) * {b} + {c}",
    "np.exp({shifted}) / np.exp({shifted}).sum({axes}, keepdims=True)",
    "np.log(np.exp({shifted}).sum({axes}, keepdims=True)) - (({shifted}) * {b}).sum({axes}, keepdims=True)",
]


@dataclass
class Case:
    text: str
    inputs: dict
    target: Target
    layout: dict
    out_layout: dict
    fast_math: bool

    @property
    def formula(self):
        inputs = {name: Input(*given) for name, given in self.inputs.items()}
        return Formula(self.text, inputs, fast_math=self.fast_math)

    def plan(self, **more):
        return plan(self.formula, self.target, self.layout, self.out_layout, **more)


def numpy_values(text, arrays):
    """Runs the text as Python, which the product never does."""
    values = {name: np.asarray(array, np.float64) for name, array in arrays.items()}
    exec(text.replace(".astype(np.float16)", " + 0"), {"np": np}, values)
    return values


def random_step(rng, values):
    names = list(values)
    a = names[-1] if rng.random() < 0.5 else rng.choice(names)
    shape = np.shape(values[a])
    axes = tuple(
        axis for axis in range(len(shape)) if rng.random() < (0.7 if axis == len(shape) - 1 else 0.3)
    )
    size = math.prod(shape)
    factor = rng.choice([n for n in range(1, size + 1) if size % n == 0])
    return rng.choice(STEPS).format(
        a=a,
        b=rng.choice(names),
        c=rng.choice(names),
        number=rng.choice([0.1, 0.5, 2, -1, 3]),
        shape=rng.choice([(factor, size // factor), (*shape, 1), (size,)]),
        axes=axes,
        keep=rng.random() < 0.7,
        shifted=f"{a} - {a}.max({axes}, keepdims=True)",
    )


def random_formula(rng, most=1500):
    """The text of a formula, and the shape and type of each input."""
    shape = [most + 1]
    while math.prod(shape) > most:
        shape = [rng.choice(SIZES) for _ in range(rng.choice([1, 2, 2, 2, 3, 4]))]
    usual = rng.choice(["half", "half", "float"])
    inputs = {"x": (tuple(shape), usual)}
    for name in "yzw"[: rng.randint(0, 3)]:
        part = shape if rng.random() < 0.4 else [rng.choice([1, size]) for size in shape][rng.randint(0, 1) :]
        inputs[name] = tuple(part), rng.choice([usual, usual, usual, "half", "float"])
    values, lines = {name: np.ones(given[0]) for name, given in inputs.items()}, []
    for _ in range(rng.randint(1, 6)):
        name = f"v{len(lines)}"
        line = f"{name} = {random_step(rng, values)}"
        try:
            value = numpy_values(line, values)[name]
        except (ValueError, IndexError):  # the shapes do not broadcast
            continue
        if np.size(value) <= most and (all(map(np.ndim, values.values())) or "-1, keep" not in line):
            values[name] = value
            lines.append(line)
    text = "\n".join(lines or ["v0 = x * 2"])
    used = compile(text, "formula", "exec").co_names
    return text, {name: given for name, given in inputs.items() if name in used}


def random_case(rng):
    text, inputs = random_formula(rng)
    fields = {"tiles": rng.choice([1, 2, 3, 4, 7, 16]), "strict": rng.random() < 0.85}
    for name, values in {"workers": [1, 2, 4], "sync_cycles": [0, 3000], "chips": [2]}.items():
        if rng.random() < 0.12:
            fields[name] = rng.choice(values)
    case = Case(text, inputs, Target(**fields), {}, {}, rng.random() < 0.25)
    tiles = case.target.total_tiles
    for name, (shape, _) in inputs.items():
        mapping = random_mapping(rng, math.prod(shape), tiles)
        grid = random_grid(rng, shape, tiles) if shape else "linear"
        case.layout[name] = rng.choice(
            ["linear", "linear", "linear:min_elements_per_tile=1", "free", mapping, grid]
        )
    if rng.random() < 0.4:
        case.layout = dict.fromkeys(inputs, rng.choice(["linear", "free", "linear:min_elements_per_tile=1"]))
    for name, shape in case.formula.result_shapes.items():
        if rng.random() < 0.3:
            mapping = random_mapping(rng, math.prod(shape), tiles, copies=True)
            case.out_layout[name] = rng.choice(["free", "linear", "tile:0", "replicated", mapping])
    return case


def verify(found, case):
    """Holds a plan against both checkers and NumPy, and its mappings against the request."""
    schedule = found.schedule()
    document = schedule.to_dict()
    if SHARED.exists():
        assert shared_checker().check(document) == (found.cycles, found.peak_bytes)
    checked = check(schedule)
    assert (checked.cycles, checked.peak_bytes) == (found.cycles, found.peak_bytes)
    assert found.lower_bound <= found.cycles

    rng = np.random.default_rng(0)
    arrays = {
        name: rng.normal(size=shape).astype({"half": np.float16, "float": np.float32}[dtype])
        for name, (shape, dtype) in case.inputs.items()
    }
    expected = numpy_values(case.text, arrays)
    rounds = case.fast_math or "astype" in case.text
    for name, result in found.run(**arrays).items():
        assert result.shape == np.shape(expected[name])
        if result.dtype.kind == "i":
            assert (result == expected[name]).all()
            continue
        share = (
            0.05 if rounds else 0.005 if any(dtype == "half" for _, dtype in case.inputs.values()) else 1e-4
        )
        largest = float(np.finfo(result.dtype).max)
        wanted = np.clip(expected[name], -largest, largest)
        assert np.abs(np.clip(result, -largest, largest) - wanted).max() <= share * (np.abs(wanted).max() + 1)

    for name, asked in case.layout.items():
        if isinstance(asked, list):
            assert _by_tile(document["input"][name]) == _by_tile(asked)
    for name, asked in case.out_layout.items():
        ends = {(tile, n) for tile, _, _, lo, hi in document["output"][name] for n in range(lo, hi)}
        if isinstance(asked, list):
            assert ends == set(_by_tile(asked))
        elif asked == "tile:0":
            assert {tile for tile, _ in ends} == {0}


def _by_tile(mapping):
    return [(tile, n) for tile, ranges in enumerate(mapping) for lo, hi in ranges for n in range(lo, hi)]
