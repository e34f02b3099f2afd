"""`blockmiss init`: summarize a table, and write a config and a dictionary for the user to edit."""

from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from blockmiss.commands.terminal import LOCAL_CONFIG
from blockmiss.data.dataset import Dataset
from blockmiss.data.detection.proposals import Proposal, propose_dictionary
from blockmiss.data.dictionary import COLUMNS, SETTING_COLUMNS, Entry
from blockmiss.data.table import Table
from blockmiss.errors import InputError
from blockmiss.formats.files import write_text
from blockmiss.formats.spreadsheet import write_csv
from blockmiss.synthesis.clustering import suggest_cluster_count

_CONFIG_PATH = Path(LOCAL_CONFIG)
_DICTIONARY_PATH = Path("dictionary.csv")
# Of larger inputs only the first rows are read, so that init stays quick on a login node.
_MAX_FULL_READ_BYTES = 200_000_000
# The cells in those first rows: 160 MB as float64.
_PARTIAL_READ_CELL_COUNT = 20_000_000
# The items of one finding that fit on about two lines of a terminal.
_MAX_LISTED_COUNT = 8
# Enough synthetic datasets to rank the single imputation methods.
_REPLICATE_COUNT = 20
# A user who gave a formula wants the regression, and only a first look at that ranking.
_REGRESSION_REPLICATE_COUNT = 2

_CONFIG_TEMPLATE = """\
# Only what differs from the defaults. `blockmiss defaults` prints every setting.
{sections}clusters: {clusters} # suggested by the dendrogram of a subsample
replicates: {replicates} # synthetic datasets on which methods are compared; 2 gives a first look
"""


def initialize_project(cohort: dict[str, Any], regression: dict[str, Any]) -> list[str]:
    """Write the two files for the config sections given, and return the lines to print."""
    for path in (_CONFIG_PATH, _DICTIONARY_PATH):
        if path.exists() or path.is_symlink():
            raise InputError(
                f"{path} exists, and init never overwrites. Move it, or use another directory."
            )
    table, is_partial = _open_table(cohort)
    if regression:
        from blockmiss.analysis.formula.parsing import parse_formula

        table.require_columns(parse_formula(regression["formula"]).variable_names, "the formula")
    proposal = propose_dictionary(table)
    if len(proposal.data.variables) < 2:
        raise InputError(
            f"{table.source.display_name} has fewer than two variables that vary. Check "
            "`separator` and `header_row`."
        )
    _write_dictionary(table, proposal, is_partial)
    _write_config(cohort, regression, suggest_cluster_count(proposal.data))
    return [
        *table.source.notes,
        f"{table.source.display_name}: {_describe_dataset(proposal.data, is_partial)}",
        *_describe_findings(proposal),
        f"Wrote {_CONFIG_PATH} and {_DICTIONARY_PATH}. Check them, then: blockmiss run",
    ]


def _open_table(cohort: dict[str, Any]) -> tuple[Table, bool]:
    """Return the table of the `cohort` section, and whether it has only the first rows."""
    files = [file for path in map(Path, cohort["path"]) for file in (path, *path.rglob("*"))]
    if sum(file.stat().st_size for file in files if file.is_file()) < _MAX_FULL_READ_BYTES:
        return Table.from_files(**cohort), False
    column_count = len(Table.from_files(**cohort, first_rows=1).source.names)
    return Table.from_files(**cohort, first_rows=_PARTIAL_READ_CELL_COUNT // column_count), True


def _write_dictionary(table: Table, proposal: Proposal, is_partial: bool) -> None:
    rows = [
        {"variable": name}
        | _format_entry(entry, is_partial)
        | {"label": table.source.get_column_metadata(name).label, "note": proposal.notes[name]}
        | proposal.summaries[name]
        for name, entry in proposal.dictionary.items()
    ]
    write_csv(pd.DataFrame(rows, columns=COLUMNS), _DICTIONARY_PATH)


def _format_entry(entry: Entry, is_partial: bool) -> dict[str, Any]:
    settings = {key: getattr(entry, key) for key in SETTING_COLUMNS}
    if is_partial and entry.type in ("binary", "ordinal"):
        settings["type"] = ""  # later rows may have more distinct values
    return {
        key: "; ".join(value) if isinstance(value, tuple) else value
        for key, value in settings.items()
    }


def _write_config(cohort: dict[str, Any], regression: dict[str, Any], cluster_count: int) -> None:
    paths = cohort["path"]
    inputs = {"path": paths if len(paths) > 1 else paths[0], "dictionary": str(_DICTIONARY_PATH)}
    sections = {"cohort": cohort | inputs} | ({"regression": regression} if regression else {})
    text = _CONFIG_TEMPLATE.format(
        sections=yaml.safe_dump(sections, sort_keys=False, allow_unicode=True, width=1000),
        clusters=cluster_count,
        replicates=_REGRESSION_REPLICATE_COUNT if regression else _REPLICATE_COUNT,
    )
    write_text(_CONFIG_PATH, text)


def _describe_dataset(data: Dataset, is_partial: bool) -> str:
    type_counts = Counter(variable.kind for variable in data.variables).most_common()
    return (
        f"{'the first ' if is_partial else ''}{data.subject_count:,} subjects; "
        f"{', '.join(f'{count:,} {kind}' for kind, count in type_counts)} variables; "
        f"{data.missing_rates.mean():.0%} missing."
    )


def _describe_findings(proposal: Proposal) -> list[str]:
    def list_setting(key: str, template: str) -> list[str]:
        return [
            template.format(name, ", ".join(value) if isinstance(value, tuple) else value)
            for name, entry in proposal.dictionary.items()
            if (value := getattr(entry, key))
        ]

    reported_names = {*proposal.data.names, *proposal.errors}
    findings = {
        "Passed through unmodelled": [
            name
            for name, entry in proposal.dictionary.items()
            if name not in reported_names and not entry.role
        ],
        "Missing codes proposed": list_setting("missing_codes", "{} ({})"),
        "Not-applicable codes proposed": list_setting("not_applicable_codes", "{} ({})"),
        "Skips proposed": list_setting("only_if", "{} (only if {})"),
        "Derived variables proposed": list_setting("derived", "{} = {}"),
        "Design variables proposed": list_setting("role", "{} ({})"),
        "To settle before a run": list(proposal.errors.values()),
    }
    return [_format_finding(heading, items) for heading, items in findings.items() if items]


def _format_finding(heading: str, items: list[str]) -> str:
    unlisted_count = len(items) - _MAX_LISTED_COUNT
    suffix = f" and {unlisted_count:,} more" if unlisted_count > 0 else ""
    return f"{heading}: {', '.join(items[:_MAX_LISTED_COUNT]).rstrip('.')}{suffix}."
