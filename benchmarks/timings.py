"""Cycle counts that others have published. docs/cost-model.md credits their sources."""

from typing import NamedTuple

# Citadel's microbenchmarks of a Mk1 (arXiv 1912.03413), second-hand from a public note that quotes them.

EXCHANGES = {  # the words through the busiest port, and the cycles on hardware
    "a word from tile to tile, on an idle chip": (1, 213),
    "the same on a loaded chip": (1, 264),
    "a word from each of 1,216 tiles to one": (1216, 1336),
    "a word broadcast to 16 tiles": (1, 150),
    "a word broadcast to all tiles": (1, 310),
    "all to all on 2 tiles, taken as a word a pair": (1, 210),
    "the same on 608 tiles": (607, 883),
}
LINK_MICROSECONDS = {1: "0.52 to 0.63", 2: "0.78", 8: "1.76"}  # for one word, by the links that it crosses
SUMS = {  # the floats on each tile, and the cycles on hardware
    "hardware: sum of 1,216 floats, one a tile": (1, 3152),
    "hardware: sum of 19,456 floats, taken as 16 a tile": (16, 3360),
}

# What Graphcore's PopLibs expected of its simulator for its nine benchmarks on a Mk2, in March 2021.

IPU_MODEL = {
    "bert_0": 1466,
    "bert_1": 1882,
    "bert_2": 2758,
    "bert_3": 2758,
    "bert_4": 2587,
    "resnet_0": 2536,
    "resnet_1": 2811,
    "resnet_2": 3357,
    "resnet_3": 3040,
}

# One pass of PopLibs' vertices on one tile, by its elements. The adds are from Graphcore's tessellate-ipu,
# and the casts and the softmax from osmarks' ipu-stack.

FLOAT_ADDS = {10: 330, 1024: 1860}
CASTS_TO_QUARTER = {592: 548, 1712: 824, 2144: 932}
STAMP_CYCLES = 45
"""What the time stamps around an add take. The casts' profiler is assumed to take as much."""


class OneTile(NamedTuple):
    """The cycles of an operation on a half tensor that lies on one tile."""

    op: str
    shape: tuple[int, int]
    axis: int
    cycles: int


SDK_SOFTMAX = OneTile("softmax", (8, 736), 1, 18_300)

# The kernels that ipu-stack wrote for itself.

OWN_KERNELS = [
    OneTile("add", (2, 8), 0, 360),
    OneTile("add", (2, 56), 0, 438),
    OneTile("add", (2, 1472), 0, 2700),
    OneTile("add", (4, 1472), 0, 3444),
    OneTile("add", (4, 2208), 0, 4974),
    OneTile("add", (6, 1264), 0, 3690),
    OneTile("add", (6, 1280), 0, 3690),
    OneTile("add", (6, 1312), 0, 3816),
    OneTile("add", (6, 2528), 0, 7092),
    OneTile("add", (6, 2560), 0, 7092),
    OneTile("add", (6, 2624), 0, 7218),
    OneTile("add", (15, 576), 0, 3090),
    OneTile("add", (28, 2208), 0, 18_222),
    OneTile("variance", (1, 144), 1, 1476),
    OneTile("variance", (1, 576), 1, 2286),
    OneTile("variance", (1, 1152), 1, 3366),
    OneTile("variance", (3, 1152), 1, 9846),
    OneTile("layer_norm", (1, 144), 1, 2448),
    OneTile("layer_norm", (1, 576), 1, 5418),
    OneTile("layer_norm", (1, 1152), 1, 9378),
    OneTile("layer_norm", (3, 1152), 1, 27_876),
    OneTile("softmax", (1, 729), 1, 5232),
    OneTile("softmax", (8, 64), 1, 2928),
    OneTile("softmax", (8, 729), 1, 21_780),
]
