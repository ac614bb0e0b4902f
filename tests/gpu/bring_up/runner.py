"""Runs a folder's tests, and adds a line to the journal before and after each.

Usage: python runner.py folder journal [pattern ...]

It passes over those that the journal has, so a new process goes on where one died.
"""

import faulthandler
import inspect
import itertools
import runpy
import sys
import traceback
from fnmatch import fnmatchcase
from pathlib import Path
from types import SimpleNamespace

import pytest

SECONDS_FOR_A_TEST = 120


def fixtures_in(names):
    return {
        name: value
        for name, value in names.items()
        if inspect.isfunction(value) and hasattr(value, "choices")
    }


def tests_in(names):
    for name, value in names.items():
        if name.startswith("test_"):
            yield name, value, getattr(value, "parameters", [])
        elif name.startswith("Test"):
            for own, _, parameters in tests_in(vars(value)):
                yield f"{name}.{own}", getattr(value(), own), parameters + getattr(value, "parameters", [])


def call(function, given, params, fixtures):
    """`given` gains each fixture as it is made."""
    names = inspect.signature(function).parameters
    for name in names.keys() - given.keys() - {"request"}:
        given[name] = call(
            fixtures[name], given | {"request": SimpleNamespace(param=params.get(name))}, params, fixtures
        )
    return function(**{name: given[name] for name in names})


def cases(path, shared):
    """Each one's name, and the arguments of `call`."""
    names = runpy.run_path(str(path))
    fixtures = shared | fixtures_in(names)
    for name, test, parameters in tests_in(names):
        used = [own for own in inspect.signature(test).parameters if own in fixtures]
        for choices in itertools.product(*(fixtures[own].choices for own in used), *parameters):
            params = {own: param for own, (_, param) in zip(used, choices, strict=False)}
            given = {own: value for _, arguments in choices[len(used) :] for own, value in arguments.items()}
            labels = ",".join(label for label, _ in choices if label is not None)
            yield f"{path.stem}.{name}({labels})", (test, given, params, fixtures)


def main(folder, journal, patterns):
    sys.path.append(str(folder))
    setup = runpy.run_path(str(folder.parent / "conftest.py")) | runpy.run_path(str(folder / "conftest.py"))
    earlier = {line.partition(" ")[2] for line in journal.read_text().splitlines()}

    def record(outcome, name):
        print(outcome, name, flush=True)
        with journal.open("a") as file:
            print(outcome, name, file=file)

    def attempt(name, work):
        record("started", name)
        faulthandler.dump_traceback_later(SECONDS_FOR_A_TEST, exit=True)
        try:
            work()
        except pytest.Skipped:
            return record("skipped", name)
        except Exception:
            traceback.print_exc()
            record("FAILED", name)
            # A fault in a kernel ruins the context for good, and then this ends the process.
            return setup["require_working_device"]()
        return record("passed", name)

    found = []
    for path in sorted(folder.glob("test_*.py"), key=lambda path: (path.stem == "test_large", path)):
        try:
            found += [] if path.name in setup["collect_ignore"] else cases(path, fixtures_in(setup))
        except Exception:
            traceback.print_exc()
            record("FAILED", path.stem)
    # Cases of one name, such as lambdas, are told apart by a number.
    for number, (name, arguments) in enumerate(found):
        is_wanted = not patterns or any(fnmatchcase(name, pattern) for pattern in patterns)
        if is_wanted and f"{name} #{number}" not in earlier:
            attempt(f"{name} #{number}", lambda arguments=arguments: call(*arguments))


if __name__ == "__main__":
    faulthandler.enable()
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
