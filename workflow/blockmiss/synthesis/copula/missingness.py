"""Missingness models: a logistic regression for each block, then a tree for each variable."""

import numpy as np
from sklearn.tree import DecisionTreeClassifier

from blockmiss.data.dataset import Dataset
from blockmiss.numerics.arrays import BitMask, BoolArray, Float32Array, Float64Array, IntArray
from blockmiss.numerics.bit_kernels import count_intersections
from blockmiss.numerics.bits import count_bits, pack_bits, unpack_bits
from blockmiss.numerics.logistic import fit_ridge_logistic
from blockmiss.numerics.threads import map_in_parallel
from blockmiss.synthesis.copula.parameters import MissingnessTree, ParticipationModel, TreeNode

# A weak penalty, which keeps the coefficients finite when a block is perfectly separated.
_RIDGE_PENALTY = 0.25
# A tree considers only this many earlier indicators, which bounds its cost in wide tables.
_MAX_CANDIDATE_INDICATORS = 10
# The same limit for the predictor variables.
_MAX_CANDIDATE_PREDICTORS = 4
# Enough for a block, a skip pattern and a few predictors, while the model file stays small.
_MAX_LEAF_COUNT = 8
# In bits, summed over all subjects. It exceeds the gain of the best candidate split on pure noise.
_MIN_SPLIT_GAIN = 12


def fit_participation_models(
    blocks: dict[int, BoolArray], predictors: Float32Array
) -> list[ParticipationModel]:
    """Regress each block on `predictors` (predictor_count, subject_count) and the earlier blocks.

    `blocks` maps a cluster label to the subjects in its block.
    """
    models = []
    features = predictors
    for label, in_block in blocks.items():
        rate = float(in_block.mean())
        outcome = in_block.astype(np.float32)
        feature_indices = np.arange(len(features), dtype=np.uint32)
        subject_indices = np.arange(len(outcome), dtype=np.uint32)
        coefficients = np.append(np.log(rate / (1 - rate)), np.zeros(len(features)))
        fit_ridge_logistic(
            features, feature_indices, subject_indices, outcome, coefficients, _RIDGE_PENALTY, False
        )
        models.append(ParticipationModel(label, rate, coefficients[1:].round(4).tolist()))
        features = np.vstack([features, outcome])
    return models


def fit_missingness_trees(
    dataset: Dataset, predictors: Float32Array, blocks: list[BoolArray], min_subjects: int
) -> list[MissingnessTree]:
    """Fit a tree to each variable's not-applicable indicator and to its unobserved indicator.

    Indicators are ordered by increasing frequency. Each is modelled given `predictors`, of shape
    (predictor_count, subject_count), the `blocks` and the earlier indicators.
    """
    subject_count, variable_count = dataset.subject_count, len(dataset.variables)
    unobserved = pack_bits(np.ones(subject_count, bool)) & ~dataset.observed
    indicators = np.vstack([unobserved & ~dataset.missing, unobserved])
    event_counts = count_bits(indicators)
    has_events = np.append(event_counts[:variable_count] > 0, count_bits(dataset.missing) > 0)
    is_modelled = has_events & (event_counts >= min_subjects)
    order = np.flatnonzero(is_modelled)[np.argsort(event_counts[is_modelled], kind="stable")]
    if not len(order):
        return []
    binary_features = np.vstack([*map(pack_bits, blocks), *indicators[order]])
    associations = _compute_absolute_correlations(indicators[order], binary_features, subject_count)

    def fit_indicator(rank: int) -> MissingnessTree:
        outcome = unpack_bits(indicators[order[rank]], subject_count)
        earlier_associations = associations[rank, : len(blocks) + rank]
        binary_indices = np.union1d(
            np.argsort(-earlier_associations, kind="stable")[:_MAX_CANDIDATE_INDICATORS],
            np.arange(len(blocks)),
        )
        covariances = predictors @ (outcome - outcome.mean()).astype(np.float32)
        predictor_indices = np.argsort(-np.abs(covariances))[:_MAX_CANDIDATE_PREDICTORS]
        features = np.vstack(
            [
                predictors[predictor_indices],
                unpack_bits(binary_features[binary_indices], subject_count),
            ]
        )
        feature_indices = np.append(predictor_indices, len(predictors) + binary_indices)
        indicator_index = int(order[rank])
        return MissingnessTree(
            variable=indicator_index % variable_count,
            not_applicable=indicator_index < variable_count,
            rate=float(outcome.mean()),
            tree=_fit_tree(features, feature_indices, outcome, min_subjects),
        )

    return map_in_parallel(fit_indicator, range(len(order)))


def _compute_absolute_correlations(
    left_masks: BitMask, right_masks: BitMask, subject_count: int
) -> Float64Array:
    """Return the absolute phi coefficients, with shape (len(left_masks), len(right_masks))."""
    left_rates = count_bits(left_masks)[:, None] / subject_count
    right_rates = count_bits(right_masks) / subject_count
    covariances = (
        count_intersections(left_masks, right_masks) / subject_count - left_rates * right_rates
    )
    variance_products = left_rates * (1 - left_rates) * right_rates * (1 - right_rates)
    return np.abs(covariances) / np.sqrt(variance_products + 1e-12)


def _fit_tree(
    features: Float32Array, feature_indices: IntArray, outcome: BoolArray, min_subjects: int
) -> TreeNode:
    """Return the root of a tree of `outcome`, with at least `min_subjects` in each leaf.

    `features` has shape (candidate_count, subject_count). The nodes refer to its rows by their
    `feature_indices`.
    """
    if not len(features):
        return round(float(outcome.mean()), 4)
    classifier = DecisionTreeClassifier(
        criterion="entropy",
        min_samples_leaf=min_subjects,
        max_leaf_nodes=_MAX_LEAF_COUNT,
        min_impurity_decrease=_MIN_SPLIT_GAIN / len(outcome),
        random_state=0,
    )
    tree = classifier.fit(features.T, outcome).tree_

    def serialize_node(index: int) -> TreeNode:
        if tree.children_left[index] < 0:
            return round(float(tree.value[index, 0, -1]), 4)
        return [
            int(feature_indices[tree.feature[index]]),
            round(float(tree.threshold[index]), 2),
            serialize_node(tree.children_left[index]),
            serialize_node(tree.children_right[index]),
        ]

    return serialize_node(0)
