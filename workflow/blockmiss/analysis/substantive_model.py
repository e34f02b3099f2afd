"""The user's regression, as the sampler sees it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from blockmiss.analysis.fitting import build_basis, build_likelihood
from blockmiss.analysis.model import BoundModel, ModelArrays
from blockmiss.data.expressions import Lookup
from blockmiss.families.base import Family
from blockmiss.imputation.sampler.substantive_model import EstimateMonitor
from blockmiss.numerics.arrays import BoolArray, Float64Array, IntArray

_PRIOR_PRECISION = 0.01  # on orthonormal columns; it keeps the reference finite under separation


@dataclass(frozen=True)
class RegressionAdapter:
    """Implements the sampler's `SubstantiveModel`."""

    model: BoundModel

    @property
    def family(self) -> Family:
        return self.model.family

    @cached_property
    def response_names(self) -> list[str]:
        return self.model.formula.response_names

    @cached_property
    def covariate_names(self) -> list[str]:
        return self.model.formula.covariate_names

    @property
    def exposure_names(self) -> list[str]:
        in_terms = {name for factor in self.model.formula.factors for name in factor.variable_names}
        return [name for name in self.covariate_names if name not in in_terms]

    @cached_property
    def _log_weights(self) -> Float64Array | None:
        """The centered logarithms of unequal survey weights."""
        if not (survey := self.model.survey) or not survey.has_unequal_weights:
            return None
        log_weights = np.log(np.maximum(survey.weights, survey.weights[survey.weights > 0].min()))
        return log_weights - log_weights.mean()

    def compute_terms(self, lookup: Lookup, subjects: IntArray | slice) -> list[Float64Array]:
        """Return the formula's columns, its offset, and each column times the log weight.

        Without those products, a relation that differs with the survey weight would be lost.
        """
        design_spec = self.model.design_spec
        columns = design_spec.compute_columns(lookup)
        offsets = [design_spec.compute_offset(lookup)] if design_spec.offsets else []
        if self._log_weights is None:
            return columns + offsets
        log_weights = self._log_weights[subjects]
        return [*columns, *offsets, log_weights, *(column * log_weights for column in columns)]

    def compute_response(self, lookup: Lookup) -> list[Float64Array]:
        return self.model.response_spec.compute_columns(lookup)

    def build_monitor(
        self, lookup: Lookup, subject_mask: BoolArray
    ) -> tuple[list[str], EstimateMonitor | None]:
        """The monitor takes one Newton step from the fit to `lookup`, with its information."""
        model = self.model

        def compute_arrays(values: Lookup) -> ModelArrays:
            arrays = model.compute_arrays(values)
            return replace(arrays, is_included=arrays.is_included & subject_mask)

        arrays = compute_arrays(lookup)
        if model.family.count_observations(arrays.response[:, arrays.is_included]) <= len(
            arrays.design
        ):
            return [], None
        basis = build_basis(model, arrays.design[:, arrays.is_included])
        reference = build_likelihood(model, arrays, basis).find_posterior_mode(_PRIOR_PRECISION)
        covariance = reference.covariance

        def compute_estimates(values: Lookup) -> Float64Array:
            likelihood = build_likelihood(model, compute_arrays(values), basis)
            with np.errstate(all="ignore"):
                gradient = np.nan_to_num(likelihood.compute_derivatives(reference.parameters)[1])
            return basis.to_coefficients @ (reference.parameters + covariance @ gradient)

        return model.coefficient_names, compute_estimates
