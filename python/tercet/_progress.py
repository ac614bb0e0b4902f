"""`progress=`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from . import _native
from ._frameworks import call, library_of
from ._operators import Options

Report: TypeAlias = Callable[[int, int], object]
Progress: TypeAlias = bool | Report | None


def call_reporting(
    progress: Progress, name: str, operands: Sequence[Any], options: Options, out: Any = None
) -> Sequence[Any]:
    if progress is False:
        return call(name, operands, options, out)
    library = library_of(operands) if _is_wanted(progress) else None
    if library and library.name == "dask.array":
        raise ValueError("progress= can't follow a lazy result; use Dask's progress bar when you compute it")
    return reporting(progress, name, partial(call, name, operands, options, out))


def _is_wanted(progress: Progress) -> bool:
    if not (callable(progress) or isinstance(progress, bool | np.bool_ | None)):
        raise TypeError(f"progress must be True, False or a function of (done, total), not {progress!r}")
    return callable(progress) or bool(progress)


def reporting(progress: Progress, name: str, compute: Callable[[], Sequence[Any]]) -> Sequence[Any]:
    if progress is False or not _is_wanted(progress):
        return compute()
    with nullcontext(progress) if callable(progress) else _bar(name) as report:
        _native.report_next(report)
        try:
            results = compute()
        finally:
            unused = _native.report_next(None)
    if unused is not None:
        raise ValueError("progress= can't follow a call that is traced or compiled")
    return results


@contextmanager
def _bar(name: str) -> Iterator[Report]:
    try:
        from tqdm.auto import tqdm
    except ImportError as error:
        raise ImportError("progress=True needs tqdm: pip install 'tercet[progress]'") from error

    with tqdm(desc=name, unit=" pairs", unit_scale=True) as bar:

        def report(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        yield report
