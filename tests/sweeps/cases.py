"""Calls of every operator in the table, put together from the names of its operands and options."""

import inspect
import os
import re
from dataclasses import dataclass

import numpy as np
import pytest

import tercet
from tercet import _native
from tercet._operators import OPERATORS, Operator, Spec
from tercet._operators.sampling import NO_DERIVATIVE

# The slower sweeps take a share of their cases, unless this is set.
IS_THOROUGH = float(os.environ.get("TERCET_TEST_ROUNDS", 1)) > 1


def metric_names():
    with pytest.raises(ValueError, match="one of") as refusal:
        _native.Metric("?")
    listed = re.findall(r"\w+", str(refusal.value).partition("one of")[2].partition("not ")[0])
    return sorted({_native.Metric(name).name for name in listed})


# An operand that isn't named here or in `Case.arguments` is None.
USUAL = {
    **{"p": 2.0, "metric": "minkowski", "compute_mode": "use_mm_for_euclid_dist_if_necessary"},
    **{"k": 2, "largest": False, "has_radius": False, "radius": 0.05},
    **{"seed": 1, "step": 0, "first_row": 0, "num_samples": 2, "replacement": True, "dtype": ""},
    **{"has_samples": False, "logprobs": "filtered", "method": "systematic"},
    **{"rule": "trapezoid", "dim": -1, "missing": "propagate", "tick": 1.0, "unit": 1.0},
    **{"max_gap": np.inf, "interpolation": "linear", "empty": 0.0},
}
# An operator gets each variant whose names it has. A function is given the rows and the width.
VARIANTS = [
    {},
    *({"metric": name} for name in metric_names() if name != "minkowski"),
    *({"p": p} for p in (0.0, 0.9, 1.1, 3.0, np.inf)),
    *(
        {"metric": name, "w": lambda _, width: np.linspace(0.25, 0.5, width)}
        for name in ("l1", "l2", "cosine")
    ),
    {"metric": "seuclidean", "V": lambda _, width: np.linspace(1, 2, width)},
    {"metric": "mahalanobis", "VI": lambda _, width: np.eye(width) + 1 / width},
    {"boxsize": 23.0},
    {"compute_mode": "use_mm_for_euclid_dist"},
    {"k": lambda rows, _: rows - 1, "largest": True},
    {"radius": np.inf},
    {"y": None, "x_mask": lambda rows, _: np.arange(rows) != 1},
    {"y_mask": lambda rows, _: np.arange(rows) != 1},
    {"num_samples": lambda _, width: width},
    {"replacement": False},
    {"num_samples": lambda _, width: width, "replacement": False},
    {"num_samples": lambda _, width: width, "has_samples": True},
    {"logprobs": "raw"},
    {"method": "stratified"},
    {"temperature": 0.0},
    {"top_k": 2},
    {"top_k": lambda _, width: width // 2},
    {"top_p": 0.01},
    {"min_p": lambda rows, _: np.full(rows, 0.5)},
    *(
        {"rule": form + rule, "dim": dim} | spacing
        for form in ("", "cumulative_")
        for rule in ("trapezoid", "simpson")
        for dim, spacing in [(-1, {}), (0, {}), (-1, {"x": None, "dx": 3.0})]
    ),
    *({"rule": f"cumulative_{rule}", "initial": 0.0} for rule in ("trapezoid", "simpson")),
    {"interpolation": "previous"},
    {"interpolation": "log-down"},
    {"max_gap": 0.0, "missing": "drop", "empty": -0.0},
    {"edges": lambda _, width: np.arange(-1.0, 2 * width, 3)},
    {"groups": lambda _, width: np.arange(width) % 2 * 10**12},
    {
        "missing": "bridge",
        "mask": lambda rows, width: np.broadcast_to(np.arange(width) % 5 == 1, (rows, width)),
    },
]
# Tables of wide rows would be too large, or their estimates singular.
MAX_WIDTH = {"haversine": 2, "mahalanobis": 1500}


def table(rows, width, dtype, seed):
    """Whole numbers from 1 to 61. The rows overlap in memory, so that they may be as many as they like."""
    values = np.random.default_rng(seed).integers(1, 62, rows + width - 1).astype(dtype)
    return np.lib.stride_tricks.sliding_window_view(values, width)


@dataclass
class Case:
    operator: Operator
    variant: dict

    def __str__(self):
        settings = (name if callable(value) else f"{name}={value}" for name, value in self.variant.items())
        return " ".join([self.operator.name, *settings])

    @property
    def forward(self):
        return self.operator.forward or self.operator

    def arguments(self, rows, width, dtype="f4", queries=None):
        """The forward pass's, by name. If there are two sides, x has only as many rows as `queries`."""
        operator, metric = self.forward, self.variant.get("metric")
        width = 2 if metric == "haversine" else min(width, MAX_WIDTH.get(metric, width))
        if len(self.variant) == 1:  # enough for an estimate of V or VI
            rows = max(rows, {"seuclidean": 8, "mahalanobis": width + 2}.get(metric, 0))
        first, *others = operator.operands
        given = USUAL | {first: table(rows, width, dtype, 0), "single": dtype == "f4"}
        public = getattr(tercet, operator.name, None)
        if "y" in others and "y" in inspect.signature(public).parameters:
            given["y"] = table(rows, width, dtype, 1)
            if queries and operator.name != "paired" and "y" not in self.variant:
                given["x"] = given["x"][:queries]
        if "rule" in operator.options:
            places = np.arange(rows + width - 1, dtype=dtype)
            given["x"] = np.lib.stride_tricks.sliding_window_view(places, width)
        elif "dim" in operator.options:
            given |= {"x": 2 * np.arange(width, dtype=dtype), "edges": np.array([1.0, 3, 2 * width])}
            given |= {"groups": np.arange(width) * 2 // width, "count": 2}
        given |= {
            name: value(rows, width) if callable(value) else value for name, value in self.variant.items()
        }
        return {name: given.get(name) for name in operator.operands} | {
            name: given[name] for name in operator.options
        }

    def completed(self, arguments, results=None):
        """With what a backward pass also takes. Without the forward pass's `results`, it gets stand-ins."""
        if self.operator is self.forward:
            return arguments
        operands = [arguments[name] for name in self.forward.operands]
        if results is None:
            specs = [
                None if value is None else Spec(np.shape(value), np.asarray(value).dtype.name)
                for value in operands
            ]
            results = [
                np.broadcast_to(np.ones((), s.dtype), s.shape) for s in self.forward.plan(specs, arguments)
            ]
        kept = None if self.forward.keeps is None else results[self.forward.keeps]
        wanted = sum(1 << index for index in range(self.forward.variables) if operands[index] is not None)
        return arguments | {
            "kept": kept,
            "upstream": np.broadcast_to(1.0, results[0].shape),
            "wanted": wanted,
        }

    def run(self, arguments):
        return run(self.operator, arguments)


class SamplerCase(Case):
    def __str__(self):
        return f"WeightedSampler, as {super().__str__()}"

    def run(self, arguments):
        return [tercet.WeightedSampler(arguments["input"]).sample(arguments["num_samples"], 1)]


class IndexCase(Case):
    def __str__(self):
        return f"Index, as {super().__str__()}"

    def run(self, arguments):
        index = tercet.Index(arguments["y"], metric=arguments["metric"], p=arguments["p"])
        index.remove(index.add(arguments["x"])[::2])
        return index.nearest(arguments["x"], arguments["k"])


def run(operator, arguments):
    options = {name: arguments[name] for name in operator.options}
    return operator.run(*(arguments[name] for name in operator.operands), **options)


def _applies(operator, variant):
    lacks_gradient = operator.forward and not _native.Metric(variant.get("metric", "l2")).formula
    lacks_gradient = lacks_gradient or (operator.forward and operator.forward.formula is NO_DERIVATIVE)
    lacks_gradient = lacks_gradient or (operator.forward and variant.get("interpolation") == "log-down")
    if operator.name.startswith("simpson") != variant.get("rule", "").endswith("simpson"):
        return False
    return variant.keys() <= {*operator.operands, *operator.options} and not lacks_gradient


CASES = [
    Case(each, variant) for each in OPERATORS.values() for variant in VARIANTS if _applies(each, variant)
]
# The same work, by the objects that keep what they build.
KEPT_CASES = [
    kind(case.operator, case.variant)
    for kind, name, names in [
        (SamplerCase, "multinomial", {"num_samples"}),
        (IndexCase, "nearest", {"metric", "p"}),
    ]
    for case in CASES
    if case.operator.name == name and case.variant.keys() <= names
]
