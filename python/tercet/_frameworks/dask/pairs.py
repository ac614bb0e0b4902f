"""What the distance functions share: a checked call, and its tasks, one for each pair of blocks."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from ... import _native
from ..._convert import as_array
from ..._operators import OPERATORS, Options
from ..._operators.distance import sizes
from ..._operators.operator import ShapeMismatch, float_type
from .covariance import Estimate, estimated
from .graph import Place, each_block
from .operands import (
    Chunks,
    are_single,
    as_operand,
    chunked,
    common,
    row_chunks,
    spec,
    stand_in,
    typed,
    unless_lazy,
)

ANY_MODE = "use_mm_for_euclid_dist_if_necessary"

# Runs a distance operator on some rows: takes its name, x, y or None, and its own options by name.
Run = Callable[..., Sequence[Any]]


class Pairs:
    """Without y, the pairs are among the rows of x."""

    def __init__(self, name: str, operands: Sequence[Any], options: Options) -> None:
        self.operator = OPERATORS[name]
        operands, options = self.operator.prepare(None, operands, options)
        x, y, *given = operands
        sides = [
            as_operand(x, "x"),
            *([] if y is None and name not in ("cdist", "paired") else [as_operand(y, "y")]),
        ]
        self.x, self.y, self.has_y = sides[0][0], sides[-1][0], len(sides) == 2
        given = [
            value if value is None else as_operand(value, argument)[0]
            for value, argument in zip(given, self.operator.operands[2:], strict=True)
        ]
        # The metric's own arrays, and a search's masks.
        self.given, self.masks = given[:4], given[4:]
        options = options | {"single": are_single(sides)}
        if name == "paired":
            self.operator.plan([*(spec(stand_in(side)) for side in (self.x, self.y)), *[None] * 4], options)
            self.x, self.y = self.x[..., None, :], self.y[..., None, :]
        self._check(options)
        if self.masks and not self.has_y and self.masks[0] is not None:
            x_mask, y_mask = self.masks
            self.masks[1] = x_mask if y_mask is None else np.logical_and(x_mask, y_mask)
        self.options = typed(self.operator, options)
        self.dtype = np.dtype(float_type(options))
        x_chunks, y_chunks = row_chunks(self.x), row_chunks(self.y)
        self.batch, self.rows, self.columns = common(x_chunks[:-1], y_chunks[:-1]), x_chunks[-1], y_chunks[-1]

    def _try(self, options: Options, x_shape: Sequence[int], y_shape: Sequence[int], *masks: Any) -> None:
        y = stand_in(self.y, y_shape) if self.has_y else None
        self.operator.run(stand_in(self.x, x_shape), y, *map(unless_lazy, (*self.given, *masks)), **options)

    def _check(self, options: Options) -> None:
        """Has the native module refuse stand-ins, with either the wrong shapes or no pairs."""
        x, y = self.x.shape, self.y.shape
        try:
            sizes([*map(spec, (self.x, self.y, *self.given, *self.masks))])
        except ShapeMismatch:
            self._try(options, x, y, *self.masks)
            raise
        if self.operator.name != "within":
            self._try(options, (0, *x[-2:]), y[-2:])
        elif len(x) == len(y) == 2:
            self._try(options, (0, x[1]), y)
        else:
            self._try(options, x, y)
        if isinstance(self.given[2], np.ndarray) and self.x.size and self.y.size:
            row = stand_in(self.x, (1, x[-1]))  # VI is factorised only if there is a pair
            OPERATORS["cdist"].run(row, row, *self.given, p=2.0, metric="mahalanobis", compute_mode=ANY_MODE)

    def _estimate(self, x: Any, y: Any, y_mask: Any) -> Any:
        argument = _native.Metric(self.options["metric"]).estimated
        is_given = any(value is not None for value in self.given)
        is_empty = 0 in (x.size, y.size, self.options.get("k"))
        if argument is None or is_given or is_empty:
            return None
        batch = tuple(map(sum, self.batch))
        if self.operator.name == "paired":
            x, y, batch = x.reshape(-1, x.shape[-1]), y.reshape(-1, y.shape[-1]), ()
        is_of_both = self.operator.name in ("cdist", "paired")
        sides = {"x": x, "y": y} if is_of_both else {"y" if self.has_y else "x": y}
        if sum(side.shape[-2] for side in sides.values()) <= (1 if argument == "V" else x.shape[-1]):
            # Too few rows, unless there are no pairs. Queries don't count, and may be many.
            queries = x.shape[-2] if "x" in sides else 1
            shapes = (*x.shape[:-2], queries, x.shape[-1]), y.shape
            self._try(
                self.options, *(self.x.shape, self.y.shape) if self.operator.name == "paired" else shapes
            )
            return None
        return estimated(argument, sides, y_mask, batch)

    def each(self, label: str, function: Callable[..., Any], chunks: Chunks, dtype: Any) -> Any:
        """The array of `function(run, place, x, y)`. The chunks are the batch's, x's rows' and y's."""
        *batch, rows, columns = chunks
        x, y = chunked(self.x, (*batch, rows, None)), chunked(self.y, (*batch, columns, None))
        *batch_axes, row_axis, column_axis = range(len(chunks))
        masks = [
            (None if mask is None else chunked(mask, (*batch, along)), [*batch_axes, axis])
            for mask, along, axis in zip(self.masks, (rows, columns), (row_axis, column_axis), strict=False)
        ]
        shared = {name: self.options[name] for name in ("p", "metric", "single")}
        return each_block(
            label,
            partial(_on_blocks, function, shared, "y" if self.has_y else "x"),
            chunks,
            dtype,
            (x, [*batch_axes, row_axis, None]),
            (y, [*batch_axes, column_axis, None]),
            (self._estimate(x, y, masks[1][0] if masks else None), batch_axes),
            *(
                (None if value is None else chunked(value, [None, None]), [None, None])
                for value in self.given
            ),
            *masks,
        )


def _on_blocks(
    function: Callable[..., Any],
    options: Options,
    y_name: str,
    place: Place,
    x: Any,
    y: Any,
    estimate: Estimate | None,
    *given: Any,
) -> Any:
    def run(name: str, x: Any, y: Any, **own: Any) -> Sequence[Any]:
        operate = partial(OPERATORS[name].run, **options, **own)
        if estimate is None:
            return operate(x, y, *given)
        if name == "paired":
            return operate(*estimate.operands((), (), x, y))
        batch = tuple(span.stop - span.start for span in place[:-2])
        masks = [
            mask if mask is None else np.broadcast_to(as_array(mask, argument)[0], batch + mask.shape[-1:])
            for mask, argument in zip(given[4:], OPERATORS[name].row_masks, strict=True)
        ]
        x, y = (rows if rows is None else np.broadcast_to(rows, batch + rows.shape[-2:]) for rows in (x, y))
        items = [
            operate(
                *estimate.operands(batch, item, x[item], None if y is None else y[item]),
                *(mask if mask is None else mask[item] for mask in masks),
            )
            for item in np.ndindex(*batch)
        ]
        if not batch:
            return items[0]
        return [np.stack(each).reshape(batch + each[0].shape) for each in zip(*items, strict=True)]

    return function(run, place, as_array(x, "x")[0], as_array(y, y_name)[0])
