"""tercet's array functions, giving TensorFlow's tensors whatever they are given.

>>> cdist([[0, 0]], [[3, 4]])
<tf.Tensor: shape=(1, 1), dtype=float32, numpy=array([[5.]], dtype=float32)>
"""

import tercet

from .._frameworks import claimed_for, library_named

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

# Without a TensorFlow that tercet supports, the import fails, not the first call.
library_named("tensorflow")

cdist = claimed_for("tensorflow", tercet.cdist)
pdist = claimed_for("tensorflow", tercet.pdist)
paired = claimed_for("tensorflow", tercet.paired)
nearest = claimed_for("tensorflow", tercet.nearest)
within = claimed_for("tensorflow", tercet.within)
multinomial = claimed_for("tensorflow", tercet.multinomial)
sample_logits = claimed_for("tensorflow", tercet.sample_logits)
filtered_softmax = claimed_for("tensorflow", tercet.filtered_softmax)
multinomial_counts = claimed_for("tensorflow", tercet.multinomial_counts)
resample = claimed_for("tensorflow", tercet.resample)
trapezoid = claimed_for("tensorflow", tercet.trapezoid)
cumulative_trapezoid = claimed_for("tensorflow", tercet.cumulative_trapezoid)
simpson = claimed_for("tensorflow", tercet.simpson)
cumulative_simpson = claimed_for("tensorflow", tercet.cumulative_simpson)
binned_trapezoid = claimed_for("tensorflow", tercet.binned_trapezoid)
grouped_trapezoid = claimed_for("tensorflow", tercet.grouped_trapezoid)
