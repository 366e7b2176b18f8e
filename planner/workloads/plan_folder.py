"""Keeps the plan of every row as a file in one folder."""

import os
import re
from collections.abc import Sequence

from ..support.files import FilePath, require_writable
from ..support.overwrites import claim_output

_LONGEST_NAME = 80


def plan_paths(folder: FilePath, names: Sequence[str]) -> list[str]:
    """Makes the folder, and gives a path in it for each row: its number, and what is safe of its name."""
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise ValueError(f"--save-plans needs a folder, and {os.fspath(folder)} is a file")
    os.makedirs(folder, exist_ok=True)
    paths = []
    for number, name in enumerate(names, 1):
        words = re.sub(r"[^A-Za-z0-9_]+", "-", name)[-_LONGEST_NAME:].strip("-") or "plan"
        paths.append(os.path.join(folder, f"{number:0{len(str(len(names)))}}-{words}.json"))
        require_writable(paths[-1])
        claim_output("--save-plans", paths[-1])
    return paths
