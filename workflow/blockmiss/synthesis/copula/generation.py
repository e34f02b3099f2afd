"""The copula generator."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logit

from blockmiss.numerics.arrays import BitMask, BoolArray, Float32Array, Float64Array, IntArray
from blockmiss.numerics.bits import pack_bits
from blockmiss.numerics.latent import compute_normal_scores
from blockmiss.numerics.streams import create_rng
from blockmiss.numerics.threads import use_threads
from blockmiss.synthesis.copula.parameters import (
    CopulaParameters,
    TreeNode,
    map_latent_to_variables,
)
from blockmiss.synthesis.copula.rules import apply_rules
from blockmiss.synthesis.datasets import MAX_LATENT_SUBJECTS, Twin
from blockmiss.synthesis.propensity import calibrate_probabilities
from blockmiss.synthesis.sampling import (
    build_complete_dataset,
    get_mnar_strengths,
    sample_block,
    sample_correlated_normals,
    sample_mcar_mask,
)


class _SampledMasks(NamedTuple):
    """The masks of one mechanism, each with shape (variable_count, word_count)."""

    unobserved: BitMask
    in_block: BitMask
    not_applicable: BitMask


def generate_copula_dataset(
    parameters: CopulaParameters, subject_count: int, seed: int, mnar: float | None
) -> Twin:
    """Sample latent normals, transform them to values, apply the rules, and sample the masks."""
    covariance = parameters.correlation.astype(np.float64)
    with use_threads(1):  # rounding depends on the thread count, and can flip a binary value
        factor = np.linalg.cholesky(covariance)
    normals = sample_correlated_normals(factor, subject_count, seed)
    values = _transform_normals(parameters, normals)
    _apply_sums(parameters, values, seed)
    skip_masks = apply_rules(parameters.variables, values)

    sampled = {
        mechanism: _sample_masks(parameters, normals, skip_masks, strength, seed)
        for mechanism, strength in get_mnar_strengths(mnar).items()
    }
    truth = build_complete_dataset(parameters.variables, values)
    truth = replace(truth, observed=truth.observed & ~sampled["structured"].not_applicable)
    labels = np.array(parameters.clusters)
    masks = {name: sampled[name].unobserved & truth.observed for name in sampled}
    block_masks = {name: sampled[name].in_block & masks[name] for name in sampled}
    mcar_mask = sample_mcar_mask(masks["structured"], labels, subject_count, seed)
    masks["mcar"] = mcar_mask & truth.observed
    block_masks["mcar"] = np.zeros_like(mcar_mask)
    return Twin(
        truth=truth,
        clusters=labels,
        masks=masks,
        blocks=block_masks,
        covariance=covariance,
        owner=map_latent_to_variables(parameters.variables),
        margins=parameters.margins,
        latent=normals[:, :MAX_LATENT_SUBJECTS].copy(),
        projection=parameters.projection,
    )


def _transform_normals(parameters: CopulaParameters, normals: Float32Array) -> Float32Array:
    """Map `normals` (latent_count, subject_count) to values (variable_count, subject_count)."""
    subject_count = normals.shape[1]
    variable_indices = map_latent_to_variables(parameters.variables)
    values = np.empty((len(parameters.variables), subject_count), np.float32)
    for index, variable in enumerate(parameters.variables):
        features = [
            parameters.margins[latent_index].transform_normals(normals[latent_index])
            for latent_index in np.flatnonzero(variable_indices == index)
        ]
        if variable.kind == "categorical":
            # The first level whose indicator is 1, or else the last level.
            values[index] = np.argmax([*features, np.ones(subject_count)], axis=0)
        else:
            values[index] = features[0].clip(*variable.bounds)
    return values


def _apply_sums(parameters: CopulaParameters, values: Float32Array, seed: int) -> None:
    """Overwrite each total in `values` with the weighted sum of its operands, plus noise."""
    for model in parameters.sums:
        variable = parameters.variables[model.variable]
        rng = create_rng(seed, "sum", variable.name)
        offsets = rng.normal(model.intercept, model.spread, values.shape[1])
        totals = np.array(model.slopes) @ values[model.parts] + offsets
        values[model.variable] = totals.clip(*variable.bounds)


def _sample_masks(
    parameters: CopulaParameters,
    normals: Float32Array,
    skip_masks: dict[int, BoolArray],
    mnar_strength: float,
    seed: int,
) -> _SampledMasks:
    """Sample the blocks, then each tree's outcome. Each result is a feature of the later models.

    `skip_masks` maps a variable's index to the subjects for whom its condition is false.
    """
    subject_count = normals.shape[1]
    labels = np.array(parameters.clusters)
    latent_labels = labels[map_latent_to_variables(parameters.variables)]
    # The models were fitted to normal scores, in which tied values share a score.
    features: list[np.ndarray] = [
        compute_normal_scores(parameters.margins[index].transform_normals(normals[index]))[0]
        for index in parameters.drivers
    ]
    unobserved, in_block, not_applicable = np.zeros((3, len(labels), subject_count), bool)

    for model in parameters.participation:
        logits = np.array(model.slopes) @ np.reshape(features, (-1, subject_count))
        cluster_normals = normals[latent_labels == model.cluster]
        rng = create_rng(seed, "block", model.cluster)
        outcome = sample_block(logits, model.rate, cluster_normals, mnar_strength, rng)
        in_block[labels == model.cluster] = outcome
        features.append(outcome)

    for tree in parameters.rules:
        if tree.not_applicable and tree.variable in skip_masks:
            outcome = skip_masks[tree.variable]
        else:
            probabilities = _predict_probabilities(tree.tree, features, np.arange(subject_count))
            _calibrate_to_rate(probabilities, tree.rate)
            name = parameters.variables[tree.variable].name
            rng = create_rng(seed, "rule", name, tree.not_applicable)
            outcome = rng.random(subject_count) < probabilities
        target_mask = not_applicable if tree.not_applicable else unobserved
        target_mask[tree.variable] = outcome
        features.append(outcome)

    for index, is_skipped in skip_masks.items():
        not_applicable[index] = is_skipped
    return _SampledMasks(pack_bits(unobserved), pack_bits(in_block), pack_bits(not_applicable))


def _predict_probabilities(
    node: TreeNode, features: list[np.ndarray], subject_indices: IntArray
) -> Float64Array:
    """Return the probability of the leaf below `node` for each of `subject_indices`."""
    if not isinstance(node, list):
        return np.full(len(subject_indices), node)
    feature_index, threshold, left_child, right_child = node
    is_above = features[feature_index][subject_indices] > threshold
    probabilities = np.empty(len(subject_indices))
    for child, in_child in ((left_child, ~is_above), (right_child, is_above)):
        probabilities[in_child] = _predict_probabilities(child, features, subject_indices[in_child])
    return probabilities


def _calibrate_to_rate(probabilities: Float64Array, rate: float) -> None:
    """Shift `probabilities` in place to the mean `rate`, except those that are exactly 0 or 1.

    This removes the error that accumulates along the sequence of trees.
    """
    is_uncertain = (probabilities > 0) & (probabilities < 1)
    remaining_count = rate * len(probabilities) - (probabilities == 1).sum()
    target_rate = remaining_count / max(is_uncertain.sum(), 1)
    if is_uncertain.any() and 0 < target_rate < 1:
        logits = logit(probabilities[is_uncertain])
        probabilities[is_uncertain] = calibrate_probabilities(logits, target_rate)
