"""Turns `pdist2`'s parameter, given or estimated from `X`, into tercet's `p`, `V` or `VI`."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import as_real

Doubles = NDArray[np.float64]


def metric_options(name: str, parameter: ArrayLike | None, x: NDArray[Any]) -> dict[str, Any]:
    if parameter is not None and name not in ("seuclidean", "minkowski", "mahalanobis"):
        raise TypeError(f"parameter goes only with seuclidean, minkowski or mahalanobis, not {name}")
    given = None if parameter is None else as_real(parameter, "parameter").astype(np.float64)
    if given is None and not x.size:
        return {}  # nothing to estimate from, and no coordinate to measure
    if name == "minkowski" and given is not None:
        return {"p": _exponent(given)}
    with np.errstate(all="ignore"):  # what goes wrong is refused below, by name
        if name == "seuclidean":
            return {"metric": name, "V": _variances(given, x)}
        if name == "mahalanobis":
            return {"metric": name, "VI": _inverse_covariance(given, x)}
    return {"metric": name}


def _exponent(given: Doubles) -> float:
    if given.size != 1 or not given.item() > 0:
        raise ValueError(f"parameter must be one positive number, minkowski's exponent, not {given}")
    return float(given.item())


def _variances(given: Doubles | None, x: NDArray[Any]) -> Doubles:
    width = x.shape[1]
    if given is None:
        source, counts = "X's standard deviations", np.count_nonzero(~np.isnan(x), axis=0)
        shifted = _shifted(x)
        diffs = shifted - np.nansum(shifted, axis=0) / counts
        deviations = np.sqrt(np.where(np.isnan(x), 0, diffs**2).sum(axis=0) / np.maximum(counts - 1, 1))
    elif np.atleast_1d(given.squeeze()).shape == (width,):
        source, deviations = "parameter's standard deviations", given.ravel()
    else:
        raise ValueError(f"parameter must hold {width} standard deviations, but has shape {given.shape}")
    is_usable = (deviations >= 1e-150) & (deviations <= 1e150)
    if not is_usable.all():
        column = np.argmin(is_usable)
        raise ValueError(
            f"{source} must be positive, from 1e-150 to 1e150, but column {column} has {deviations[column]}"
        )
    return np.asarray(deviations**2)


def _inverse_covariance(given: Doubles | None, x: NDArray[Any]) -> Doubles:
    width = x.shape[1]
    if given is None:
        complete = x[~np.isnan(x).any(axis=1)]
        if len(complete) <= width:
            raise ValueError(
                f"X must have more than {width} rows without NaN for its covariance, not {len(complete)}"
            )
        source, covariance = "X's covariance", np.atleast_2d(np.cov(_shifted(complete), rowvar=False))
    else:
        source, covariance = "parameter, the covariance,", np.atleast_2d(given)
    if covariance.shape != (width, width):
        raise ValueError(f"{source} must have shape {(width, width)}, not {covariance.shape}")

    # On a unit diagonal, the columns' units play no part in what counts as singular.
    deviations = np.sqrt(covariance.diagonal())
    scales = np.outer(deviations, deviations)
    correlation = covariance / scales
    if not np.isfinite(correlation).all():
        raise ValueError(
            f"{source} must be finite with a positive diagonal, which is {covariance.diagonal()}"
        )
    if not np.allclose(correlation, correlation.T, rtol=0, atol=1e-6):  # it may have been float32
        raise ValueError(f"{source} must be symmetric")
    values, vectors = np.linalg.eigh((correlation + correlation.T) / 2)
    if (values <= 4 * width * np.finfo(np.float64).eps * values.max(initial=0)).any():
        raise ValueError(f"{source} must be positive definite, but is singular or indefinite")
    return np.asarray((vectors / values) @ vectors.T / scales)


def _shifted(x: NDArray[Any]) -> Doubles:
    """Less each column's least value, so that a constant one is zero however its mean would round."""
    return np.asarray(np.subtract(x, np.fmin.reduce(x, axis=0), dtype=np.float64))
