"""64-bit constants in a program that has only 32-bit types."""

from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np


@jax.tree_util.register_dataclass
@dataclass
class Words:
    """A 64-bit array, with a last axis of its 32-bit words, which JAX can't narrow."""

    words: Any
    dtype: np.dtype[Any] = field(metadata={"static": True})

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.words.shape[:-1])
