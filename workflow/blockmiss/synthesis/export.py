"""Export of a synthetic dataset to data files and a dictionary."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from blockmiss.data.dictionary import NO_CODES
from blockmiss.data.frames import append_otherwise_level, parse_otherwise_value
from blockmiss.data.variable import Variable
from blockmiss.formats.source import ColumnMetadata, Source
from blockmiss.formats.spreadsheet import write_csv
from blockmiss.formats.tables import write_table
from blockmiss.synthesis.copula.rules import build_rule_graph
from blockmiss.synthesis.datasets import Twin

# The dictionary columns that declare a rule. Each is also a field of `Variable`.
_RULE_COLUMNS = ("only_if", "otherwise", "derived")


def export_dataset(
    synthetic_dataset: Twin, labels: Mapping[str, Any], output_directory: Path, extension: str
) -> None:
    """Write the complete table, one table for each missingness mechanism, and dictionary.csv.

    `labels` maps a column name to its `label` and its `value_labels`, a list of (code, text) pairs.
    """
    variables = [append_otherwise_level(variable) for variable in synthetic_dataset.truth.variables]
    details = {
        variable.name: _build_details(variable, labels.get(variable.name, {}))
        for variable in variables
    }
    frames = {"complete": synthetic_dataset.complete}
    frames |= {name: synthetic_dataset.masked(name) for name in synthetic_dataset.masks}
    for name, frame in frames.items():
        source = Source.from_frame("", frame, column_metadata=details)
        write_table(frame, output_directory / f"{name}.{extension}", source)
    write_csv(_build_dictionary(variables, details), output_directory / "dictionary.csv")


def _build_details(variable: Variable, column_labels: Mapping[str, Any]) -> ColumnMetadata:
    """Return the label of `variable`, and the value labels of the codes that it can take."""
    codes = (*variable.levels, parse_otherwise_value(variable))
    value_labels = {
        code: text for code, text in column_labels.get("value_labels", ()) if code in codes
    }
    return ColumnMetadata(label=column_labels.get("label", ""), value_labels=value_labels)


def _build_dictionary(
    variables: list[Variable], details: Mapping[str, ColumnMetadata]
) -> pd.DataFrame:
    """Return one row for each variable. Rules that the generator did not apply are omitted."""
    rules = build_rule_graph(variables).rules
    rows = []
    for variable in variables:
        has_rule = variable.name in rules
        value_labels = details[variable.name].value_labels
        rows.append(
            {
                "variable": variable.name,
                "type": variable.kind,
                "missing_codes": NO_CODES,
                **{key: getattr(variable, key) if has_rule else "" for key in _RULE_COLUMNS},
                "label": details[variable.name].label,
                "values": "; ".join(f"{code} = {text}" for code, text in value_labels.items()),
            }
        )
    return pd.DataFrame(rows)
