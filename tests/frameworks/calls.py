"""Calls of every operator, on `X` and `Y`, in source that is plain enough for every framework's compiler."""

import numpy as np

import tercet

X, Y = np.random.default_rng(1).random((2, 6, 4)) + 0.1
WEIGHTS, KEPT = np.array([0.5, 0, 2, 1]), np.array([1, 0, 1, 1, 0, 1], bool)
TIMES, WITH_A_GAP = 10**18 + np.array([0, 1, 3, 4]), np.ma.masked_equal([0.1, 0, 0.7, 0.8], 0)
EDGES = 10**18 + np.array([-1, 2, 3, 9])


def cdist(x, y):
    return tercet.cdist(x, y[:5])


def cdist_in_batches(x, y):
    return tercet.cdist(x.reshape((2, 3, 4)), y, 3, w=WEIGHTS)


def cdist_by_cosine(x, y):
    return tercet.cdist(x, y, metric="cosine")


def pdist_in_a_box(x, y):
    return tercet.pdist(x * y, p=1, boxsize=0.5)


def paired(x, y):
    return tercet.paired(x, y[0], metric="correlation")


def nearest_masked(x, y):
    return tercet.nearest(x, y, 2, x_mask=x[:, 0] > 0, y_mask=KEPT, radius=50.0)[0]


def nearest_among_themselves(x, y):
    return tercet.nearest(x + y, k=3, metric="dot")[0]


def trapezoid(x, y):
    return tercet.trapezoid(x[0], y[0])


def trapezoid_of_timestamps(x, y):
    return tercet.trapezoid(x * y, TIMES)


def trapezoid_over_a_gap(x, y):
    return tercet.trapezoid(x * y, WITH_A_GAP, missing="bridge")


def cumulative_trapezoid(x, y):
    return tercet.cumulative_trapezoid(x, dx=y[0, 0], dim=0, initial=2.0)


def held_between_gaps(x, y):
    return tercet.cumulative_trapezoid(x, y.cumsum(1), interpolation="previous", missing="drop", max_gap=0.7)


def binned_trapezoid(x, y):
    return tercet.binned_trapezoid(x * y, TIMES, EDGES)


def simpson(x, y):
    return tercet.simpson(x, y.cumsum(1))


def cumulative_simpson(x, y):
    return tercet.cumulative_simpson(x * y, dx=0.1)


def indices_and_empty_slots(x, y):
    distances, indices = tercet.nearest(x, y, 4, radius=0.6, y_mask=y[:, 0] > 0.3, boxsize=y[0] + 1)
    return distances, indices


def metrics_without_a_gradient(x, y):
    return tercet.cdist(x, y, metric="canberra"), tercet.pdist(x, metric="seuclidean", V=y[0])


def empty(x, y):
    return tercet.cdist(x[:0], y), tercet.nearest(x, y, 0)[1]


def multinomial(x, y):
    return tercet.multinomial(x, 3, False, 2**62 + 1, step=4), tercet.multinomial(
        y[0], 9, seed=1, dtype="int64"
    )


def sample_logits(x, y):
    return (
        tercet.sample_logits(x, temperature=y[:, 0], top_k=[1, 2, 3, 0, 0, 0], top_p=0.9, seed=5),
        tercet.sample_logits(y[0], seed=6),
    )


def several_tokens(x, y):
    return (
        tercet.sample_logits(x.reshape((2, 3, 4)), temperature=y[:3, 0], seed=[[1], [2]], num_samples=5),
        tercet.filtered_softmax(x.reshape((2, 3, 4)), top_k=[[2], [3]], top_p=y[:3, 1] / 2),
    )


def logprobs(x, y):
    indices, values = tercet.sample_logits(x, min_p=y[0, 0] / 2, seed=7, logprobs="filtered")
    return indices, values


def counts_and_resampling(x, y):
    return (
        tercet.multinomial_counts(x.reshape((2, 3, 4)), [0, 9, 10**9], 8, step=2),
        tercet.resample(y, 7, 9, method="stratified"),
    )


WITH_GRADIENTS = [
    cdist,
    cdist_in_batches,
    cdist_by_cosine,
    pdist_in_a_box,
    paired,
    nearest_masked,
    nearest_among_themselves,
    trapezoid,
    trapezoid_of_timestamps,
    trapezoid_over_a_gap,
    cumulative_trapezoid,
    held_between_gaps,
    binned_trapezoid,
    simpson,
    cumulative_simpson,
]
WITHOUT_GRADIENTS = [indices_and_empty_slots, metrics_without_a_gradient, empty, multinomial, sample_logits]
WITHOUT_GRADIENTS += [several_tokens, logprobs, counts_and_resampling]
MANY = np.ones(1000)


def fresh_draws(weights):
    return tercet.multinomial(weights, 8), tercet.multinomial(weights, 8), tercet.multinomial(MANY, 8)


def within(x, y):
    return tercet.within(x, y, 1.0)[0]


def canberra(x, y):
    return tercet.cdist(x, y, metric="canberra")


def weighted(x, y):
    return tercet.cdist(x, x + 1, w=y[0])


def softmax(x, y):
    return tercet.filtered_softmax(x, top_k=2) * y


def narrower(x, y):
    return tercet.cdist(x, y[:, :2])
