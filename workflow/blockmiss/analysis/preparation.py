"""Selection of the columns that one regression needs: its variables, its design and auxiliaries."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from blockmiss.analysis.auxiliaries import is_informative_predictor, select_auxiliaries
from blockmiss.analysis.formula.parsing import Formula
from blockmiss.data.column import Column
from blockmiss.data.dataset import Dataset
from blockmiss.data.detection.ambiguities import require_unambiguous_model_inputs
from blockmiss.data.detection.skips import (
    SEARCH_SUBJECT_COUNT,
    SkipPattern,
    format_only_if,
)
from blockmiss.data.encoded_table import EncodedTable, encode_table
from blockmiss.data.encoding import encode_columns
from blockmiss.data.events import LogEntry
from blockmiss.data.schema_inference import (
    declare_skip_patterns,
    find_undeclared_skips,
    format_skip_conditions,
    format_skip_reason,
)
from blockmiss.data.table import Table
from blockmiss.errors import InputError
from blockmiss.imputation.sampler.spec import ImputationSpec


@dataclass(frozen=True)
class _Screening:
    """The result of screening all columns."""

    auxiliaries: list[str] = field(default_factory=list)
    skip_patterns: dict[str, list[SkipPattern]] = field(default_factory=dict)
    log_entries: list[LogEntry] = field(default_factory=list)


def prepare_table(table: Table, formula: Formula, spec: ImputationSpec) -> EncodedTable:
    """Return the encoded table of the variables that the imputation for `formula` needs."""
    table.require_columns(formula.variable_names, "the formula")
    requested = [name for names in spec.variables_by_option.values() for name in names]
    table.require_columns(requested, "an option")
    table = _declare_formula_types(table, formula)
    model_names = table.rule_graph.list_with_dependencies(formula.variable_names)
    require_unambiguous_model_inputs(table, model_names)
    forced = [name for name, entry in table.dictionary.items() if entry.predictor == "always"]
    required = table.rule_graph.list_with_dependencies(
        [*model_names, *requested, *forced, *table.design_variables]
    )

    screening = _screen_columns(table.sample_subjects(SEARCH_SUBJECT_COUNT), formula, required)
    table = declare_skip_patterns(table, screening.skip_patterns)
    table = table.select_columns(
        table.rule_graph.list_with_dependencies(required + screening.auxiliaries)
    )
    encoded = encode_table(table, exact=True, required_names=formula.variable_names)
    for name in set(formula.variable_names) - set(encoded.dataset.names):
        _validate_unmodelled_variable(name, encoded)
    return encoded.append_log_entries(screening.log_entries)


def _declare_formula_types(table: Table, formula: Formula) -> Table:
    """Naming a date, a text column or a numbered ID in a formula declares it to be a variable."""
    entries = {}
    for name in formula.variable_names:
        column = table.read_unconditional_column(name)
        if column.exclusion_reason and not (column.entry.type or column.entry.role):
            is_number = column.is_date or (
                column.raw.dtype.kind in "iuf" and name not in formula.category_names.values()
            )
            entries[name] = replace(column.entry, type="continuous" if is_number else "categorical")
    return table.replace_entries(entries) if entries else table


def _validate_unmodelled_variable(name: str, encoded: EncodedTable) -> None:
    """A variable that cannot be imputed, such as a cluster or a constant, must be complete."""
    column = encoded.columns.get(name)
    if column is None or column.entry.type == "ignore":
        raise InputError(
            f"The formula's variable {name!r} is the ID, is excluded, or has the type `ignore`. "
            "Include it, or leave it out of the formula."
        )
    if len(column.missing_indices) or (column.exclusion_reason and not column.entry.role):
        reason = next(entry.reason for entry in encoded.log_entries if entry.variable == name)
        raise InputError(
            f"The formula's variable {name!r} is {reason}. Leave it out of the formula."
        )


def _screen_columns(table: Table, formula: Formula, required: list[str]) -> _Screening:
    """Screen all columns for skip patterns and for auxiliary variables."""
    if not any(table.read_unconditional_column(name).is_writable.any() for name in required):
        return _Screening()
    log_entries: list[LogEntry] = []
    dataset, _ = encode_columns(table, _read_usable_columns(table, required, log_entries))
    rule_graph = table.rule_graph
    model_names = rule_graph.list_with_dependencies(formula.variable_names)
    skip_patterns = find_undeclared_skips(table, dataset, model_names)
    _reject_covariate_skips(
        skip_patterns, rule_graph.list_with_dependencies(formula.covariate_names), model_names
    )

    # What is derived from the model's variables adds nothing, unless it is observed without them.
    dependents = [
        dependent for name in model_names for dependent in rule_graph.list_dependents(name)
    ]
    filters = [
        pattern.filter_variable for patterns in skip_patterns.values() for pattern in patterns
    ]
    auxiliaries = [
        name for name in dependents if _is_observed_without_operand(table, name, model_names)
    ]
    auxiliaries += select_auxiliaries(dataset, required, dependents + filters)

    # An auxiliary's skip pattern matters only if its filter variable is imputed beside it.
    selected = set(rule_graph.list_with_dependencies(required + auxiliaries))
    skip_patterns |= find_undeclared_skips(
        table,
        dataset,
        sorted(selected - set(model_names)),
        [*(set(dataset.names) - selected), *skip_patterns],
    )
    for name, patterns in skip_patterns.items():
        consequence = "Those subjects are not in the model" if name in model_names else ""
        log_entries.append(LogEntry(name, format_skip_reason(patterns, consequence)))
    return _Screening(auxiliaries, skip_patterns, log_entries)


def _read_usable_columns(
    table: Table, required: list[str], log_entries: list[LogEntry]
) -> Iterator[Column]:
    """An optional column that cannot be read never stops the analysis: it gets a log entry."""
    for name in filter(table.is_selected, table.source.names):
        try:
            column = table.read_column(name)
        except InputError as error:
            if str(name) in required:
                raise
            reason = f"not tried as an auxiliary: {str(error).splitlines()[0]}"
            log_entries.append(LogEntry(str(name), reason))
        else:
            yield column


def _is_observed_without_operand(table: Table, derived_name: str, model_names: list[str]) -> bool:
    operands = set(table.rule_graph.get_rule(derived_name).operands) & set(model_names)
    return derived_name not in model_names and any(
        (
            table.read_unconditional_column(operand).is_writable
            & ~table.read_unconditional_column(derived_name).is_empty
        ).any()
        for operand in operands
    )


def _reject_covariate_skips(
    skip_patterns: dict[str, list[SkipPattern]], covariate_names: list[str], model_names: list[str]
) -> None:
    """Raise InputError for a skip pattern whose readings give different models.

    That is any of a covariate, and one of the response that a variable of the model decides. Other
    subjects without a response say nothing about the model, and simply leave it.
    """
    ambiguous = {
        name: patterns
        for name, patterns in skip_patterns.items()
        if name in covariate_names
        or any(pattern.filter_variable in model_names for pattern in patterns)
    }
    if not ambiguous:
        return
    findings = "; ".join(
        f"{name} is not observed where {format_skip_conditions(patterns)}"
        for name, patterns in ambiguous.items()
    )
    example = next(iter(ambiguous.values()))
    raise InputError(
        f"{findings}. No data supports an imputation there.\nIf it does not apply there, put "
        f"`{format_only_if(example)}` under only_if in the dictionary: those subjects then leave "
        "the model, or take the value under `otherwise`. If it does apply, put `always` there. If "
        f"{example[0].filter_variable} only records who attended, exclude it."
    )


def exclude_uninformative_weights(encoded: EncodedTable, formula: Formula) -> Dataset:
    """Return the dataset in which a weight predicts only if it informs on a missing variable.

    Where sampling depends on the response alone, the weight repeats the response. As a predictor
    it would leave nothing for the formula to explain. It still modifies the formula's terms.
    """
    dataset, table = encoded.dataset, encoded.table
    model_names = [
        name
        for name in table.rule_graph.list_with_dependencies(formula.variable_names)
        if name in dataset.names
    ]
    variables = list(dataset.variables)
    for name in set(table.list_role_columns("weight")) & set(dataset.names) - set(model_names):
        if not (
            table.get_entry(name).predictor or is_informative_predictor(dataset, name, model_names)
        ):
            index = dataset.names.index(name)
            variables[index] = replace(variables[index], predictor="never")
    return replace(dataset, variables=variables)
