"""Prints the lowest version of each dependency that pyproject.toml allows, as requirements for pip."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in (*project["dependencies"], *extras["onnx"], *extras["plot"]):
    name, floor = requirement.split(">=")
    print(f"{name}=={floor}")
