"""The model of a survival response: proportional hazards within each period of follow-up."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from blockmiss.families.cox import Cox, CoxLikelihood
from blockmiss.imputation.conditional_models.data import WarmStart
from blockmiss.imputation.conditional_models.nonlinear_terms import (
    NonlinearTerm,
    append_nonlinear_terms,
    select_mean_terms,
)
from blockmiss.numerics.arrays import BoolArray, Float32Array, Float64Array, IntArray

_PRIOR_PRECISION = 10.0**-2  # of a log hazard ratio per SD: nearly flat, but finite
_PERIOD_COUNT = 3  # enough for an effect that fades, grows or peaks
_EVENTS_PER_PARAMETER = 10  # the usual rule against overfitting
_MIN_WORKING_WEIGHT = 0.01  # an early event's working residual would otherwise explode


@dataclass(frozen=True)
class HazardComponent:
    """One Cox model: of the event or of censoring, between the times `start` and `stop`."""

    is_censoring: bool
    start: float
    stop: float
    terms: list[NonlinearTerm]

    def restrict_response(self, response: Float64Array) -> tuple[BoolArray, Float64Array]:
        """Return who is at risk, and the (time, event) response within the period."""
        times, events = response
        if self.is_censoring:  # the end of the study censors everybody, whatever the covariates
            events = (1 - events) * (times < times.max())
        return times > self.start, np.array(
            [times.clip(max=self.stop), events * (times <= self.stop)]
        )

    def build_likelihood(self, design: Float32Array, response: Float64Array) -> CoxLikelihood:
        is_at_risk, response = self.restrict_response(response)
        features = append_nonlinear_terms(design.compress(is_at_risk, axis=1), self.terms)
        return Cox().build_likelihood(features.astype(float), response[:, is_at_risk])

    def sample_hazard(
        self,
        design: Float32Array,
        response: Float64Array,
        warm_start: WarmStart,
        rng: np.random.Generator,
    ) -> SampledHazard:
        likelihood = self.build_likelihood(design, response)
        mode = likelihood.find_posterior_mode(_PRIOR_PRECISION, warm_start.coefficients)
        warm_start.coefficients, coefficients = mode.parameters, mode.sample_parameters(rng)
        is_at_risk, (_, events) = self.restrict_response(response)
        baseline_hazards = np.zeros(len(events))
        baseline_hazards[is_at_risk] = likelihood.compute_baseline_hazards(coefficients, rng)
        return SampledHazard(self.terms, coefficients, events * is_at_risk, baseline_hazards)


@dataclass(frozen=True)
class SampledHazard:
    """`events` and the cumulative `baseline_hazards` are those of the fitted subjects."""

    terms: list[NonlinearTerm]
    coefficients: Float64Array
    events: Float64Array
    baseline_hazards: Float64Array

    def compute_log_densities(self, design: Float32Array, fit_indices: IntArray) -> Float64Array:
        log_risks = self.coefficients @ append_nonlinear_terms(design, self.terms)
        return self.events[fit_indices] * log_risks - self.baseline_hazards[fit_indices] * np.exp(
            log_risks
        )


def select_hazard_components(
    design: Float32Array, response: Float64Array, is_forced: BoolArray
) -> list[HazardComponent]:
    """Return a Cox model with the nonlinear terms that the data support, or several.

    Follow-up is split into periods if the hazard ratios change with time. Censoring is modelled if
    it depends on the features, because the time of censoring then says something about them.
    """
    times, events = response
    whole = HazardComponent(False, -np.inf, np.inf, _select_terms(design, response, is_forced))
    components, parameter_count = [whole], len(design) + len(whole.terms)

    def compute_gain(candidates: list[HazardComponent], null: Float64Array) -> float:
        """Return the log-likelihood that fitting `candidates` gains over `null` coefficients."""
        likelihoods = [candidate.build_likelihood(design, response) for candidate in candidates]
        return sum(
            likelihood.find_posterior_mode(_PRIOR_PRECISION, null).log_likelihood
            - likelihood.compute_derivatives(null)[0]
            for likelihood in likelihoods
        )

    cuts = np.unique(np.quantile(times[events > 0], np.arange(1, _PERIOD_COUNT) / _PERIOD_COUNT))
    bounds = [-np.inf, *cuts[cuts < times[events > 0].max()], np.inf]
    periods = [HazardComponent(False, start, stop, whole.terms) for start, stop in pairwise(bounds)]
    period_events = min(_count_events(period, response) for period in periods)
    if period_events >= _EVENTS_PER_PARAMETER * parameter_count:
        mode = whole.build_likelihood(design, response).find_posterior_mode(_PRIOR_PRECISION)
        if compute_gain(periods, mode.parameters) > (len(periods) - 1) * parameter_count:  # AIC
            components = periods

    censoring = HazardComponent(True, -np.inf, np.inf, [])
    has_censoring = _count_events(censoring, response) >= _EVENTS_PER_PARAMETER * len(design)
    if has_censoring and compute_gain([censoring], np.zeros(len(design))) > len(design):  # AIC
        components = [*components, censoring]
    return components


def _count_events(component: HazardComponent, response: Float64Array) -> int:
    is_at_risk, (_, events) = component.restrict_response(response)
    return int(events[is_at_risk].sum())


def _select_terms(
    design: Float32Array, response: Float64Array, is_forced: BoolArray
) -> list[NonlinearTerm]:
    """Select on the working response of the Poisson regression that is equivalent to Cox's."""
    if response[1].sum() < _EVENTS_PER_PARAMETER * len(design):
        return []
    likelihood = Cox().build_likelihood(design.astype(float), response)
    coefficients = likelihood.find_posterior_mode(_PRIOR_PRECISION).parameters
    log_risks = coefficients @ design
    expected_counts = likelihood.compute_baseline_hazards(coefficients) * np.exp(log_risks)
    weights = np.maximum(expected_counts, _MIN_WORKING_WEIGHT)
    working_response = log_risks + (response[1] - expected_counts) / weights
    return select_mean_terms(design, working_response, is_forced, weights)
