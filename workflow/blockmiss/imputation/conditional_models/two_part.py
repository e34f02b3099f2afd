"""A two-part model: whether a subject is at a point mass, and otherwise which value it has."""

from dataclasses import dataclass, replace

import numpy as np

from blockmiss.imputation.conditional_models.continuous import select_continuous_model
from blockmiss.imputation.conditional_models.data import ConditionalData, LocalProposal, Support
from blockmiss.imputation.conditional_models.logistic import select_logistic_model
from blockmiss.imputation.conditional_models.parametric import Distribution, ParametricModel
from blockmiss.numerics.arrays import Float32Array, Float64Array, FloatArray

_MIN_MASS_FRACTION = 0.02  # a smaller point mass changes no proportion noticeably
_MIN_MASS_SUBJECTS = 5  # fewer may be tied by chance
_MIN_OTHER_SUBJECTS = 10  # to fit the second part


@dataclass(frozen=True)
class TwoPartModel(ParametricModel):
    point: float
    indicator_model: ParametricModel
    remainder_model: ParametricModel

    def sample_distribution(self, data: ConditionalData, count: int = 1) -> Distribution:
        indicator_data, remainder_data = _split_data(data, self.point)
        return _TwoPartDistribution(
            self.point,
            self.indicator_model.sample_distribution(indicator_data, count),
            self.remainder_model.sample_distribution(remainder_data, count),
        )


@dataclass(frozen=True)
class _TwoPartDistribution(Distribution):
    point: float
    indicator: Distribution
    remainder: Distribution

    def sample_values(self, design: Float32Array, rng: np.random.Generator) -> FloatArray:
        is_at_point = self.indicator.sample_values(design, rng)
        return np.where(is_at_point, self.point, self.remainder.sample_values(design, rng))

    def compute_log_densities(self, design: Float32Array, target: Float64Array) -> FloatArray:
        is_other = target != self.point
        log_densities = self.indicator.compute_log_densities(design, 1.0 - is_other)
        log_densities[is_other] += self.remainder.compute_log_densities(
            design.compress(is_other, axis=1), target[is_other]
        )
        return log_densities


def select_numeric_model(
    data: ConditionalData, is_flexible: bool, uses_elastic_net: bool, rng: np.random.Generator
) -> ParametricModel:
    """Return a continuous model, within a two-part model for each point mass.

    Point masses are sought where detection limits, top codes and true zeros put them.
    """
    target, support = data.target, data.support
    for point in [target.min(), target.max()] + [0.0] * (not support.is_integer):
        others = target[target != point]
        is_mass = len(target) - len(others) >= max(
            _MIN_MASS_SUBJECTS, _MIN_MASS_FRACTION * len(target)
        )
        has_remainder = len(others) >= _MIN_OTHER_SUBJECTS and np.ptp(others) > 0
        if is_mass and has_remainder and support.low <= point <= support.high:
            indicator_data, remainder_data = _split_data(data, point)
            return TwoPartModel(
                point,
                select_logistic_model(indicator_data, is_flexible, uses_elastic_net),
                select_numeric_model(remainder_data, is_flexible, uses_elastic_net, rng),
            )
    return select_continuous_model(data, is_flexible, uses_elastic_net, rng)


def _split_data(data: ConditionalData, point: float) -> tuple[ConditionalData, ConditionalData]:
    """Return the data for the indicator of `point`, and for the other values."""
    is_other, support, proposal = data.target != point, data.support, data.proposal
    indicator_data = replace(
        data,
        target=1.0 - is_other,
        support=Support(class_count=2),
        warm_start=data.warm_start.get_child("indicator"),
    )
    if point == data.target.min():
        support = replace(support, low=point + support.is_integer)
    elif point == data.target.max():
        support = replace(support, high=point - support.is_integer)
    if proposal:
        new_indices = np.append(np.where(is_other, is_other.cumsum() - 1, -1), -1)
        proposal = LocalProposal(new_indices[proposal.fit_indices], proposal.step_sizes)
    remainder_data = replace(
        data.select_subjects(np.flatnonzero(is_other)),
        support=support,
        proposal=proposal,
        warm_start=data.warm_start.get_child("remainder"),
    )
    return indicator_data, remainder_data
