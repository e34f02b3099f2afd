"""Clusters of rows, and the cluster-level variables, which are constant within each cluster."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from blockmiss.data.constraints import Constraints
from blockmiss.data.dataset import Dataset
from blockmiss.data.table import Table
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import BoolArray, Float64Array, IntArray
from blockmiss.numerics.bits import pack_bits, unpack_bits

# A variable is cluster-level if no pair of rows in a cluster differs, although at least this many
# would be expected to if its values were independent. That has a probability of under 1%.
_MIN_EXPECTED_DISAGREEMENTS = 5


def compute_group_indices(table: Table, names: list[str]) -> IntArray:
    """Return each row's index among the combinations of the design variables `names`."""
    group_indices = np.zeros(len(table.index), np.int64)
    for name in names:
        column = table.read_unconditional_column(name)
        if column.is_empty.any():
            raise InputError(
                f"{name!r} is the {column.entry.role}, and is empty in data row "
                f"{column.is_empty.argmax() + 1}. Supply its value, or filter out such rows."
            )
        codes, levels = pd.factorize(column.values)
        group_indices = pd.factorize(group_indices * len(levels) + codes)[0]
    return group_indices


def compute_cluster_indices(table: Table) -> IntArray | None:
    """Return each row's random-intercept group: its declared cluster, or else its PSU."""
    if names := table.list_role_columns("cluster"):
        return compute_group_indices(table, names)
    if names := table.list_role_columns("psu"):
        return compute_group_indices(table, table.list_role_columns("stratum") + names)
    return None


def find_cluster_level_names(table: Table, dataset: Dataset) -> Iterator[str]:
    """Yield the variables of `dataset` that are constant within the clusters of `table`."""
    if not table.list_role_columns("cluster"):
        return
    clusters = compute_group_indices(table, table.list_role_columns("cluster"))
    for index, name in enumerate(dataset.names):
        is_observed = unpack_bits(dataset.observed[index], dataset.subject_count)
        values = np.where(is_observed, dataset.values[index], np.nan)
        cluster_values = select_cluster_values(values, is_observed, Constraints(clusters=clusters))
        if _is_cluster_level(
            values[is_observed], cluster_values[is_observed], clusters[is_observed]
        ):
            yield name


def copy_cluster_level_values(dataset: Dataset, constraints: Constraints) -> Dataset:
    """Return `dataset` with each cluster's observed value of a cluster-level variable copied.

    The missing cells that receive a value become observed.
    """
    if not constraints.cluster_level_names:
        return dataset
    values, deduced = dataset.values.copy(), np.zeros_like(dataset.missing)
    for index, name in enumerate(dataset.names):
        if name in constraints.cluster_level_names:
            is_observed = unpack_bits(dataset.observed[index], dataset.subject_count)
            observed_values = np.where(is_observed, values[index], np.nan)
            cluster_values = select_cluster_values(observed_values, is_observed, constraints)
            deduced[index] = dataset.missing[index] & pack_bits(~np.isnan(cluster_values))
            is_deduced = unpack_bits(deduced[index], dataset.subject_count)
            values[index, is_deduced] = cluster_values[is_deduced]
    observed, missing = dataset.observed | deduced, dataset.missing & ~deduced
    return replace(dataset, values=values, observed=observed, missing=missing)


def _is_cluster_level(
    values: Float64Array, cluster_values: Float64Array, clusters: IntArray
) -> bool:
    """All three arrays have shape (observed_count,)."""
    pair_count = len(values) - len(np.unique(clusters))
    frequencies = np.unique(values, return_counts=True)[1] / len(values)
    expected_disagreements = pair_count * (1 - frequencies @ frequencies)
    is_constant = (values == cluster_values).all()
    return bool(is_constant and expected_disagreements >= _MIN_EXPECTED_DISAGREEMENTS)


def select_cluster_values(
    values: Float64Array, is_observed: BoolArray, constraints: Constraints
) -> Float64Array:
    """Return, for each row, its cluster's first observed value, or else its first imputed one."""
    clusters = np.asarray(constraints.clusters)
    order = np.lexsort((np.isnan(values), ~is_observed, clusters))
    first_rows = order[np.flatnonzero(np.diff(clusters[order], prepend=-1))]
    return values[first_rows][clusters]
