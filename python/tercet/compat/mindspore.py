"""tercet's array functions, which once this is imported also compile in MindSpore's graph mode.

>>> import mindspore
>>> trapezoid(mindspore.Tensor([1.0, 5, 10]))
Tensor(shape=[], dtype=Float32, value= 10.5)
"""

from tercet import (
    binned_trapezoid,
    cdist,
    cumulative_simpson,
    cumulative_trapezoid,
    filtered_softmax,
    grouped_trapezoid,
    multinomial,
    multinomial_counts,
    nearest,
    paired,
    pdist,
    resample,
    sample_logits,
    simpson,
    trapezoid,
    within,
)

from .._frameworks import claimed_for
from .._frameworks.mindspore.graph import compile_as

__all__ = [
    "binned_trapezoid",
    "cdist",
    "cumulative_simpson",
    "cumulative_trapezoid",
    "filtered_softmax",
    "grouped_trapezoid",
    "multinomial",
    "multinomial_counts",
    "nearest",
    "paired",
    "pdist",
    "resample",
    "sample_logits",
    "simpson",
    "trapezoid",
    "within",
]

for _function in map(globals().__getitem__, __all__):
    compile_as(_function, claimed_for("mindspore.graph", _function))
