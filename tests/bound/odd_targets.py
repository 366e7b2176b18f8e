"""Random targets on which every term of the cost can be the one that matters."""

from tilereduce.planner import Target

KINDS = ["strided", "continuous", "single", "regions", "binary", "cast"]


def odd_cycles(rng):
    return {
        "base": rng.choice([0, 1, 4, 30]),
        "per_output": rng.choice([0, 0.5, 3, 12]),
        "per_element": rng.choice([0, 0.1, 1, 7]),
    }


def odd_vertices(rng):
    vertices = {}
    for kind in rng.sample(KINDS, rng.choice([0, 0, 1, 2, 4])):
        change = rng.choice(["remove", "cycles", "cycles", "add", "add", "function"])
        if change == "remove" and kind not in ("cast", "regions"):
            vertices[kind] = {"enabled": False}
        elif change == "function":
            vertices[kind] = {"cycles": lambda outputs, elements: 40 if elements % 3 else 2}
        elif change == "add":
            vertices[f"own_{kind}"] = {"like": kind, "cycles": odd_cycles(rng)}
        else:
            vertices[kind] = {"cycles": odd_cycles(rng)}
    return vertices


def odd_target(rng, tiles, chips=1):
    return Target(
        tiles=tiles,
        chips=chips,
        topology=rng.choice(["ring", "full", *["ladder"] * (chips % 2 == 0)]),
        workers=rng.choice([1, 2, 3, 6]),
        strict=rng.random() < 0.5,
        sync_cycles=rng.choice([0, 3, 40, 190]),
        launch_cycles=rng.choice([0, 11, 100]),
        exchange_bytes_per_cycle=rng.choice([1 / 16, 0.3, 4, 64]),
        message_cycles=rng.choice([0, 0, 7.5, 60]),
        data_path_bits=rng.choice([32, 64, 64, 128, 512]),
        interleaved=rng.random() < 0.2,
        link_bytes_per_cycle=rng.choice([0.05, 1, 22]),
        link_cycles=rng.choice([0, 30, 600]),
        hop_cycles=rng.choice([0, 50, 213]),
        vertices=odd_vertices(rng),
    )
