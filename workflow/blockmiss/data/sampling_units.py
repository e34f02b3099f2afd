"""The primary sampling units (PSUs) of a table, as a domain of the whole sample."""

from itertools import combinations

import numpy as np
import pandas as pd

from blockmiss.data.clusters import compute_group_indices
from blockmiss.data.design_summary import (
    ROW_UNIT,
    DesignSummary,
    list_unit_names,
    read_stratum_labels,
    summarize_design,
)
from blockmiss.data.events import format_names
from blockmiss.data.table import Table
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import IntArray


def compute_sampling_units(table: Table) -> tuple[IntArray, IntArray, IntArray]:
    """Return each subject's PSU, each PSU's stratum, and each stratum's PSU count.

    The shapes are (subject_count,), (unit_count,) and (stratum_count,). The indices cover the rows
    of `table`, and the counts the whole sample, of which `table` may be a subset. PSUs are the
    outermost PSU or cluster column within strata, or else the rows.
    """
    stratum_names, unit_names = table.list_role_columns("stratum"), list_unit_names(table)
    whole_row_count = table.frame_origin.row_count
    is_subset = table.source.row_count < whole_row_count
    # A frame with every row describes its own design, even if its strata were merged after reading.
    carried = table.frame_origin.design if table.source.row_count != whole_row_count else None
    if carried and carried.has_columns(stratum_names, unit_names):
        if numbering := _compute_unit_indices(table, carried):
            return numbering
    elif is_subset and not stratum_names and not unit_names:
        subject_count = len(table.index)
        return np.arange(subject_count), np.zeros(subject_count, int), np.array([whole_row_count])

    # Without strata, absent clusters change only the factor n / (n - 1).
    needs_whole_design = bool(stratum_names or table.list_role_columns("psu"))
    numbering = _compute_unit_indices(table, summarize_design(table))
    if numbering is None or (is_subset and needs_whole_design):
        raise InputError(
            f"The table is a subset of the {whole_row_count:,} rows that were read, and the "
            f"stratum or psu roles or values of {format_names(stratum_names + unit_names)} "
            "were set later. Standard errors need the whole design: give the dictionary to "
            "`read_table` and select rows of its result, or keep all rows and set the other "
            "rows' weights to 0."
        )
    return numbering


def _compute_unit_indices(
    table: Table, summary: DesignSummary
) -> tuple[IntArray, IntArray, IntArray] | None:
    """Return None if `table` has a stratum, or more PSUs in one, than `summary` counts."""
    stratum_names = table.list_role_columns("stratum")
    strata = compute_group_indices(table, stratum_names)
    unit_name = _select_outermost_unit(table, summary)
    if unit_name == ROW_UNIT:
        units: IntArray = np.arange(len(strata))
    else:
        units = compute_group_indices(table, [*stratum_names, unit_name])
    unit_strata = strata[np.unique(units, return_index=True)[1]]
    labels = read_stratum_labels(table).iloc[np.unique(strata, return_index=True)[1]]
    counts = pd.Series(summary.unit_counts[unit_name], dtype=int)
    stratum_sizes = counts.reindex(labels, fill_value=0).to_numpy()
    if (stratum_sizes < np.bincount(unit_strata)).any():
        return None
    return units, unit_strata, stratum_sizes


def _select_outermost_unit(table: Table, summary: DesignSummary) -> str:
    """Return the PSU or cluster column in whose units all others are nested."""
    names = list_unit_names(table)
    if not names:
        return ROW_UNIT
    for name in names:
        if all(name in summary.outer_names[other] for other in names if other != name):
            return name
    first, second = next(
        (first, second)
        for first, second in combinations(names, 2)
        if first not in summary.outer_names[second] and second not in summary.outer_names[first]
    )
    raise InputError(
        f"{first!r} has the role `{table.get_entry(first).role}` and {second!r} the role "
        f"`{table.get_entry(second).role}`, but neither is nested in the other: they are crossed, "
        f"or "
        "the inner one's labels restart in each outer unit. Standard errors use one unit, the "
        "outermost. In the dictionary, give the other column the role `none`."
    )
