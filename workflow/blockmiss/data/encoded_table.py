"""A table together with its schema, its read-only dataset and its constraints."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from blockmiss.data import clusters
from blockmiss.data.column import Column
from blockmiss.data.constraints import Constraints
from blockmiss.data.dataset import MIN_OBSERVED_COUNT, Dataset
from blockmiss.data.encoding import encode_columns
from blockmiss.data.events import LogEntry
from blockmiss.data.schema import Schema
from blockmiss.data.schema_inference import infer_schema
from blockmiss.data.table import Table
from blockmiss.data.variable import Variable
from blockmiss.numerics.bits import count_bits, pack_bits


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """What an imputation method needs from a table, and what decodes the method's result.

    Attributes:
        table: The table, with the conditions of `schema` in its dictionary.
        schema: Every decision about the table's columns.
        columns: The selected columns by name, including those that are not modelled.
        dataset: The modelled variables.
        constraints: The rules and the clusters.
        log_entries: The automatic decisions that do not depend on an imputation.
    """

    table: Table
    schema: Schema
    columns: Mapping[str, Column]
    dataset: Dataset
    constraints: Constraints
    log_entries: tuple[LogEntry, ...]

    @cached_property
    def variable_indices(self) -> dict[str, int]:
        """Each modelled variable's index in `dataset`."""
        return {name: index for index, name in enumerate(self.dataset.names)}

    def get_variable(self, name: str) -> Variable:
        return self.dataset.variables[self.variable_indices[name]]

    def append_log_entries(self, log_entries: Iterable[LogEntry]) -> EncodedTable:
        """Return a copy whose log ends with `log_entries`."""
        return replace(self, log_entries=(*self.log_entries, *log_entries))


def encode_table(
    table: Table,
    schema: Schema | None = None,
    *,
    exact: bool = False,
    detect_skips: bool = False,
    required_names: Iterable[str] = (),
) -> EncodedTable:
    """Read and encode each selected column of `table` once.

    Args:
        table: The table.
        schema: The schema of a training table. None infers that of `table`.
        exact: Keep numbers in their own units and as float64, instead of as float32 z-scores.
        detect_skips: Whether an inferred schema has the undeclared skip patterns, whose cells are
            then not imputed.
        required_names: Columns that `evaluate_imputation` must supply even if not modelled.
    """
    if schema is not None:
        table = table.apply_schema(schema)
    columns = {str(column.name): column for column in table.read_columns()}
    if schema is None:
        dataset, log_entries = encode_columns(table, columns.values(), exact=exact)
        schema = infer_schema(table, columns, dataset, log_entries, detect_skips=detect_skips)
        table, columns, dataset = _apply_conditions(schema, table, columns, dataset)
        log_entries += _list_sparse_variables(dataset)
    else:
        variables = {variable.name: variable for variable in schema.variables}
        dataset, log_entries = encode_columns(
            table, map(columns.__getitem__, variables), variables, exact=exact
        )
    constraints = _build_constraints(table, schema, required_names)
    dataset = clusters.copy_cluster_level_values(dataset, constraints)
    return EncodedTable(table, schema, columns, dataset, constraints, tuple(log_entries))


def _apply_conditions(
    schema: Schema, table: Table, columns: dict[str, Column], dataset: Dataset
) -> tuple[Table, dict[str, Column], Dataset]:
    """Mark the cells of the skip patterns that `schema` has detected as not applicable."""
    entries = {
        name: entry for name, entry in schema.dictionary.items() if entry != table.get_entry(name)
    }
    if not entries:
        return table, columns, dataset
    table, columns, missing = table.replace_entries(entries), dict(columns), dataset.missing.copy()
    for index, name in enumerate(dataset.names):
        if name in table.rule_graph.rules:
            columns[name] = table.apply_condition(columns[name])
            missing[index] &= pack_bits(columns[name].is_applicable)
    return table, columns, replace(dataset, missing=missing)


def _list_sparse_variables(dataset: Dataset) -> list[LogEntry]:
    """Return a log entry for each incomplete variable with very few observed values."""
    counts = zip(count_bits(dataset.observed), count_bits(dataset.missing), strict=True)
    return [
        LogEntry(name, f"imputed from only {observed_count} observed values")
        for name, (observed_count, missing_count) in zip(dataset.names, counts, strict=True)
        if missing_count and observed_count < MIN_OBSERVED_COUNT
    ]


def _build_constraints(table: Table, schema: Schema, required_names: Iterable[str]) -> Constraints:
    rule_graph = table.rule_graph
    names = rule_graph.list_with_dependencies([*rule_graph.rules, *required_names])
    modelled_names = {variable.name for variable in schema.variables}
    return Constraints(
        rule_graph,
        unmodelled_columns={
            name: table.read_values(name) for name in names if name not in modelled_names
        },
        writable_masks={
            name: table.read_unconditional_column(name).is_writable for name in rule_graph.rules
        },
        labels={name: labels for name in names if (labels := table.get_codes_by_label(name))},
        clusters=clusters.compute_cluster_indices(table),
        # New rows may lack the cluster column of the training table.
        cluster_level_names=frozenset(
            schema.within_clusters if table.list_role_columns("cluster") else ()
        ),
    )
