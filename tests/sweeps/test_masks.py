"""A mask or a unit counts in every argument of every operator, whoever carries it."""

import inspect
import warnings

import astropy.table
import astropy.units
import numpy as np
import pytest
from astropy.utils.masked import Masked
from cases import CASES
from numpy.testing import assert_equal

import tercet


class Variable:
    """Like netCDF's, it is no array, but converts to a masked one."""

    def __init__(self, values, mask):
        self.stored = np.ma.array(values, mask=mask)

    def __array__(self, dtype=None, copy=None):
        return self.stored


def listed(values, mask):
    return [*map(listed, values, mask)] if values.ndim else np.ma.masked if mask else values.item()


CARRIERS = {
    "NumPy": lambda values, mask: np.ma.array(values, mask=mask),
    "astropy": Masked,
    "a variable": Variable,
    "a list": listed,
    "a list of rows": lambda values, mask: list(np.ma.array(values, mask=mask)),
    "a column": lambda values, mask: astropy.table.MaskedColumn(values, mask=mask),
}
FOR_SCALARS = ["NumPy", "astropy", "a list"]


def public_call(case):
    """The function, its arguments, and the names of those that hold numbers."""
    arguments = case.arguments(6, 4, "f8")
    function = getattr(tercet, arguments.get("rule", case.operator.name.replace("logprobs", "logits")))
    arguments = {
        name: arguments[name] for name in inspect.signature(function).parameters if name in arguments
    }
    arguments = {name: value for name, value in arguments.items() if not isinstance(value, str) or value}
    return (
        function,
        arguments,
        [name for name in arguments if np.asarray(arguments[name]).dtype.kind in "biuf"],
    )


every_case = pytest.mark.parametrize("case", [case for case in CASES if not case.operator.forward], ids=str)


@every_case
def test_what_a_mask_hides_is_never_read(case):
    function, arguments, names = public_call(case)
    for name in names:
        values = np.array(arguments[name])
        mask = np.arange(values.size).reshape(values.shape) == values.size // 2
        for carrier in map(CARRIERS.get, CARRIERS if values.ndim else FOR_SCALARS):
            holed = arguments | {name: carrier(values, mask)}
            takes_masks = ("y", "x") if case.operator.name == "integrate" else ("y",)
            if function.__name__.endswith("trapezoid") and name in takes_masks:
                gaps = {"y": np.where(mask, np.nan, arguments["y"])}
                gaps["missing"] = "bridge" if arguments["missing"] == "bridge" else "drop"
                assert_equal(function(**holed), function(**arguments | gaps), name)
            else:
                with pytest.raises((ValueError, TypeError), match=rf"(?i)\b{name}\b.*masked"):
                    function(**holed)


@every_case
def test_a_mask_that_hides_nothing_changes_nothing(case):
    function, arguments, names = public_call(case)
    for name in filter(lambda name: np.ndim(arguments[name]), names):
        values = np.array(arguments[name])
        for carrier in CARRIERS.values():
            carried = carrier(values, np.zeros(values.shape, bool))
            assert_equal(function(**arguments | {name: carried}), function(**arguments), name)


@every_case
def test_units_get_one_warning(case):
    function, arguments, names = public_call(case)
    real = [name for name in names if np.asarray(arguments[name]).dtype.kind == "f"]
    for chosen in [*([name] for name in real), real]:
        with warnings.catch_warnings(record=True, action="always") as seen:
            got = function(**arguments | {name: arguments[name] * astropy.units.km for name in chosen})
        assert [(each.filename, "has units" in str(each.message)) for each in seen] == [(__file__, True)], (
            chosen
        )
        assert_equal(got, function(**arguments))


def test_every_operand_is_in_some_case():
    given = {
        (case.operator.name, name)
        for case in CASES
        for name, value in case.completed(case.arguments(6, 4)).items()
        if value is not None
    }
    operands = {
        (case.operator.name, name)
        for case in CASES
        if not case.operator.forward
        for name in case.operator.operands
    }
    assert operands - given == {("pdist", "y"), ("simpson", "mask")}  # both are refused
