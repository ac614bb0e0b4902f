"""As much of pytest as the GPU tests use, for a machine that can't install it."""

import re
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from types import SimpleNamespace


class Skipped(Exception):
    pass


def importorskip(name):
    if find_spec(name) is None:
        raise Skipped(name)
    return import_module(name)


def fixture(function=None, *, params=None, ids=None):
    if function is None:
        return lambda function: fixture(function, params=params, ids=ids)
    function.choices = [(None, None)] if params is None else [(ids(param), param) for param in params]
    return function


def _parametrize(names, values, ids=None):
    """Adds to `parameters` a list of choices, each a label and some arguments."""
    values = list(values)
    labels = ids if isinstance(ids, list) else map(ids or _label, values)
    arguments = [{names: v} if isinstance(names, str) else dict(zip(names, v, strict=True)) for v in values]

    def add(test):
        test.parameters = [*getattr(test, "parameters", []), list(zip(labels, arguments, strict=True))]
        return test

    return add


def _label(value):
    return (
        "-".join(map(_label, value)) if isinstance(value, tuple) else getattr(value, "__name__", str(value))
    )


@contextmanager
def raises(kinds, match=""):
    caught = SimpleNamespace()
    try:
        yield caught
    except kinds as error:
        caught.type, caught.value = type(error), error
    else:
        raise AssertionError(f"{kinds} was not raised")
    assert re.search(match, str(caught.value)), f"{match!r} is not in {caught.value!r}"


mark = SimpleNamespace(parametrize=_parametrize, filterwarnings=lambda _: lambda test: test)
