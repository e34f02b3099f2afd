"""Core variables: the baseline features that predict a block (paper §2.3, step 5)."""

import logging
from dataclasses import dataclass
from functools import partial

import numpy as np

from blockmiss.numerics.arrays import BoolArray, Float32Array, IntArray
from blockmiss.numerics.auc import compute_auc
from blockmiss.numerics.lasso import LassoPath
from blockmiss.numerics.threads import map_in_parallel

logger = logging.getLogger(__name__)

# The usual compromise between the cost and the bias of cross-validation.
FOLD_COUNT = 5
# The ratio of consecutive penalties, close enough to 1 for warm starts to converge quickly.
_PENALTY_RATIO = 0.8
# The path then ends at about 1/1000 of the largest penalty.
_MAX_PATH_LENGTH = 32
# After this many steps without an improvement in AUC, the path only overfits.
_EARLY_STOPPING_ROUNDS = 4
# A smaller increase in AUC is cross-validation noise.
_MIN_AUC_IMPROVEMENT = 2e-4


@dataclass(frozen=True)
class PathPoint:
    """One LASSO fit. `penalty` is the paper's λ: scikit-learn's `alpha` on the whole cohort."""

    penalty: float
    auc: float
    feature_indices: IntArray


def fit_lasso_path(
    features: Float32Array,
    in_block: BoolArray,
    rng: np.random.Generator,
    required_penalty: float | None = None,
) -> list[PathPoint]:
    """Return the cross-validated LASSO path of `in_block`, by decreasing penalty.

    `features` has shape (feature_count, subject_count). The path starts at the empty model, and
    includes `required_penalty` if that is given.
    """
    folds = _assign_folds(in_block, rng)
    # No subject has the fold FOLD_COUNT, so the last fit uses the whole cohort.
    training_masks = [folds != fold for fold in range(FOLD_COUNT + 1)]
    fits = map_in_parallel(partial(LassoPath, features, in_block), training_masks)

    max_penalty = float(fits[-1].absolute_gradient.max(initial=0))
    penalties = {required_penalty} if required_penalty else set()
    if max_penalty:
        penalties |= {max_penalty * _PENALTY_RATIO**step for step in range(1, _MAX_PATH_LENGTH)}
    path = [PathPoint(max_penalty, 0.5, np.empty(0, int))]
    last_improvement_index = 0
    for penalty in sorted(penalties, reverse=True):
        point = _fit_path_point(fits, folds, in_block, penalty)
        if point.auc > max(previous.auc for previous in path) + _MIN_AUC_IMPROVEMENT:
            last_improvement_index = len(path)
        path.append(point)
        has_plateaued = len(path) - last_improvement_index > _EARLY_STOPPING_ROUNDS
        if has_plateaued and penalty <= (required_penalty or np.inf):
            break
    return sorted(path, key=lambda point: -point.penalty)


def select_sparsest_point(path: list[PathPoint], auc_tolerance: float) -> PathPoint:
    """Return the point with the largest penalty whose AUC is within `auc_tolerance` of the best."""
    max_auc = max(point.auc for point in path)
    return next(point for point in path if point.auc >= max_auc - auc_tolerance)


def _assign_folds(in_block: BoolArray, rng: np.random.Generator) -> IntArray:
    """Return a random fold for each subject, stratified by `in_block`."""
    permutation = rng.permutation(len(in_block))
    stratified_order = permutation[np.argsort(in_block[permutation], kind="stable")]
    folds = np.empty(len(in_block), int)
    folds[stratified_order] = np.arange(len(in_block)) % FOLD_COUNT
    return folds


def _fit_path_point(
    fits: list[LassoPath], folds: IntArray, in_block: BoolArray, penalty: float
) -> PathPoint:
    """Update `fits` in place to `penalty`. The loss is a sum, so each scales it by its size."""
    map_in_parallel(lambda fit: fit.fit_penalty(penalty * float(fit.training_weights.mean())), fits)
    fold_aucs = [
        compute_auc(fits[fold].logits[folds == fold], in_block[folds == fold])
        for fold in range(FOLD_COUNT)
    ]
    point = PathPoint(penalty, float(np.mean(fold_aucs)), np.flatnonzero(fits[-1].coefficients))
    logger.info("λ = %.4g: %d variables, AUC %.4f", penalty, len(point.feature_indices), point.auc)
    return point
