"""What the variance of a domain needs to know of the whole sample's strata and sampling units."""

from dataclasses import dataclass
from itertools import permutations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from blockmiss.formats.value_text import format_value

if TYPE_CHECKING:
    from blockmiss.data.table import Table

# The key of `DesignSummary.unit_counts` for a design in which each row is a sampling unit.
ROW_UNIT = ""


@dataclass(frozen=True)
class DesignSummary:
    """Counts over the rows that have a value in every stratum, PSU and cluster column.

    Attributes:
        stratum_names: The columns with the role `stratum`, sorted.
        unit_counts: For each PSU or cluster column and for `ROW_UNIT`, the number of units by
            stratum label.
        outer_names: For each PSU or cluster column, the others in whose units its own are nested.
    """

    stratum_names: list[str]
    unit_counts: dict[str, dict[str, int]]
    outer_names: dict[str, list[str]]

    def has_columns(self, stratum_names: list[str], unit_names: list[str]) -> bool:
        """Return whether the counts apply to a design with these columns."""
        return self.stratum_names == sorted(stratum_names) and {*unit_names} <= {*self.unit_counts}


def list_unit_names(table: Table) -> list[str]:
    """List the PSU and cluster columns of `table`."""
    return table.list_role_columns("psu") + table.list_role_columns("cluster")


def summarize_design(table: Table) -> DesignSummary:
    """Summarize all rows of the source of `table`, including those that its filters remove."""
    unfiltered = table.remove_row_filters()
    stratum_names, unit_names = sorted(table.list_role_columns("stratum")), list_unit_names(table)
    is_complete = np.ones(table.source.row_count, bool)
    for name in stratum_names + unit_names:
        is_complete &= ~unfiltered.read_unconditional_column(name).is_empty

    labels = read_stratum_labels(unfiltered)
    if table.row_mask is not None:
        # Cleaning may select another spelling of a level in the filtered rows.
        respellings = dict(zip(labels[table.row_mask], read_stratum_labels(table), strict=True))
        labels = labels.map(respellings).fillna(labels)
    labels = labels[is_complete]
    units = {
        name: unfiltered.read_unconditional_column(name).values[is_complete] for name in unit_names
    }

    unit_counts = {name: unit.groupby(labels).nunique().to_dict() for name, unit in units.items()}
    unit_counts[ROW_UNIT] = labels.groupby(labels).size().to_dict()
    outer_names: dict[str, list[str]] = {name: [] for name in unit_names}
    for inner, outer in permutations(unit_names, 2):
        if (units[outer].groupby([labels, units[inner]]).nunique() <= 1).all():
            outer_names[inner].append(outer)
    return DesignSummary(stratum_names, unit_counts, outer_names)


def read_stratum_labels(table: Table) -> pd.Series:
    """Return each row's combination of stratum values, as text that their dtype does not affect."""
    labels = pd.Series("", pd.RangeIndex(len(table.index)), dtype="str")
    for name in sorted(table.list_role_columns("stratum")):
        codes, levels = pd.factorize(
            table.read_unconditional_column(name).values, use_na_sentinel=False
        )
        labels += np.array([repr(format_value(level)) for level in levels.tolist()])[codes]
    return labels
