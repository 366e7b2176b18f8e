"""The target, and CP-SAT building blocks."""

from .target import Target

__all__ = ["Target"]
