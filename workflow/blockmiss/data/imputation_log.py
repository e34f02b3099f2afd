"""The log of one imputation: the automatic decisions, and the cells that stay empty."""

from collections.abc import Iterator

import numpy as np

from blockmiss.data.dataset import ImputedValues
from blockmiss.data.encoded_table import EncodedTable
from blockmiss.data.evaluation import evaluate_imputation
from blockmiss.data.events import LogEntry
from blockmiss.data.expressions import Lookup


def list_log_entries(encoded: EncodedTable, imputed: ImputedValues) -> list[LogEntry]:
    """Return `encoded.log_entries`, and entries for the cells that `imputed` leaves empty.

    They are in column order. A cell that is declared not to apply is not reported.
    """
    lookup = evaluate_imputation(encoded, imputed)
    log_entries = [
        *encoded.log_entries,
        *_report_rule_variables(encoded, lookup),
        *_report_unmodelled_columns(encoded, lookup),
        *_report_design_variables(encoded),
    ]
    column_indices = {name: i for i, name in enumerate(encoded.table.source.names_by_string)}
    return sorted(log_entries, key=lambda entry: column_indices.get(entry.variable, -1))


def _report_rule_variables(encoded: EncodedTable, lookup: Lookup) -> Iterator[LogEntry]:
    """Report detected skip patterns, and rules that depend on a cell that stays missing."""
    for name, rule in encoded.constraints.logic.rules.items():
        if name not in encoded.variable_indices:
            continue
        cells, is_writable = lookup(name), encoded.columns[name].is_writable
        if reason := encoded.schema.reasons.get(name):
            yield LogEntry(name, reason, int(np.isnan(cells.values[is_writable]).sum()))
        elif empty_count := int((is_writable & cells.is_missing).sum()):
            reason = f"left empty where it needs {', '.join(rule.dependencies)}"
            yield LogEntry(name, reason, empty_count)


def _report_unmodelled_columns(encoded: EncodedTable, lookup: Lookup) -> Iterator[LogEntry]:
    """Report the columns that a training table's schema does not model."""
    table, schema = encoded.table, encoded.schema
    logged_names = {entry.variable for entry in encoded.log_entries}
    for name, label in table.source.names_by_string.items():
        if name not in schema.reasons or name in logged_names or name in encoded.variable_indices:
            continue
        if name not in encoded.columns:
            empty_count = table.read_raw_column(label).isna().sum()
        elif name in table.rule_graph.rules and name not in schema.constants:
            empty_count = np.isnan(lookup(name).values[encoded.columns[name].missing_indices]).sum()
        else:
            continue
        if empty_count:
            yield LogEntry(name, schema.reasons[name], int(empty_count))


def _report_design_variables(encoded: EncodedTable) -> Iterator[LogEntry]:
    for name in encoded.table.design_variables:
        if name in encoded.variable_indices:
            column = encoded.columns[name]
            if empty_count := int(column.is_empty.sum()):
                yield LogEntry(name, f"not imputed: it is the {column.entry.role}", empty_count)
