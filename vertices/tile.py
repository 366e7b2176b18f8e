"""What a vertex's cost depends on in the tile that runs it."""

from dataclasses import dataclass

from .dtypes import DType

WORD_BYTES = 4
"""The unit of the exchange, and of a store that cannot disturb its neighbours."""


@dataclass(frozen=True)
class Tile:
    """One processor. The defaults are a Mk2 IPU's."""

    workers: int = 6
    data_path_bits: int = 64
    interleaved: bool = False

    def __post_init__(self) -> None:
        if self.workers < 1:
            raise ValueError(f"workers must be at least 1, not {self.workers}")
        bits = self.data_path_bits
        if not 32 <= bits <= 4096 or bits & (bits - 1):
            raise ValueError(f"data_path_bits must be a power of two from 32 to 4096, not {bits}")

    def path_width(self, dtype: DType) -> int:
        """Elements that fit the data path."""
        return max(1, self.data_path_bits // (8 * dtype.size))

    def load_width(self, dtype: DType) -> int:
        """Elements loaded in a cycle: interleaved memory serves two loads at once."""
        return self.path_width(dtype) * (2 if self.interleaved else 1)

    def vector_width(self, dtype: DType) -> int:
        """Elements that one arithmetic instruction handles: integers go one at a time."""
        return self.path_width(dtype) if dtype.floating else 1


MK2 = Tile()
