"""The errors that say that some decisions cannot be carried out."""

from ..kernels.specs import NoVertexError


class UnsuitedError(ValueError):
    """The decisions cannot be carried out on this layout, or on this share of its outputs."""


CANNOT_BUILD = (UnsuitedError, NoVertexError)
"""What a search passes over: other decisions may suit the layout, or need other vertices."""
