"""Estimation of the paper's parameters from a cohort and its variable clusters (§2.3)."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics.arrays import BitMask, BoolArray, Float64Array, IntArray
from blockmiss.numerics.bits import count_bits, unpack_bits
from blockmiss.numerics.pairwise import compute_pairwise_statistics
from blockmiss.numerics.streams import create_rng
from blockmiss.synthesis.core import FOLD_COUNT, fit_lasso_path, select_sparsest_point
from blockmiss.synthesis.correlations import compute_correlation_histograms
from blockmiss.synthesis.parameters import ClusterParameters, PaperParameters
from blockmiss.synthesis.participation import compute_block_masks

logger = logging.getLogger(__name__)

# α + β where the variance is too large for any Beta distribution.
_MIN_CONCENTRATION = 0.01
# α + β where the variance is 0.
_MAX_CONCENTRATION = 1e6


@dataclass(frozen=True, kw_only=True)
class EstimationOptions:
    """The `estimation` section of the config, which documents each field."""

    min_subjects: int = 10
    max_variables: int = 3000
    min_cluster_size: int = 2
    max_missing_rate: float = 0.8
    fdr: float | None = 0.05
    auc_tolerance: float = 0.01
    penalty: float | None = None


def estimate_paper_parameters(
    dataset: Dataset, labels: IntArray, options: EstimationOptions, seed: int
) -> PaperParameters:
    """Estimate the paper's model. `labels` has each variable's cluster, and 0 is the baseline."""
    block_masks = compute_block_masks(dataset, labels)
    exclusion_reasons = {
        label: _get_exclusion_reason(dataset, labels == label, options)
        for label in range(1, len(block_masks))
    }
    modelled_labels = [label for label, reason in exclusion_reasons.items() if not reason]
    logger.info("Estimating correlations of the baseline and clusters %s", modelled_labels)
    histograms = compute_correlation_histograms(
        dataset,
        labels,
        modelled_labels,
        create_rng(seed, "correlations"),
        min_subjects=options.min_subjects,
        fdr=options.fdr,
    )

    baseline = _build_baseline_matrix(dataset, labels == 0, options.min_subjects)
    clusters = []
    for label in modelled_labels:
        logger.info("Estimating cluster %d", label)
        cluster = _estimate_cluster(
            dataset, label, labels == label, block_masks[label], options.min_subjects
        )
        if cluster.structured_rate:
            in_block = unpack_bits(block_masks[label], dataset.subject_count)
            rng = create_rng(seed, "folds", label)
            cluster = _select_core_variables(cluster, baseline, in_block, options, rng)
        clusters.append(cluster)

    # Up to here `core_variables` index the baseline. In the result they index the union of cores.
    core_indices = sorted({index for cluster in clusters for index in cluster.core_variables})
    return PaperParameters(
        clusters=[
            replace(cluster, core_variables=list(map(core_indices.index, cluster.core_variables)))
            for cluster in clusters
        ],
        core=[baseline.variables[baseline.variable_indices[index]].name for index in core_indices],
        core_correlation=_compute_core_correlation(baseline, core_indices, options.min_subjects),
        correlations=histograms,
        left_out=[
            {"cluster": label, "reason": reason}
            for label, reason in exclusion_reasons.items()
            if reason
        ],
    )


def fit_beta_distribution(rates: Float64Array) -> tuple[float, float]:
    """Return α and β by the method of moments. Without a solution, only the mean is matched."""
    mean = min(float(rates.mean()), 1 - 1e-6)
    variance = max(float(rates.var()), 1e-300)
    concentration = mean * (1 - mean) / variance - 1
    concentration = float(np.clip(concentration, _MIN_CONCENTRATION, _MAX_CONCENTRATION))
    return mean * concentration, (1 - mean) * concentration


def _get_exclusion_reason(
    dataset: Dataset, in_cluster: BoolArray, options: EstimationOptions
) -> str:
    """Return why the variables `in_cluster` are not modelled, or "" if they are."""
    if in_cluster.sum() < options.min_cluster_size:
        return f"fewer than {options.min_cluster_size} variables (estimation.min_cluster_size)"
    rate = dataset.missing_rates[in_cluster].mean()
    if rate > options.max_missing_rate:
        return (
            f"{rate:.0%} missing, over {options.max_missing_rate:.0%} (estimation.max_missing_rate)"
        )
    return ""


def _estimate_cluster(
    dataset: Dataset, label: int, in_cluster: BoolArray, block_mask: BitMask, min_subjects: int
) -> ClusterParameters:
    """Estimate sizes, rates and prevalences. Those based on under `min_subjects` are suppressed.

    `in_cluster` selects the cluster's variables, and `block_mask` the subjects in its block.
    """
    missing = dataset.missing[in_cluster]
    applicable = missing | dataset.observed[in_cluster]
    eligible_count = count_bits(np.bitwise_or.reduce(applicable))
    minority_count = min(count_bits(block_mask), eligible_count - count_bits(block_mask))
    if minority_count < max(min_subjects, FOLD_COUNT):
        block_mask = np.zeros_like(block_mask)
    scattered = missing & ~block_mask
    scattered_rates = count_bits(scattered) / np.maximum(count_bits(applicable & ~block_mask), 1)
    has_enough_subjects = count_bits(np.bitwise_or.reduce(scattered)) >= min_subjects
    alpha, beta = fit_beta_distribution(scattered_rates * has_enough_subjects)

    indicators = FeatureMatrix.from_dataset(
        dataset, np.flatnonzero(in_cluster & dataset.has_classes)
    )
    observed_counts = count_bits(indicators.observed)
    min_prevalences = min_subjects / np.maximum(observed_counts, 1)
    prevalences = indicators.center.clip(min_prevalences, 1 - min_prevalences)
    return ClusterParameters(
        label=label,
        variables=int((in_cluster & ~dataset.has_classes).sum()) + len(observed_counts),
        binary=len(observed_counts),
        structured_rate=float(count_bits(block_mask) / eligible_count),
        alpha=alpha,
        beta=beta,
        prevalences=np.sort(prevalences[observed_counts >= 2 * min_subjects]).round(6).tolist(),
    )


def _build_baseline_matrix(
    dataset: Dataset, in_baseline: BoolArray, min_subjects: int
) -> FeatureMatrix:
    """Return the mean-imputed baseline. Features based on under `min_subjects` are set to 0."""
    baseline = FeatureMatrix.from_dataset(dataset, np.flatnonzero(in_baseline))
    minority_fractions = np.minimum(baseline.center, 1 - baseline.center)
    informative_counts = np.where(baseline.is_indicator, minority_fractions, 1) * count_bits(
        baseline.observed
    )
    baseline.values[np.rint(informative_counts) < min_subjects] = 0
    return baseline


def _select_core_variables(
    cluster: ClusterParameters,
    baseline: FeatureMatrix,
    in_block: BoolArray,
    options: EstimationOptions,
    rng: np.random.Generator,
) -> ClusterParameters:
    """Return `cluster` with the LASSO path of `in_block`, and the `baseline` features selected."""
    path = fit_lasso_path(baseline.values, in_block, rng, options.penalty)
    best_point = select_sparsest_point(path, 0)
    selected_point = next(
        (point for point in path if point.penalty == options.penalty),
        select_sparsest_point(path, options.auc_tolerance),
    )
    path_records = [
        {
            "penalty": float(f"{point.penalty:.6g}"),
            "auc": round(point.auc, 5),
            "variables": len(point.feature_indices),
            "binary": int(baseline.is_indicator[point.feature_indices].sum()),
            "best": point is best_point,
            "chosen": point is selected_point,
        }
        for point in path
    ]
    return replace(
        cluster,
        auc=round(selected_point.auc, 5) if len(selected_point.feature_indices) else 0.5,
        core_variables=selected_point.feature_indices.tolist(),
        lasso=path_records,
    )


def _compute_core_correlation(
    baseline: FeatureMatrix, core_indices: list[int], min_subjects: int
) -> list[list[float]]:
    """Return pairwise correlations, with 0 for a pair observed in fewer than `min_subjects`."""
    pairs = compute_pairwise_statistics(
        baseline.values[core_indices], baseline.observed[core_indices]
    )
    correlation = np.where(pairs.counts >= min_subjects, np.nan_to_num(pairs.correlation), 0)
    np.fill_diagonal(correlation, 1)
    return correlation.astype(float).round(4).tolist()
