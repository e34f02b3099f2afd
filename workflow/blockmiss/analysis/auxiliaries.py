"""Selecting, among any number of columns, the few that help to impute a model's variables.

A feature is one row of a `FeatureMatrix`: a standardized variable, or the indicator of one level.
"""

from dataclasses import dataclass

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics.arrays import BoolArray, Float32Array, FloatArray, IntArray
from blockmiss.numerics.bits import unpack_bits

_MAX_AUXILIARY_COUNT = 12  # each is imputed too, and a dozen hold nearly all that can be found
_SUBJECTS_PER_AUXILIARY = 20  # observed; with fewer, a predictor's noise outweighs its use
_FALSE_ALARM_RATE = 0.05  # the probability that noise alone selects one
_MIN_VARIANCE_EXPLAINED = 0.05  # of the target's residual variance; less does not repay the time
_MIN_SQUARED_BIAS = 0.05  # in squared standard errors: a bias of about a quarter of one
_MIN_AVAILABILITY = 0.1  # of the subjects with the target missing, who have the candidate
_MIN_SPARSE_AVAILABILITY = 0.5  # the same for a mostly missing candidate, which slows the chains
_WEIGHT_CHI_SQUARED = 4.0  # a lenient test, since a design variable is presumed to matter
_MAX_Z_SCORE = 4.0  # features are clipped, so that a few outliers do not make a correlation
_SHORTLIST_SIZE = 60  # features per target that the search keeps after its first step


@dataclass(frozen=True)
class _Features:
    """Arrays of shape (feature_count, subject_count), and each feature's variable."""

    values: Float32Array
    is_observed: BoolArray
    is_missing: BoolArray
    variable_indices: IntArray

    def compute_residuals(
        self, values: FloatArray, target: int, is_adjusted_for: BoolArray, subject_mask: BoolArray
    ) -> FloatArray:
        """Regress `values` on the `is_adjusted_for` features, but for those of `target`'s variable.

        `values` has shape (..., subject_count). Only the subjects in `subject_mask` are returned.
        """
        is_other = self.variable_indices != self.variable_indices[target]
        intercept = np.ones(self.values.shape[1], np.float32)
        design = np.vstack([intercept, self.values[is_adjusted_for & is_other]])[:, subject_mask]
        values = values[..., subject_mask]
        gram = design @ design.T + 1e-6 * design.shape[1] * np.eye(len(design))
        return values - np.linalg.solve(gram, design @ values.T).T.astype(np.float32) @ design


def _extract_features(matrix: FeatureMatrix) -> _Features:
    return _Features(
        matrix.values.clip(-_MAX_Z_SCORE, _MAX_Z_SCORE, out=matrix.values),
        unpack_bits(matrix.observed, matrix.subject_count),
        unpack_bits(matrix.missing, matrix.subject_count),
        matrix.variable_indices,
    )


def _compute_squared_correlations(
    residuals: FloatArray, target_residuals: FloatArray
) -> FloatArray:
    """Return one for each row of `residuals`. A row that is only rounding error gets 0."""
    squares = np.vecdot(residuals, residuals)
    products = (residuals @ target_residuals) ** 2
    has_variance = squares > 1e-4 * len(target_residuals)
    return has_variance * products / (squares * (target_residuals @ target_residuals) + 1e-12)


def _score_candidates(
    features: _Features, target: int, candidates: IntArray, is_selected: BoolArray, threshold: float
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return the usable `candidates`, the variance that each explains, and its relevance score.

    A candidate is relevant if it explains much of the target. If it also predicts who has the
    target missing, it removes bias, and then a weak correlation is enough. `threshold` is the
    chi-squared statistic that counts as significant.
    """
    is_observed, is_missing = features.is_observed[target], features.is_missing[target]
    is_applicable = is_observed | is_missing
    has_candidate = features.is_observed[candidates]
    availability = (has_candidate & is_missing).sum(axis=1) / is_missing.sum()
    is_usable = availability >= np.where(
        has_candidate.mean(axis=1) > 0.5, _MIN_AVAILABILITY, _MIN_SPARSE_AVAILABILITY
    )
    candidates, availability = candidates[is_usable], availability[is_usable]
    # A correlation is already attenuated by the candidate's missing values among the observed.
    observed_availability = (has_candidate[is_usable] & is_observed).sum(axis=1) / is_observed.sum()
    availability /= np.maximum(observed_availability, availability)

    def compute_partial_correlations(values: FloatArray, subject_mask: BoolArray) -> FloatArray:
        return _compute_squared_correlations(
            features.compute_residuals(
                features.values[candidates], target, is_selected, subject_mask
            ),
            features.compute_residuals(values, target, is_selected, subject_mask),
        )

    target_r2 = compute_partial_correlations(features.values[target], is_observed)
    missingness_r2 = compute_partial_correlations(is_missing.astype(np.float32), is_applicable)
    target_chi_squared, explained = is_observed.sum() * target_r2, target_r2 * availability
    adds_precision = (target_chi_squared > threshold) & (explained > _MIN_VARIANCE_EXPLAINED)
    removes_bias = (
        (is_applicable.sum() * missingness_r2 > threshold)
        & (target_chi_squared > 2)  # Akaike's criterion
        & (target_chi_squared * missingness_r2 > _MIN_SQUARED_BIAS)
    )
    relevance = explained * adds_precision + np.sqrt(target_r2 * missingness_r2) * removes_bias
    return candidates, explained, relevance


def select_auxiliaries(
    dataset: Dataset, required_names: list[str], excluded_names: list[str]
) -> list[str]:
    """Select variables by forward search on partial correlations, given `required_names`."""
    is_required = np.isin(dataset.names, required_names)
    if is_required.all() or not dataset.missing[is_required].any():
        return []
    matrix = FeatureMatrix.from_dataset(dataset)
    features = _extract_features(matrix)
    is_selected = is_required[matrix.variable_indices]
    is_excluded = np.isin(dataset.names, excluded_names)[
        matrix.variable_indices
    ] | matrix.find_marked_features("never")
    all_candidates = np.flatnonzero(~is_selected & ~is_excluded)
    targets = np.flatnonzero(is_selected & features.is_missing.any(axis=1))
    threshold = 2 * np.log(max(len(all_candidates), 1) * len(targets) / _FALSE_ALARM_RATE)
    max_count = int(features.is_observed[targets].sum(axis=1).max()) // _SUBJECTS_PER_AUXILIARY

    auxiliaries: list[str] = []
    shortlists: dict[int, IntArray] = dict.fromkeys(targets.tolist(), all_candidates)
    while len(auxiliaries) < min(_MAX_AUXILIARY_COUNT, max_count):
        total_relevance = np.zeros(len(is_selected))
        for target, shortlist in list(shortlists.items()):
            candidates, explained, relevance = _score_candidates(
                features, target, shortlist[~is_selected[shortlist]], is_selected, threshold
            )
            relevance *= features.is_missing[target].mean()
            total_relevance[candidates] += relevance
            shortlists[target] = candidates[np.argsort(-explained - relevance)[:_SHORTLIST_SIZE]]
            if not relevance.any():
                del shortlists[target]
        if not total_relevance.any():
            break
        best_variable = matrix.variable_indices[total_relevance.argmax()]
        is_selected |= matrix.variable_indices == best_variable
        auxiliaries.append(dataset.names[best_variable])
    return auxiliaries


def is_informative_predictor(dataset: Dataset, name: str, model_names: list[str]) -> bool:
    """Return whether `name` predicts an incomplete one of `model_names`, given the others."""
    matrix = FeatureMatrix.from_dataset(
        dataset, [dataset.names.index(other) for other in [*model_names, name]]
    )
    features, is_in_model = _extract_features(matrix), matrix.variable_indices < len(model_names)
    for target in np.flatnonzero(is_in_model & features.is_missing.any(axis=1)).tolist():
        is_observed = features.is_observed[target]
        squared_correlations = _compute_squared_correlations(
            features.compute_residuals(
                features.values[~is_in_model], target, is_in_model, is_observed
            ),
            features.compute_residuals(features.values[target], target, is_in_model, is_observed),
        )
        if is_observed.sum() * squared_correlations.max() > _WEIGHT_CHI_SQUARED:
            return True
    return False
