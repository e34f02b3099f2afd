"""Cox regression, with Efron's method for ties, as in R's `coxph`."""

from dataclasses import dataclass

import numpy as np

from blockmiss.errors import InputError
from blockmiss.families.base import Family, Likelihood
from blockmiss.numerics.arrays import Float64Array, IntArray


class Cox(Family):
    label = "Cox"
    ratio_name = "hazard_ratio"
    is_survival = True
    has_event = True

    def build_likelihood(
        self,
        design: Float64Array,
        response: Float64Array,
        offset: Float64Array | float = 0.0,
        weights: Float64Array | float = 1.0,
    ) -> CoxLikelihood:
        times, events = response
        order = np.argsort(-times, kind="stable")
        sorted_weights = np.broadcast_to(weights, times.shape)[order]
        risk_sets = build_risk_sets(times[order], events[order] * sorted_weights)
        sorted_offset = np.broadcast_to(offset, times.shape)[order]
        return CoxLikelihood(
            order, risk_sets, design.take(order, axis=1), sorted_offset, sorted_weights
        )

    def simulate_response(
        self,
        linear_predictor: Float64Array,
        fitted_response: Float64Array,
        fitted_predictor: Float64Array,
        rng: np.random.Generator,
    ) -> Float64Array:
        """Sample event and censoring times. Censoring does not depend on the covariates."""
        times, events = fitted_response
        event_times = _sample_times(
            times, events, np.exp(fitted_predictor), np.exp(linear_predictor), rng
        )
        censoring_times = _sample_times(
            times, 1 - events, np.ones(len(times)), np.ones(len(linear_predictor)), rng
        ).clip(max=times.max())
        return np.array([np.minimum(event_times, censoring_times), event_times <= censoring_times])

    def validate_response(self, response: Float64Array, expression: str) -> None:
        times, events = response
        if not events.any():
            raise InputError(f"The response {expression} has no events: every time is censored.")
        if (minimum := times.min()) < 0:
            raise InputError(
                f"The response {expression} has a negative time ({minimum:g}). Correct it, or "
                "list it under missing_codes in the dictionary."
            )

    def count_observations(self, response: Float64Array) -> int:
        return int(response[1].sum())


def _sample_times(
    times: Float64Array,
    events: Float64Array,
    fitted_risks: Float64Array,
    new_risks: Float64Array,
    rng: np.random.Generator,
) -> Float64Array:
    """Return a time for each of `new_risks`, by inverting Breslow's cumulative hazard.

    A time beyond the last of `times` is infinite.
    """
    order = np.argsort(times)
    risk_totals = fitted_risks[order][::-1].cumsum()[::-1]
    cumulative_hazard = (events[order] / risk_totals).cumsum()
    indices = np.searchsorted(cumulative_hazard, rng.exponential(size=len(new_risks)) / new_risks)
    return np.append(times[order], np.inf)[indices]


@dataclass(frozen=True)
class RiskSets:
    """Index arrays for subjects sorted by decreasing time, so that a risk set is a prefix.

    Events at the same time form a tie group.

    Attributes:
        event_subjects: The subject of each event.
        event_groups: The tie group of each event.
        tie_fractions: For the k-th of d tied events, k / d: the fraction of its tie group that
            Efron's method removes from its risk set.
        event_weights: For each event, the mean weight in its tie group.
        group_starts: The first event of each tie group.
        group_sizes: The number of events in each tie group.
        last_at_risk: The last subject in the risk set of each tie group.
        first_groups: For each subject, the first tie group in whose risk set it is.
    """

    event_subjects: IntArray
    event_groups: IntArray
    tie_fractions: Float64Array
    event_weights: Float64Array
    group_starts: IntArray
    group_sizes: IntArray
    last_at_risk: IntArray
    first_groups: IntArray

    def sum_by_group(self, event_values: Float64Array) -> Float64Array:
        """Map (..., event_count) to (..., group_count)."""
        return np.add.reduceat(event_values, self.group_starts, axis=-1)

    def sum_over_risk_sets(self, subject_values: Float64Array) -> Float64Array:
        """Map (..., subject_count) to (..., event_count), with Efron's correction."""
        totals = subject_values.cumsum(axis=-1)[..., self.last_at_risk]
        tied_totals = self.sum_by_group(subject_values[..., self.event_subjects])
        groups = self.event_groups
        return totals[..., groups] - self.tie_fractions * tied_totals[..., groups]

    def sum_over_exposures(self, event_values: Float64Array) -> Float64Array:
        """Map (..., event_count) to (..., subject_count): sums over the events at risk of."""
        group_totals = self.sum_by_group(event_values)
        cumulative = np.zeros((*group_totals.shape[:-1], group_totals.shape[-1] + 1))
        cumulative[..., :-1] = group_totals[..., ::-1].cumsum(axis=-1)[..., ::-1]
        totals = cumulative[..., self.first_groups]
        corrections = self.sum_by_group(event_values * self.tie_fractions)
        totals[..., self.event_subjects] -= corrections[..., self.event_groups]
        return totals


def build_risk_sets(decreasing_times: Float64Array, event_weights: Float64Array) -> RiskSets:
    """`event_weights` has each subject's weight if it has the event, and otherwise 0."""
    sort_keys = -decreasing_times
    event_subjects = np.flatnonzero(event_weights > 0)
    group_keys, group_starts, event_groups, group_sizes = np.unique(
        sort_keys[event_subjects], return_index=True, return_inverse=True, return_counts=True
    )
    ranks_in_group = np.arange(len(event_subjects)) - group_starts[event_groups]
    mean_weights = np.add.reduceat(event_weights[event_subjects], group_starts) / group_sizes
    return RiskSets(
        event_subjects=event_subjects,
        event_groups=event_groups,
        tie_fractions=ranks_in_group / group_sizes[event_groups],
        event_weights=mean_weights[event_groups],
        group_starts=group_starts,
        group_sizes=group_sizes,
        last_at_risk=np.searchsorted(sort_keys, group_keys, side="right") - 1,
        first_groups=np.searchsorted(group_keys, sort_keys),
    )


@dataclass(frozen=True)
class CoxLikelihood(Likelihood):
    """The partial likelihood. `design`, `offset` and `weights` are sorted by `order`."""

    order: IntArray
    risk_sets: RiskSets
    design: Float64Array
    offset: Float64Array
    weights: Float64Array

    def _compute_risks(self, coefficients: Float64Array) -> tuple[Float64Array, Float64Array]:
        """Return each subject's weighted relative risk, and its total in each event's risk set."""
        risks = self.weights * np.exp(coefficients @ self.design + self.offset)
        return risks, self.risk_sets.sum_over_risk_sets(risks)

    def _compute_expected_counts(
        self, risks: Float64Array, risk_totals: Float64Array
    ) -> Float64Array:
        """Return each subject's weighted cumulative hazard."""
        return risks * self.risk_sets.sum_over_exposures(self.risk_sets.event_weights / risk_totals)

    def compute_derivatives(
        self, coefficients: Float64Array
    ) -> tuple[float, Float64Array, Float64Array]:
        risk_sets, events = self.risk_sets, self.risk_sets.event_subjects
        risks, risk_totals = self._compute_risks(coefficients)
        risk_set_means = risk_sets.sum_over_risk_sets(risks * self.design) / risk_totals
        expected_counts = self._compute_expected_counts(risks, risk_totals)
        event_totals = self.design[:, events] @ self.weights[events]
        log_likelihood = (
            coefficients @ event_totals
            + self.weights[events] @ self.offset[events]
            - risk_sets.event_weights @ np.log(risk_totals)
        )
        return (
            float(log_likelihood),
            event_totals - risk_set_means @ risk_sets.event_weights,
            self.design * expected_counts @ self.design.T
            - risk_set_means * risk_sets.event_weights @ risk_set_means.T,
        )

    def compute_score_contributions(self, coefficients: Float64Array) -> Float64Array:
        risk_sets, events = self.risk_sets, self.risk_sets.event_subjects
        risks, risk_totals = self._compute_risks(coefficients)
        risk_set_means = risk_sets.sum_over_risk_sets(risks * self.design) / risk_totals
        increments = risk_sets.event_weights / risk_totals
        contributions = risks * (
            risk_sets.sum_over_exposures(risk_set_means * increments)
            - self.design * risk_sets.sum_over_exposures(increments)
        )
        group_means = risk_sets.sum_by_group(risk_set_means) / risk_sets.group_sizes
        contributions[:, events] += self.weights[events] * (
            self.design[:, events] - group_means[:, risk_sets.event_groups]
        )
        return contributions[:, np.argsort(self.order)]

    def compute_weighted_design(self, coefficients: Float64Array) -> Float64Array:
        """Weight by the expected numbers of events, as in the equivalent Poisson regression."""
        expected_counts = self._compute_expected_counts(*self._compute_risks(coefficients))
        means = self.design @ expected_counts / expected_counts.sum()
        weighted = (self.design - means[:, None]) * np.sqrt(expected_counts.clip(0))
        return weighted[:, np.argsort(self.order)]

    def compute_initial_coefficients(self) -> Float64Array:
        return np.zeros(len(self.design))

    def compute_baseline_hazards(
        self, coefficients: Float64Array, rng: np.random.Generator | None = None
    ) -> Float64Array:
        """Return the cumulative baseline hazard at each subject's time, in the original order.

        With `rng` it is a sample from the posterior, and otherwise the estimate.
        """
        increments = self.risk_sets.event_weights / self._compute_risks(coefficients)[1]
        if rng:
            increments *= rng.standard_exponential(len(increments))
        hazards = np.empty(len(self.order))
        hazards[self.order] = self.risk_sets.sum_over_exposures(increments)
        return hazards
