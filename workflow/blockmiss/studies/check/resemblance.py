"""Compare a synthetic dataset with its cohort: margins, correlations and missingness."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics.arrays import BoolArray, FloatArray
from blockmiss.numerics.bit_kernels import count_intersections
from blockmiss.numerics.bits import count_bits, unpack_bits
from blockmiss.numerics.streams import create_rng
from blockmiss.synthesis.core import fit_lasso_path
from blockmiss.synthesis.datasets import MaskedDataset
from blockmiss.synthesis.participation import compute_block_masks

_MIN_PAIR_COUNT = 100  # jointly observed subjects; a correlation's standard error is then <= 0.1
_MIN_CLASS_SIZE = 20  # subjects inside and outside a block, so that each fold has both classes


@dataclass(frozen=True)
class _DatasetStatistics:
    """The statistics of one dataset, keyed by their labels in the result table.

    Attributes:
        vectors: Statistics that are indexed by a variable's name, or by a pair of names.
        scalars: The paper's three criteria of structured missingness.
    """

    vectors: dict[str, pd.Series]
    scalars: dict[str, float]


def compare_datasets(real: MaskedDataset, synthetic: MaskedDataset) -> pd.DataFrame:
    """Return one row for each statistic, with its values in `real` and in `synthetic`.

    `agreement` is the statistic's correlation between the datasets, over the variables or pairs
    whose names occur in both.
    """
    real_statistics = _compute_statistics(real)
    synthetic_statistics = _compute_statistics(synthetic)
    rows = []
    for label, real_values in real_statistics.vectors.items():
        synthetic_values = synthetic_statistics.vectors[label]
        paired = pd.concat([real_values, synthetic_values], axis=1, join="inner").dropna()
        rows.append(
            (
                f"{label}: median size",
                real_values.abs().median(),
                synthetic_values.abs().median(),
                paired.corr(min_periods=3).iloc[0, 1],
            )
        )
    rows += [
        (label, real_value, synthetic_statistics.scalars[label], np.nan)
        for label, real_value in real_statistics.scalars.items()
    ]
    return pd.DataFrame(rows, columns=["statistic", "real", "twin", "agreement"])


def _compute_statistics(masked: MaskedDataset) -> _DatasetStatistics:
    """Compute the statistics of `masked`. Moments and pairs omit the categorical variables."""
    dataset = masked.observed_dataset
    matrix = FeatureMatrix.from_dataset(
        dataset,
        [index for index, variable in enumerate(dataset.variables) if variable.feature_count == 1],
    )
    names = pd.Index([variable.name for variable in matrix.variables])
    upper_triangle = np.triu_indices(len(names), 1)
    pair_index = pd.MultiIndex([names, names], list(upper_triangle))

    has_enough_subjects = matrix.pairs.counts >= _MIN_PAIR_COUNT
    correlations = np.where(has_enough_subjects, matrix.pairs.correlation, np.nan)[upper_triangle]

    # The missingness distance is the fraction of subjects with exactly one of a pair missing.
    missing_counts = count_bits(matrix.missing)
    distances = (
        missing_counts[upper_triangle[0]]
        + missing_counts[upper_triangle[1]]
        - 2 * count_intersections(matrix.missing, matrix.missing)[upper_triangle]
    ) / dataset.subject_count

    # `matrix.values` holds z-scores, with 0 in the missing cells.
    third_moments = np.array([np.mean(z * z * z) for z in matrix.values])
    skewness = third_moments * dataset.subject_count / np.maximum(count_bits(matrix.observed), 1)

    vectors = {
        "Prevalence of binaries": pd.Series(matrix.center, names)[matrix.is_indicator],
        "Skewness of amounts": pd.Series(skewness, names)[~matrix.is_indicator],
        "Correlation": pd.Series(correlations, pair_index),
        "Missing rate": pd.Series(dataset.missing_rates, dataset.names),
        "Missingness distance": pd.Series(distances, pair_index),
    }
    block_masks = compute_block_masks(dataset, masked.clusters)
    block_cell_count = count_bits(dataset.missing & block_masks[masked.clusters]).sum()
    missing_cell_count = int(count_bits(dataset.missing).sum())
    scalars = {
        "Criterion 1: share of missing cells in blocks": (
            block_cell_count / max(missing_cell_count, 1)
        ),
        "Criterion 2: mean AUC of blocks from the baseline": (
            _compute_mean_block_auc(masked, unpack_bits(block_masks, dataset.subject_count))
        ),
        "Criterion 3: rank correlation of |ρ| with missingness distance": (
            _compute_rank_correlation(np.abs(correlations), distances)
        ),
    }
    return _DatasetStatistics(vectors, scalars)


def _compute_rank_correlation(correlations: FloatArray, distances: FloatArray) -> float:
    """Return Spearman's correlation of two (pair_count,) arrays, omitting NaN `correlations`."""
    is_defined = ~np.isnan(correlations)
    if is_defined.sum() <= 2 or np.ptp(distances[is_defined]) == 0:
        return np.nan
    return stats.spearmanr(correlations[is_defined], distances[is_defined]).statistic


def _compute_mean_block_auc(masked: MaskedDataset, is_in_block: BoolArray) -> float:
    """Return the mean over blocks of the best AUC of a LASSO on the baseline cluster, cluster 0.

    `is_in_block` has shape (cluster_count, subject_count).
    """
    baseline_indices = np.flatnonzero(masked.clusters == 0).tolist()
    features = FeatureMatrix.from_dataset(masked.observed_dataset, baseline_indices).values
    aucs = [
        max(
            point.auc
            for point in fit_lasso_path(features, membership, create_rng(0, "resemblance"))
        )
        for membership in is_in_block[1:]
        if _MIN_CLASS_SIZE <= membership.sum() <= len(membership) - _MIN_CLASS_SIZE
    ]
    return float(np.mean(aucs)) if aucs else np.nan
