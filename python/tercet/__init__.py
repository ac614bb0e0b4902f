"""Pairwise distances, categorical sampling and integration of samples: fast, within stated error bounds."""

from . import _native
from ._distance import Nearest, Within, cdist, nearest, paired, pdist, within
from ._frameworks.rewriters import leave_as_written as _leave_as_written
from ._index import Index
from ._integrate import cumulative_simpson, cumulative_trapezoid, simpson, trapezoid
from ._logits import Tokens, filtered_softmax, sample_logits
from ._sampler import WeightedSampler
from ._sampling import multinomial, multinomial_counts, resample
from ._series import Grouped, binned_trapezoid, grouped_trapezoid
from ._settings import get_num_threads, info, set_num_threads

__all__ = [
    "Grouped",
    "Index",
    "Nearest",
    "Tokens",
    "WeightedSampler",
    "Within",
    "binned_trapezoid",
    "cdist",
    "cumulative_simpson",
    "cumulative_trapezoid",
    "filtered_softmax",
    "get_num_threads",
    "grouped_trapezoid",
    "info",
    "multinomial",
    "multinomial_counts",
    "nearest",
    "paired",
    "pdist",
    "resample",
    "sample_logits",
    "set_num_threads",
    "simpson",
    "trapezoid",
    "within",
]
__version__: str = _native.VERSION

_leave_as_written(map(globals().__getitem__, __all__))
