"""What PopLibs' estimates take for granted about a target. A building block refuses a target that differs."""

from .target import Target


def require_one_chip(target: Target, block: str) -> None:
    """Raises `ValueError` for several chips: a block does not know which of its messages cross a link."""
    if target.chips > 1:
        raise ValueError(
            f"{block} cannot cost the links between chips, and the target has {target.chips} chips; "
            "pass target.replace(chips=1) for tiles of one chip, or use the planner"
        )


def require_poplibs_vertex(target: Target, vertex: str, block: str) -> None:
    """Raises `ValueError` if the target changes or removes `vertex`, or adds one that reads like it."""
    for name, keys in target.to_dict(saving=False).get("vertices", {}).items():
        if keys.get("like", name) == vertex:
            raise ValueError(
                f"{block} costs PopLibs' {vertex} vertex, and cannot follow the target's own vertex "
                f"{name!r}; pass target.replace(vertices=()) for PopLibs' figure, or use the planner"
            )
