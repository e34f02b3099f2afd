"""Inference of a table's schema, with detection of skip patterns and cluster-level variables."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from blockmiss.data.clusters import find_cluster_level_names
from blockmiss.data.column import Column
from blockmiss.data.dataset import Dataset
from blockmiss.data.detection.skips import SkipPattern, find_skip_patterns, format_only_if
from blockmiss.data.dictionary import ALWAYS
from blockmiss.data.events import LogEntry
from blockmiss.data.inference import CONSTANT_COLUMN_REASON
from blockmiss.data.schema import Schema
from blockmiss.data.table import Table
from blockmiss.numerics.arrays import Float64Array


def infer_schema(
    table: Table,
    columns: Mapping[str, Column],
    dataset: Dataset,
    exclusions: Iterable[LogEntry],
    *,
    detect_skips: bool,
) -> Schema:
    """Return the schema of `table`, whose `columns` were encoded as `dataset`.

    `exclusions` say why the other columns are not modelled. With `detect_skips`, the schema's
    dictionary also has a condition for each undeclared skip pattern.
    """
    skip_patterns = find_undeclared_skips(table, dataset, dataset.names) if detect_skips else {}
    modelled_names = set(dataset.names)
    reasons = {e.variable: e.reason for e in exclusions if e.variable not in modelled_names}
    return Schema(
        variables=tuple(dataset.variables),
        dictionary=declare_skip_patterns(table, skip_patterns).dictionary,
        ranges={
            variable.name: _compute_range(columns[variable.name].numbers)
            for variable in dataset.variables
            if not variable.has_classes
        },
        within_clusters=tuple(sorted(find_cluster_level_names(table, dataset))),
        reasons=reasons | {name: format_skip_reason(p) for name, p in skip_patterns.items()},
    )


def find_undeclared_skips(
    table: Table, dataset: Dataset, names: Iterable[str], excluded_filters: Iterable[str] = ()
) -> dict[str, list[SkipPattern]]:
    """Return the skip patterns of those `names` that are neither derived nor `only_if: always`.

    No design variable, and none of `excluded_filters`, is a filter variable.
    """
    entries = {name: table.get_entry(name) for name in names}
    questions = [name for name, e in entries.items() if e.only_if != ALWAYS and not e.derived]
    excluded_filters = [*excluded_filters, *table.design_variables]
    return find_skip_patterns(dataset, table.rule_graph, questions, excluded_filters)


def declare_skip_patterns(table: Table, skip_patterns: Mapping[str, list[SkipPattern]]) -> Table:
    """Return `table` with `skip_patterns` added to the conditions of its dictionary."""
    return table.add_conditions({name: format_only_if(p) for name, p in skip_patterns.items()})


def format_skip_conditions(patterns: list[SkipPattern]) -> str:
    return " or ".join(pattern.skip_condition for pattern in patterns)


def format_skip_reason(patterns: list[SkipPattern], consequence: str = "") -> str:
    """Return the log's reason for a variable's `patterns`. `consequence` is a further sentence."""
    return (
        f"not imputed where {format_skip_conditions(patterns)}, since it is not observed there"
        f"{f'. {consequence}' if consequence else ''} "
        "(`only_if: always` in the dictionary imputes it)"
    )


def find_constants(
    columns: Mapping[str, Column], log_entries: Iterable[LogEntry], min_subjects: int
) -> dict[str, Any]:
    """Return the value of each complete, constant column with at least `min_subjects` subjects.

    The blank cells of an incomplete one may mean "no", so its value is never copied to them.
    """
    observed_values = {
        entry.variable: columns[entry.variable].values.dropna()
        for entry in log_entries
        if entry.reason.startswith(CONSTANT_COLUMN_REASON) and not entry.cells_left
    }
    return {
        name: values.iloc[:1].tolist()[0]
        for name, values in observed_values.items()
        if len(values) >= min_subjects
    }


def _compute_range(numbers: Float64Array) -> tuple[float, float]:
    return float(np.fmin.reduce(numbers)), float(np.fmax.reduce(numbers))
