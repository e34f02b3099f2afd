"""Errors for inputs that have two plausible readings with different regression results."""

from collections.abc import Sequence

import numpy as np

from blockmiss.data.column import Column, exclude_declared_values
from blockmiss.data.detection.codes import find_codes
from blockmiss.data.detection.conventions import (
    Conventions,
    compile_pattern,
    format_code,
    select_conventions,
)
from blockmiss.data.detection.roles import find_repeated_ids, find_survey_design
from blockmiss.data.dictionary import NO_CODES, NO_ROLE
from blockmiss.data.table import Table
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import Float64Array

# The variables against which a candidate design variable is tested. Their pairs are tested too.
_MAX_TESTED_VARIABLE_COUNT = 20


def require_unambiguous_model_inputs(table: Table, variable_names: Sequence[str]) -> None:
    """Raise InputError if a model of `variable_names` depends on a reading that is undeclared.

    The message has one line for each doubtful missing code, evident survey weight or repeated
    subject ID, with the setting that selects each reading. Only the model's variables and columns
    named like design variables are read, so `table` should still have all its columns.
    """
    conventions = select_conventions(table.source.names)
    model_names = sorted(set(variable_names))
    problems, tested_variables = [], list[Float64Array]()
    for name in model_names:
        column = table.read_column(table.source.names_by_string[name])
        if column.exclusion_reason or column.is_empty.all():
            continue
        if len(tested_variables) < _MAX_TESTED_VARIABLE_COUNT:
            tested_variables.append(column.numbers)
        if codes := _find_doubtful_codes(table, column, conventions):
            problems.append(_describe_codes(column, codes))

    # A variable of the model is the user's covariate, whatever else it could be.
    names = [name for name in _list_undeclared_columns(table) if name not in model_names]
    if not table.list_role_columns("weight"):
        roles = find_survey_design(table, names, conventions, lambda: tested_variables)
        problems += [_describe_survey_design(roles)] if roles else []
    if not (table.list_role_columns("cluster") or table.list_role_columns("psu")):
        ids = find_repeated_ids(table, names, conventions, lambda: tested_variables)
        problems += [_describe_repeated_ids(table, ids)] if ids else []
    if problems:
        raise InputError(f"{table.source.display_name}: " + "\n".join(problems))


def _list_undeclared_columns(table: Table) -> list[str]:
    """List the columns that have no declared role, and that the user has not left out."""
    return [
        name
        for name in table.source.names_by_string
        if not (
            (entry := table.get_entry(name)).role or entry.has_no_role or entry.type == "ignore"
        )
        and name != table.id
        and name not in table.excluded_names
    ]


def _find_doubtful_codes(table: Table, column: Column, conventions: Conventions) -> list[float]:
    entry = column.entry
    is_declared = NO_CODES in entry.missing_codes or not table.detects_missing_codes or entry.role
    is_converted_date = column.raw.dtype.kind in "mM"
    if is_declared or is_converted_date or column.has_levels or entry.type == "categorical":
        return []
    details = table.source.get_column_metadata(column.name)
    codes = find_codes(column.numbers, conventions)
    labelled_codes = [
        code
        for code, label in details.value_labels.items()
        if not isinstance(code, str)
        and any(
            compile_pattern(key).match(label) for key in ("missing_words", "inapplicable_words")
        )
        and (column.numbers == code).any()
    ]
    candidates = sorted({*codes.evident, *codes.doubtful, *labelled_codes})
    return exclude_declared_values(candidates, entry, details)


def _describe_codes(column: Column, codes: list[float]) -> str:
    formatted = list(map(format_code, codes))
    declared = column.entry.missing_codes
    return (
        f"column {column.name!r} has {', '.join(formatted)} in "
        f"{np.isin(column.numbers, codes).sum():,} rows, which may be a missing code. In the "
        f"dictionary, set its missing_codes to `{'; '.join([*declared, *formatted])}` if so, or to "
        f"`{'; '.join([*declared, NO_CODES])}` if the values are real."
    )


def _describe_survey_design(roles: dict[str, str]) -> str:
    weights = [name for name, role in roles.items() if role == "weight"]
    quoted_weights = ", ".join(map(repr, weights))
    units = "".join(
        f", and {name!r} the role `{role}`" for name, role in roles.items() if role != "weight"
    )
    subject = "it" if len(weights) == 1 else "one of them"
    return (
        f"column {quoted_weights} looks like a survey weight. In the dictionary, give {subject} "
        f"the role `weight`{units} for a weighted analysis, or give {quoted_weights} the role "
        f"`{NO_ROLE}` for an unweighted one."
    )


def _describe_repeated_ids(table: Table, ids: list[str]) -> str:
    cells = table.read_raw_column(table.source.names_by_string[ids[0]])
    return (
        f"column {ids[0]!r} looks like a repeated ID, with {cells.nunique():,} values in "
        f"{cells.count():,} rows. In the dictionary, give it the role `cluster` if rows with one "
        f"value belong together, or give {', '.join(map(repr, ids))} the role `{NO_ROLE}` if all "
        "rows are independent."
    )
