"""Over a type's whole range, other units scale a result by a power of their size, within its bound.

The input is small whole numbers times a power of two, so it is exact even where it is subnormal.
"""

from itertools import product

import numpy as np
import pytest
from cases import CASES, run

# Arguments that are in the same units. An integral's heights are in others.
LENGTHS, HEIGHTS, STEPS = ("x", "y", "boxsize", "input", "logits"), ("y",), ("x", "dx", "edges")
# Rows, and their width: too few for any shortcut, and enough for matrix products, filters and long sums.
SHAPES = [(5, 4), (150, 3), (40, 20)]
LONG = (9, 700)


def first_result(case, arguments, powers):
    arguments = arguments | {"radius": -np.inf if arguments.get("metric") == "dot" else np.inf}  # every pair
    scaled = arguments | {
        name: np.ldexp(arguments[name], power)
        for name, power in powers.items()
        if arguments.get(name) is not None
    }
    results = run(case.forward, scaled)
    if case.operator is case.forward:
        return results[0]
    # Distances that underflow to ties would pick other neighbours.
    results = results if case.forward.keeps != 1 else run(case.forward, arguments)
    return case.run(case.completed(scaled, results))[0]


def exponents(arguments, names, dtype):
    """From the least subnormal to the greatest value."""
    info = np.finfo(dtype)
    largest = max(np.max(arguments[name]) for name in names if arguments.get(name) is not None)
    low, high = info.minexp - info.nmant, info.maxexp - 1 - int(np.log2(largest))
    small = [low, low + 9, info.minexp, low // 2, info.minexp // 2, low // 4]
    return [*small, high // 4, high // 2, high - 20, high]


def degree(case, arguments, names):
    """The power of the units that the result goes with."""
    plain, doubled = (first_result(case, arguments, dict.fromkeys(names, power)) for power in (0, 1))
    fits = (n for n in (1, 0, 2, -1) if np.allclose(doubled, np.ldexp(plain, n), 1e-3, 1e-9, equal_nan=True))
    return next(fits)


def misses(got, plain, power, bound, subnormals, may_overflow):
    """Where `got` is too far from `plain` times `2**power`. It may be infinite where `may_overflow` is."""
    info = np.finfo(got.dtype if got.dtype.kind == "f" else float)
    with np.errstate(over="ignore", invalid="ignore"):
        least, most = np.ldexp([float(info.smallest_subnormal), float(info.max)], -power)
        is_close = np.abs(np.ldexp(got.astype(float), -power) - plain) <= bound + subnormals * least
    return ~(
        is_close
        | np.isinf(plain) & (got == plain)
        | np.isnan(got) & np.isnan(plain)
        | ~np.isfinite(got) & (may_overflow + bound >= most)
    )


def has_units(case):
    """Angles and logits have a scale of their own, and gradients a bound only for p >= 1."""
    is_soft = "temperature" in case.operator.operands and case.variant.get("temperature") != 0
    is_soft = is_soft or case.operator.name == "sample_logprobs"
    has_no_bound = case.operator.forward and case.variant.get("p", 1) < 1
    return not (is_soft or has_no_bound or case.variant.get("metric") == "haversine")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("case", [*filter(has_units, CASES)], ids=str)
def test_units_change_nothing_else(case, dtype):
    is_integral, is_gradient = "dim" in case.operator.options, case.operator is not case.forward
    tolerance = {"f4": (1e-5, 2e-7), "f8": (1e-13, 1e-14)}[dtype][is_integral] * (10 if is_gradient else 2)
    for shape in [*SHAPES, LONG] if is_integral else SHAPES:
        arguments, wide = (case.arguments(*shape, each) for each in (dtype, "f8"))
        plain = first_result(case, wide, {}).astype(float)
        groups = [HEIGHTS, STEPS] if is_integral else [LENGTHS]
        degrees = [degree(case, wide, names) for names in groups]
        # A gradient's terms, and a distance without units, may be larger than the result.
        sizes = np.abs(plain) if any(degrees) and not is_gradient else np.nanmax(np.abs(plain), initial=1)
        subnormals = max(shape) if is_integral or is_gradient else 1
        ranges = [exponents(wide, names, dtype)[:: 3 if is_integral else 1] for names in groups]
        if case.variant == {"metric": "mahalanobis"} and dtype == "f8":
            for subnormal in ranges[0].pop(0), ranges[0].pop(0):
                with pytest.raises(ValueError, match="spread is too small"):
                    first_result(case, arguments, dict.fromkeys(LENGTHS, subnormal))
        for chosen in product(*ranges):
            powers = {
                name: exponent for names, exponent in zip(groups, chosen, strict=True) for name in names
            }
            got, power = first_result(case, arguments, powers), int(np.dot(degrees, chosen))
            wrong = misses(
                got, plain, power, tolerance * sizes, subnormals, sizes * (2**10 if is_gradient else 1)
            )
            assert not wrong.any(), (
                f"{shape} times 2**{chosen}: {got[wrong][0]} for {plain[wrong][0]} * 2**{power}"
            )
