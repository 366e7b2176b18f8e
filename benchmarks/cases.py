"""The benchmark suite: seeded problems of the kinds that programs really have."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from tilereduce.planner import Reduction, Target
from tilereduce.vertices.operations import TYPE_PAIRS

SEED = 2026
TYPES = {str(op): list(dict.fromkeys(str(src) for src, _ in pairs)) for op, pairs in TYPE_PAIRS.items()}


@dataclass(frozen=True)
class Case:
    family: str
    name: str
    reduction: Reduction
    target: Target
    layout: str = "linear"
    out_layout: str = "free"


def poplibs() -> Iterator[Case]:
    """The nine reductions of PopLibs' own benchmark suite."""
    for name, shape, axes, op, tiles in [
        ("bert_0", "16,4,16,32,8", "1,3", "max", 1024),
        ("bert_1", "16,4,16,32,8", "1,3", "add", 1024),
        ("bert_2", "16,256,8,4", "1,3", "add", 1024),
        ("bert_3", "16,256,8,4", "1,3", "square_add", 1024),
        ("bert_4", "128,16,8,16", "0,2", "add", 1472),
        ("resnet_0", "4,3136,8", "1", "add", 1472),
        ("resnet_1", "4,6272,8", "1", "add", 1200),
        ("resnet_2", "4,12544,8", "1", "add", 1472),
        ("resnet_3", "4,25088,8", "1", "square_add", 1472),
    ]:
        yield Case("poplibs", name, Reduction(shape, axes, op, "half"), Target(tiles=tiles))


# Per family: operations, where the result goes, and (network, shape, axes) of published architectures.
NETWORKS = {
    "normalisation": (
        ["mean", "mean_square"],
        "consumers",
        [
            ("bert-base layer norm", "8,128,768", "2"),
            ("bert-large layer norm", "4,384,1024", "2"),
            ("gpt-2 layer norm", "1,1024,768", "2"),
            ("vit-b layer norm", "8,197,768", "2"),
            ("llama-7b rms norm", "1,512,4096", "2"),
            ("llama-7b rms norm, one token", "1,1,4096", "2"),
            ("resnet-50 batch norm, stem", "4,64,112,112", "0,2,3"),
            ("resnet-50 batch norm, block 2", "8,512,28,28", "0,2,3"),
            ("resnet-50 batch norm, block 4", "8,2048,7,7", "0,2,3"),
            ("resnet-50 batch norm, channels last", "8,56,56,64", "0,1,2"),
            ("u-net group norm", "2,32,10,64,64", "2,3,4"),
            ("cyclegan instance norm", "1,256,64,64", "2,3"),
        ],
    ),
    "softmax": (
        ["max", "add"],
        "consumers",
        [
            ("bert-base attention", "8,12,128,128", "3"),
            ("vit-b attention", "4,12,197,197", "3"),
            ("gpt-2 attention", "1,12,1024,1024", "3"),
            ("gpt-2 logits", "8,50257", "1"),
            ("bert logits", "128,30522", "1"),
            ("imagenet logits", "32,1000", "1"),
        ],
    ),
    "pooling": (
        ["mean", "max"],
        "free",
        [
            ("resnet-50 global", "8,2048,7,7", "2,3"),
            ("resnet-50 global, channels last", "8,7,7,2048", "1,2"),
            ("efficientnet squeeze", "4,96,56,56", "2,3"),
            ("vgg 2x2", "1,128,56,2,56,2", "3,5"),
            ("vgg 2x2, channels last", "1,56,2,56,2,128", "2,4"),
            ("sentence embedding", "8,128,384", "1"),
        ],
    ),
    "gradient": (
        ["add"],
        "linear",
        [
            ("bert-base bias", "1024,768", "0"),
            ("bert-base feed-forward bias", "1024,3072", "0"),
            ("resnet-50 bias", "8,256,56,56", "0,2,3"),
            ("resnet-50 bias, channels last", "8,14,14,1024", "0,1,2"),
            ("position embedding", "8,128,768", "0"),
            ("convolution weights", "16,3,3,64,64", "0"),
            ("classifier bias", "32,1000", "0"),
        ],
    ),
    "gradient norm": (
        ["square_add"],
        "tile:0",
        [("bert-base", "768,3072", "0,1"), ("resnet-50", "512,512,3,3", "all")],
    ),
    "loss": (
        ["log_add"],
        "free",
        [("ctc", "8,200,29", "2"), ("gpt-2", "8,50257", "1"), ("imagenet", "32,1000", "1")],
    ),
}


def networks(rng: random.Random) -> Iterator[Case]:
    for family, (ops, out_layout, shapes) in NETWORKS.items():
        for name, shape, axes in shapes:
            for op in ops:
                reduction = Reduction(shape, axes, op, rng.choice(["half", "half", "float"]))
                yield Case(family, name, reduction, Target(), "linear", out_layout)
            yield Case(family, name, reduction, Target(), rng.choice(["linear", "free"]))


def partials(rng: random.Random) -> Iterator[Case]:
    for depth in (2, 3, 8, 23, 64, 150, 368, 736, 1216, 1472):
        for outputs in (1, 64, 1000, 4096):
            out_layout = rng.choice(["free", "free", "free", "linear", "replicated"])
            reduction = Reduction((depth, outputs), 0, "add", rng.choice(["half", "float"]))
            yield Case("partials", f"{depth} partials", reduction, Target(), "partials", out_layout)


def odd(rng: random.Random) -> Iterator[Case]:
    """Odd sizes, with every operation, type, layout and preset."""
    for number in range(80):
        op = list(TYPES)[number % len(TYPES)]
        target = Target.preset(["mk2", "mk1", "bow"][number % 3])
        target = target.replace(tiles=rng.choice([16, 64, 256, target.tiles, target.tiles]))
        while True:
            shape = [
                rng.choice([1, 3, 7, 12, 33]),
                int(2 ** rng.uniform(2, 12)),
                int(2 ** rng.uniform(0, 10)),
            ]
            if shape[0] * shape[1] * shape[2] <= 4000 * target.tiles:
                break
        grid = f"grid:{shape[0]},{-(-shape[1] // rng.randint(2, target.tiles))},{shape[2]}"
        layout = rng.choice(["linear", "linear", "free", grid if shape[0] * shape[2] < 4000 else "linear"])
        yield Case("odd sizes", op, Reduction(shape, 1, op, rng.choice(TYPES[op])), target, layout)


def suite() -> list[Case]:
    rng = random.Random(SEED)
    return [*poplibs(), *networks(rng), *partials(rng), *odd(rng)]
