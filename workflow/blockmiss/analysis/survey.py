"""Design-based covariances, by linearization. Clusters alone are the simplest design."""

from dataclasses import dataclass

import numpy as np

from blockmiss.data.events import format_names
from blockmiss.data.sampling_units import compute_sampling_units
from blockmiss.data.table import Table
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import BoolArray, Float64Array, IntArray


@dataclass(frozen=True)
class SurveyDesign:
    """The design of the whole sample, of which an analysis may use any domain.

    Attributes:
        weights: Each subject's weight.
        units: Each subject's primary sampling unit (PSU).
        unit_strata: Each PSU's stratum.
        stratum_sizes: Each stratum's number of PSUs, with those that the table no longer has.
        description: The roles and their columns.
    """

    weights: Float64Array
    units: IntArray
    unit_strata: IntArray
    stratum_sizes: IntArray
    description: str

    @property
    def has_unequal_weights(self) -> bool:
        return bool(np.ptp(self.weights[self.weights > 0]) > 0)

    def count_degrees_of_freedom(self, is_in_domain: BoolArray) -> int:
        """Return the domain's PSUs minus its strata, as `degf` does in R's `survey`."""
        domain_units = np.unique(self.units[is_in_domain])
        return len(domain_units) - len(np.unique(self.unit_strata[domain_units]))

    def count_single_unit_strata(self) -> int:
        strata = np.unique(self.unit_strata[self.units[self.weights > 0]])
        return int((self.stratum_sizes[strata] == 1).sum())

    def compute_covariance(self, terms: Float64Array, is_in_domain: BoolArray) -> Float64Array:
        """Return the covariance of the sum of `terms`, of shape (size, domain's subject_count).

        A PSU outside the domain has a total of 0. A stratum with one PSU is centered on the overall
        mean of 0, which errs on the wide side.
        """
        units, sizes = self.units[is_in_domain], self.stratum_sizes
        unit_totals = np.array([np.bincount(units, row, len(self.unit_strata)) for row in terms])
        stratum_means = np.array([np.bincount(self.unit_strata, row) for row in unit_totals])
        stratum_means = np.where(sizes > 1, stratum_means / sizes, 0)
        corrections = sizes / np.maximum(sizes - 1, 1)
        deviations = unit_totals - stratum_means[:, self.unit_strata]
        absent_counts = sizes - np.bincount(self.unit_strata)
        return (
            deviations * corrections[self.unit_strata] @ deviations.T
            + stratum_means * (corrections * absent_counts) @ stratum_means.T
        )


def build_survey_design(table: Table) -> SurveyDesign | None:
    """Return the design that the roles of `table` declare, or None if it has no role."""
    if not table.design_variables:
        return None
    units, unit_strata, stratum_sizes = compute_sampling_units(table)
    description = ", ".join(
        f"{table.get_entry(name).role} {name}" for name in table.design_variables
    )
    survey = SurveyDesign(_read_weights(table), units, unit_strata, stratum_sizes, description)
    if survey.count_degrees_of_freedom(survey.weights > 0) < 1:
        raise InputError(
            f"The design ({description}) has one unit in each stratum, so it gives no standard "
            "errors. Merge strata, or analyse a larger subset."
        )
    return survey


def _read_weights(table: Table) -> Float64Array:
    """An empty weight is 0: that subject is outside the sample that the weight describes."""
    names = table.list_role_columns("weight")
    if not names:
        return np.ones(len(table.index))
    if len(names) > 1:
        raise InputError(
            f"{format_names(names)} all have the role `weight`, and a regression takes one. "
            "Exclude the others, or give them the type `ignore`."
        )
    column = table.read_values(names[0])
    weights = np.nan_to_num(column.values)
    if column.levels or weights.min() < 0 or not weights.any():
        raise InputError(f"The weight {names[0]!r} must hold numbers that are not negative.")
    return weights
