"""The dictionary that `init` proposes for a table."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from blockmiss.data.cleaning import UndeclaredValueError
from blockmiss.data.column import Column, exclude_declared_values, has_discrete_values
from blockmiss.data.dataset import Dataset
from blockmiss.data.detection.codes import find_codes, is_missing_code
from blockmiss.data.detection.conventions import (
    Conventions,
    compile_pattern,
    format_code,
    select_conventions,
)
from blockmiss.data.detection.identities import find_identities
from blockmiss.data.detection.roles import find_repeated_ids, find_survey_design
from blockmiss.data.detection.skips import find_skip_patterns, format_only_if
from blockmiss.data.dictionary import NO_CODES, Dictionary, Entry
from blockmiss.data.encoding import encode_columns
from blockmiss.data.rules import RuleGraph
from blockmiss.data.table import Table
from blockmiss.formats.source import ColumnMetadata
from blockmiss.formats.value_text import format_value
from blockmiss.numerics.arrays import Float64Array

# A code and its meaning inside a variable label, as in "Smoker (1: yes, 9 = refused)".
_CODE_IN_LABEL = re.compile(r"(?<![\w.])(-?\d+)\s*[:=]\s*([^,;:=]*?)(?=\s*(?:[,;]|$|-?\d+\s*[:=]))")
# More levels than this make too large a conditional model to propose unasked.
_MAX_NOMINAL_LEVEL_COUNT = 100
# The columns against which an ambiguous subject ID is tested.
_MAX_TESTED_VARIABLE_COUNT = 50
# The levels that fit in a spreadsheet cell at a glance.
_MAX_LISTED_LEVEL_COUNT = 12


@dataclass
class Proposal:
    """A proposed `dictionary`, with a summary and a note for each column.

    `errors` has the message for each column that cannot be read until the user corrects it.
    """

    data: Dataset
    dictionary: Dictionary
    summaries: dict[str, dict[str, object]]
    notes: dict[str, str] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)


def propose_dictionary(table: Table) -> Proposal:
    """Propose types, codes, roles, derivations and skips. `table.dictionary` is overwritten."""
    conventions = select_conventions(table.source.names)
    names = [name for name in table.source.names if table.is_selected(name)]
    columns, errors = {}, {}
    for name in names:
        table.dictionary[name] = _propose_from_metadata(table, name, conventions)
        try:
            columns[name] = _propose_codes(table, name, conventions)
        except UndeclaredValueError as error:
            errors[name] = " ".join(str(error).splitlines())
            columns[name] = _read_column_as(table, name, Entry(type="ignore"))
    for name, role in _propose_roles(table, columns, conventions).items():
        if name not in errors:
            table.dictionary[name] = Entry(role=role)
            columns[name] = table.read_column(name)

    data, exclusions = encode_columns(table, columns.values())
    entries = {name: table.get_entry(name) for name in names}
    for variable in data.variables:
        entries[variable.name] = replace(entries[variable.name], type=variable.kind)
    entries |= _propose_derivations(data, columns, entries)
    entries |= _propose_skips(table, data, entries)

    notes = {name: _describe_proposals(entry) for name, entry in entries.items()}
    notes |= {e.variable: e.reason for e in exclusions if not entries[e.variable].role}
    summaries = {
        name: _summarize_column(column, table.source.get_column_metadata(name))
        for name, column in columns.items()
    }
    return Proposal(data, entries, summaries, notes | errors, errors)


def _read_column_as(table: Table, name: str, entry: Entry) -> Column:
    """Read column `name` under `entry`, without changing its entry in `table`."""
    previous, table.dictionary[name] = table.get_entry(name), entry
    try:
        return table.read_column(name)
    finally:
        table.dictionary[name] = previous


def _propose_from_metadata(table: Table, name: str, conventions: Conventions) -> Entry:
    """Propose the codes that labels describe, and the type of a nominal or attendance column."""
    if conventions.match_name("attendance", name):
        return Entry(type="ignore")
    details, raw = table.source.get_column_metadata(name), table.read_raw_column(name)
    meanings = {float(code): text for code, text in _CODE_IN_LABEL.findall(details.label)}
    meanings |= details.value_labels

    def list_codes(key: str) -> tuple[str, ...]:
        # The phrase must open the label, since "Other or unknown" is an answer.
        codes = [code for code, text in meanings.items() if compile_pattern(key).match(text)]
        return tuple(format_value(code) for code in codes if raw.isin([code]).any())

    return Entry(
        type="categorical" if _is_nominal(table, name, conventions) else "",
        missing_codes=list_codes("missing_words"),
        not_applicable_codes=list_codes("inapplicable_words"),
    )


def _is_nominal(table: Table, name: str, conventions: Conventions) -> bool:
    """Return whether column `name` is named like a category, and numbered like one.

    Category numbers count from 1 or are sparse. A score such as `state`, from 20 to 80, is neither.
    """
    is_documented = conventions.match_name("documented_nominal", name)
    if not (is_documented or conventions.match_name("nominal", name)):
        return False
    raw = table.read_raw_column(name)
    if raw.dtype.kind not in "iuf" or not has_discrete_values(raw):
        return False
    level_count = raw.nunique()
    if not 2 < level_count <= _MAX_NOMINAL_LEVEL_COUNT:
        return False
    return bool(is_documented or raw.min() <= 1 or raw.max() - raw.min() > 2 * level_count)


def _propose_codes(table: Table, name: str, conventions: Conventions) -> Column:
    """Add the column's undeclared codes to its entry in `table`, and return the column."""
    max_code = 0.0
    while True:  # once the outermost codes are masked, others may stand apart
        entry = table.get_entry(name)
        unchecked_entry = replace(entry, missing_codes=(*entry.missing_codes, NO_CODES))
        try:
            column = _read_column_as(table, name, replace(unchecked_entry, has_literal_text=False))
        except UndeclaredValueError as error:  # text among numbers
            if not error.codes:
                raise
            table.dictionary[name] = _add_codes(entry, error.codes, [])
            continue
        if column.exclusion_reason or column.values.dtype.kind not in "iuf":
            return column
        detected = find_codes(column.numbers, conventions)
        doubtful_codes = [] if entry.type == "categorical" else detected.doubtful
        codes = exclude_declared_values(
            sorted([*detected.evident, *doubtful_codes]),
            entry,
            table.source.get_column_metadata(name),
        )
        max_code = max([max_code, *codes])
        # A cohort that gives a question two-digit codes uses the single digits for answers.
        new_codes = [
            code for code in codes if not (conventions.cohorts and 0 < code < 10 < max_code)
        ]
        if not new_codes:
            if codes:
                table.dictionary[name] = unchecked_entry
            return column
        table.dictionary[name] = _add_codes(
            entry,
            [format_code(code) for code in new_codes if is_missing_code(code, conventions)],
            [format_code(code) for code in new_codes if not is_missing_code(code, conventions)],
        )


def _add_codes(entry: Entry, missing_codes: list[str], special_codes: list[str]) -> Entry:
    return replace(
        entry,
        missing_codes=(*entry.missing_codes, *missing_codes),
        not_applicable_codes=(*entry.not_applicable_codes, *special_codes),
    )


def _propose_roles(
    table: Table, columns: dict[str, Column], conventions: Conventions
) -> dict[str, str]:
    """Propose a survey design, and a cluster. Without a model, no weight counts as informative."""
    names = sorted(columns)

    def load_variables() -> Iterator[Float64Array]:
        variables = (
            columns[name].numbers
            for name in names
            if not columns[name].exclusion_reason
            and not conventions.match_name("ids", name)
            and not conventions.match_name("possible_subject_ids", name)
        )
        return islice(variables, _MAX_TESTED_VARIABLE_COUNT)

    roles = find_survey_design(table, names, conventions, list)
    names = [name for name in names if name not in roles]
    ids = find_repeated_ids(table, names, conventions, load_variables)
    return roles | dict.fromkeys(ids[:1], "cluster")


def _propose_derivations(
    data: Dataset, columns: dict[str, Column], entries: Dictionary
) -> Dictionary:
    names = [v.name for v in data.variables if not v.has_classes and not entries[v.name].role]
    expressions = find_identities({name: columns[name].numbers for name in names})
    return {name: replace(entries[name], derived=text) for name, text in expressions.items()}


def _propose_skips(table: Table, data: Dataset, entries: Dictionary) -> Dictionary:
    rules = RuleGraph({name: rule for name, entry in entries.items() if (rule := entry.rule)})
    names = [name for name in data.names if not (entries[name].derived or entries[name].role)]
    return {
        name: replace(entries[name], only_if=format_only_if(skips))
        for name, skips in find_skip_patterns(data, rules, names, table.design_variables).items()
    }


def _describe_proposals(entry: Entry) -> str:
    proposals = {
        "missing codes": entry.missing_codes,
        "not-applicable codes": entry.not_applicable_codes,
        "skip": entry.only_if,
        "derivation": entry.derived,
        "role": entry.role,
    }
    names = [name for name, value in proposals.items() if value]
    return f"proposed, to check: {', '.join(names)}" if names else ""


def _summarize_column(column: Column, details: ColumnMetadata) -> dict[str, object]:
    """Return the dictionary's `missing` and `values` cells, from which a row can be checked."""
    is_modelled = not (column.exclusion_reason or column.is_empty.all())
    values = _describe_values(column, details) if is_modelled else ""
    return {"missing": int(column.is_empty.sum()), "values": values}


def _describe_values(column: Column, details: ColumnMetadata) -> str:
    observed = column.values.dropna()
    if column.has_levels:
        distinct = observed.cat.remove_unused_categories().cat.categories
    else:
        distinct = np.unique(observed)
    unlisted_count = len(distinct) - _MAX_LISTED_LEVEL_COUNT
    if unlisted_count > 0 and not column.has_levels:
        return f"from {distinct[0]:.6g} to {distinct[-1]:.6g}"
    suffixes = {code: f" = {label}" for code, label in details.value_labels.items()}
    items = [
        format_value(value) + suffixes.get(value, "")
        for value in distinct[:_MAX_LISTED_LEVEL_COUNT]
    ]
    return "; ".join([*items, f"and {unlisted_count} more"] if unlisted_count > 0 else items)
