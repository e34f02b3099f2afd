"""Inference of a clean column's variable type, or of the reason why it is not modelled."""

from dataclasses import replace
from typing import Any

import numpy as np

from blockmiss.data.cleaning import MAX_LEVEL_COUNT
from blockmiss.data.column import Column
from blockmiss.data.dictionary import Entry
from blockmiss.data.events import LogEntry
from blockmiss.data.variable import Variable
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import Float64Array

CONSTANT_COLUMN_REASON = "not modelled: it has one value"
# Undeclared integers with more distinct values are continuous.
_MAX_ORDINAL_LEVEL_COUNT = 10
# A continuous column usually shows more distinct values within this prefix, which saves a sort.
_PREFIX_LENGTH = 64
_MAX_VALUE_COUNT_BY_TYPE = {"binary": 2, "tickbox": 1}


def infer_variable(column: Column) -> Variable | LogEntry:
    """Return the variable of `column`, or a log entry with the reason why it has none."""
    name, entry, missing_count = str(column.name), column.entry, len(column.missing_indices)
    if column.exclusion_reason:
        return LogEntry(name, f"not modelled: {column.exclusion_reason}", missing_count)
    if column.is_empty.all():
        return LogEntry(name, "not modelled: nothing is observed", missing_count)

    observed = column.numbers.compress(~column.is_empty)
    distinct = _find_distinct_values(column, observed)
    if len(distinct) == 1 and not (entry.type == "tickbox" and missing_count):
        hint = " (type `tickbox` reads its blanks as no)" if missing_count else ""
        return LogEntry(name, CONSTANT_COLUMN_REASON + hint, missing_count)
    if len(distinct) > _MAX_VALUE_COUNT_BY_TYPE.get(entry.type, np.inf):
        raise InputError(
            f"Column {name!r} has {len(distinct)} values, too many for the type `{entry.type}`. "
            "Declare its missing_codes in the dictionary, or change the type."
        )
    if entry.role == "stratum" and len(distinct) > MAX_LEVEL_COUNT:
        reason = "not modelled: there are too many strata to predict from"
        return LogEntry(name, reason, missing_count)

    predictor: Any = entry.predictor or ("always" if entry.role else "")
    variable = Variable(
        name,
        category=entry.category,
        predictor=predictor,
        only_if=entry.condition,
        otherwise=entry.otherwise,
        derived=entry.derived,
    )
    is_binary = len(distinct) == 2 and entry.type != "continuous"
    is_declared_nominal = entry.type in ("categorical", "tickbox") or entry.role == "stratum"
    if column.has_levels or is_binary or is_declared_nominal:
        return _add_levels(variable, column, distinct)
    has_few_integers = len(distinct) <= _MAX_ORDINAL_LEVEL_COUNT and _is_integer(distinct)
    if entry.type == "ordinal" or (not entry.type and has_few_integers):
        variable = replace(variable, kind="ordinal", levels=tuple(distinct.tolist()))
    return _add_scale_and_support(variable, entry, observed)


def _find_distinct_values(column: Column, observed: Float64Array) -> Float64Array:
    """Return the sorted distinct `observed` values, or only enough to show a continuous column."""
    entry = column.entry
    if not column.has_levels and entry.type in ("", "continuous") and entry.role != "stratum":
        distinct = np.unique(observed[:_PREFIX_LENGTH])
        if len(distinct) > _MAX_ORDINAL_LEVEL_COUNT:
            return distinct
    return np.unique(observed)


def _add_levels(variable: Variable, column: Column, distinct: Float64Array) -> Variable:
    """Make `variable` binary or categorical. `distinct` has numbers, or level indices."""
    if column.has_levels:
        levels = column.values.cat.categories[distinct.astype(int)].tolist()
    else:
        levels = distinct.tolist()
    if column.entry.type == "tickbox":
        levels = [_get_unticked_level(levels[0]), *levels]
    kind: Any = "binary" if len(levels) == 2 else "categorical"
    return replace(variable, kind=kind, levels=tuple(levels))


def _add_scale_and_support(variable: Variable, entry: Entry, observed: Float64Array) -> Variable:
    """Give a numeric `variable` its mean, standard deviation, bounds and integrality."""
    observed_minimum = observed.min()
    magnitude = max(observed.max(), -observed_minimum)  # keeps squares finite in any unit
    relative = observed / magnitude
    minimum, maximum = entry.minimum, entry.maximum
    # A nonnegative variable stays so, unless its declared bounds say otherwise.
    if minimum is None and (maximum is None or maximum > 0) and observed_minimum >= 0:
        minimum = 0.0
    has_integer_in_bounds = (
        minimum is None or maximum is None or bool(np.ceil(minimum) <= np.floor(maximum))
    )
    is_integer = _is_integer(observed[:_PREFIX_LENGTH]) and _is_integer(observed)
    return replace(
        variable,
        center=float(relative.mean() * magnitude),
        scale=float(relative.std() * magnitude),
        minimum=minimum,
        maximum=maximum,
        whole=is_integer and has_integer_in_bounds,
    )


def _is_integer(values: Float64Array) -> bool:
    return bool((values == np.rint(values)).all())


def _get_unticked_level(ticked_level: Any) -> Any:
    if isinstance(ticked_level, str):
        return "not ticked"
    return not ticked_level if isinstance(ticked_level, bool) else float(ticked_level == 0)
