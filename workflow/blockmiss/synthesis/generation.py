"""The paper's generator (§2.4)."""

from itertools import combinations_with_replacement

import numpy as np
from scipy.special import ndtri

from blockmiss.data.variable import Variable
from blockmiss.errors import InputError
from blockmiss.numerics.arrays import BitMask, Float32Array, Float64Array, IntArray
from blockmiss.numerics.bits import count_words, pack_bits
from blockmiss.numerics.nearest_correlation import compute_nearest_correlation_root
from blockmiss.numerics.streams import create_rng
from blockmiss.numerics.threads import use_threads
from blockmiss.synthesis.datasets import MAX_LATENT_SUBJECTS, Twin
from blockmiss.synthesis.histograms import format_pair_key
from blockmiss.synthesis.margins import STANDARD_NORMAL, Margin
from blockmiss.synthesis.parameters import ClusterParameters, PaperParameters
from blockmiss.synthesis.propensity import calibrate_logits
from blockmiss.synthesis.sampling import (
    build_complete_dataset,
    get_mnar_strengths,
    sample_block,
    sample_correlated_normals,
    sample_mcar_mask,
    sample_scattered_mask,
    summarize_projection,
)


def generate_paper_dataset(
    parameters: PaperParameters, subject_count: int, seed: int, mnar: float | None
) -> Twin:
    """Generate the core variables, then each cluster's, with its binary variables last.

    The sampled correlations are first projected to a valid correlation matrix, and the values are
    sampled from the result. The stored covariance is therefore that of the data.
    """
    clusters = parameters.clusters
    if parameters.variable_count < 2 or not clusters:
        reasons = "; ".join(
            f"cluster {record['cluster']}: {record['reason']}" for record in parameters.left_out
        )
        raise InputError(f"generator='paper' has no cluster to simulate. {reasons}")
    labels = np.repeat(
        [0, *(cluster.label for cluster in clusters)],
        [len(parameters.core), *(cluster.variables for cluster in clusters)],
    )
    sampled_correlations = _sample_correlations(parameters, labels, seed)
    with use_threads(1):  # rounding depends on the thread count, and can flip a binary value
        factor = compute_nearest_correlation_root(sampled_correlations)
    values = sample_correlated_normals(factor, subject_count, seed)
    masks, block_masks = _sample_masks(parameters, labels, values, seed, mnar)
    latent = values[:, :MAX_LATENT_SUBJECTS].copy()

    variables, margins = _build_variables(parameters, seed)
    for index, variable in enumerate(variables):
        if variable.has_classes:
            values[index] = margins[index].transform_normals(values[index])
    covariance = factor @ factor.T
    return Twin(
        truth=build_complete_dataset(variables, values),
        clusters=labels,
        masks=masks,
        blocks=block_masks,
        covariance=covariance,
        owner=np.arange(len(variables)),
        margins=margins,
        latent=latent,
        projection=summarize_projection(sampled_correlations, covariance),
    )


def _sample_correlations(parameters: PaperParameters, labels: IntArray, seed: int) -> Float32Array:
    """Return a symmetric matrix with a unit diagonal, which need not be positive definite."""
    correlations = np.zeros((len(labels), len(labels)), np.float32)
    for first, second in combinations_with_replacement(dict.fromkeys(labels.tolist()), 2):
        submatrix = np.ix_(labels == first, labels == second)
        pair_key = format_pair_key(first, second)
        if pair_key == "0-0" and parameters.core_correlation is not None:
            correlations[submatrix] = parameters.core_correlation
        else:
            correlations[submatrix] = parameters.correlations[pair_key].sample_correlations(
                create_rng(seed, "correlations", pair_key), correlations[submatrix].shape
            )
    upper_triangle = np.triu(correlations, 1)
    return upper_triangle + upper_triangle.T + np.eye(len(labels), dtype=np.float32)


def _sample_masks(
    parameters: PaperParameters,
    labels: IntArray,
    normals: Float32Array,
    seed: int,
    mnar: float | None,
) -> tuple[dict[str, BitMask], dict[str, BitMask]]:
    """Return each mechanism's missing cells, and the subset of them that lies in blocks.

    `normals` has shape (variable_count, subject_count).
    """
    subject_count = normals.shape[1]
    cluster_rates = [_sample_scattered_rates(cluster, seed) for cluster in parameters.clusters]
    rates = np.concatenate([np.zeros(len(parameters.core)), *cluster_rates])
    scattered = sample_scattered_mask(rates, subject_count, seed, "scattered")
    block_masks = {
        mechanism: _sample_block_mask(parameters.clusters, labels, normals, strength, seed)
        for mechanism, strength in get_mnar_strengths(mnar).items()
    }
    masks = {mechanism: block_mask | scattered for mechanism, block_mask in block_masks.items()}
    masks["mcar"] = sample_mcar_mask(masks["structured"], labels, subject_count, seed)
    block_masks["mcar"] = np.zeros_like(scattered)
    return masks, block_masks


def _sample_scattered_rates(cluster: ClusterParameters, seed: int) -> Float64Array:
    """Return each variable's missing rate outside the block of `cluster`."""
    if not cluster.alpha:
        return np.zeros(cluster.variables)
    return create_rng(seed, "rates", cluster.label).beta(
        cluster.alpha, cluster.beta, cluster.variables
    )


def _sample_block_mask(
    clusters: list[ClusterParameters],
    labels: IntArray,
    normals: Float32Array,
    mnar_strength: float,
    seed: int,
) -> BitMask:
    """Return the cells in blocks, with shape (variable_count, word_count)."""
    block_mask = np.zeros((len(labels), count_words(normals.shape[1])), np.uint64)
    for cluster in clusters:
        indices = np.flatnonzero(labels == cluster.label)
        members = slice(indices[0], indices[-1] + 1)  # they are contiguous, so no copy is needed
        core_sums = normals[cluster.core_variables].sum(axis=0)
        logits = calibrate_logits(core_sums, cluster.structured_rate, cluster.auc)
        rng = create_rng(seed, "block", cluster.label)
        block_mask[members] = pack_bits(
            sample_block(logits, cluster.structured_rate, normals[members], mnar_strength, rng)
        )
    return block_mask


def _build_variables(parameters: PaperParameters, seed: int) -> tuple[list[Variable], list[Margin]]:
    """Return the anonymous variables and their margins, in the order of the generated rows."""
    variables = [Variable(f"core_{index + 1}") for index in range(len(parameters.core))]
    margins = [STANDARD_NORMAL] * len(variables)
    for cluster in parameters.clusters:
        names = [f"c{cluster.label}_{index + 1}" for index in range(cluster.variables)]
        continuous_count = cluster.variables - cluster.binary
        variables += [Variable(name) for name in names[:continuous_count]]
        variables += [Variable(name, "binary", (0, 1)) for name in names[continuous_count:]]
        margins += [STANDARD_NORMAL] * continuous_count
        margins += map(Margin.from_threshold, _compute_thresholds(cluster, seed))
    return variables, margins


def _compute_thresholds(cluster: ClusterParameters, seed: int) -> Float64Array:
    """Return each binary variable's threshold: from its prevalence, or else sampled."""
    if cluster.prevalences:
        return ndtri(1 - np.resize(cluster.prevalences, cluster.binary))
    return create_rng(seed, "thresholds", cluster.label).standard_normal(cluster.binary)
