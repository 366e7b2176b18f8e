"""Which tensor of a model an input or a result of a row is."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class ModelTensor:
    """A tensor by its name in the model. The row may have its elements in another shape."""

    name: str
    mask_values: tuple[float, float] | None = None
    """For a mask of booleans, the numbers that the row has where it is true and where it is false."""

    def as_input(self, value: ArrayLike, shape: tuple[int, ...]) -> NDArray[Any]:
        """The array for an input of this shape, from the value of the model's tensor.

        >>> ModelTensor("padding", (0.0, -np.inf)).as_input([True, False], (1, 2)).tolist()
        [[0.0, -inf]]
        """
        if self.mask_values is not None:
            value = np.where(value, *self.mask_values)
        return np.reshape(value, shape)
