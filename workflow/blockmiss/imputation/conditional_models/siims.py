"""SIIMS (Fischer, 2020): for each variable, try the learners on held-out subjects."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from blockmiss.imputation.conditional_models.bart import Bart
from blockmiss.imputation.conditional_models.cart import Cart
from blockmiss.imputation.conditional_models.criteria import (
    compute_crps,
    compute_pseudo_mse,
    fit_expected_histogram,
)
from blockmiss.imputation.conditional_models.data import ConditionalData, WarmStart
from blockmiss.imputation.conditional_models.donor_forest import DonorForest
from blockmiss.imputation.conditional_models.forest import Forest
from blockmiss.imputation.conditional_models.glm import Glm
from blockmiss.imputation.conditional_models.propensity import (
    DoublyRobust,
    append_propensity,
    estimate_response_log_odds,
)
from blockmiss.imputation.contract import Learner
from blockmiss.numerics.arrays import Float64Array, FloatArray, IntArray

# The talk's weights on the Hellinger distance and on the pseudo-MSE.
_TALK_WEIGHTS = {"hellinger": (1.0, 0.0), "mse": (0.0, 1.0), "both": (0.5, 0.5)}
_DRAW_COUNT = 30  # for each held-out subject; their noise is then small beside the subjects'
_HOLDOUT_FRACTION = 1 / 3  # the usual split
_MIN_SUBJECTS = 15  # with fewer, five held-out subjects would decide
_MAX_HOLDOUT_COUNT = 1000  # they distinguish learners that differ by a few percent
_MAX_TRAINING_COUNT = 3000  # it bounds the cost of the selection in a tall table
_TREE_PENALTY = 0.05  # of the GLM's score: trees flatten weak relations, so a small gain is a loss


@dataclass(frozen=True, kw_only=True)
class Siims(Learner):
    """The learner `siims`. Candidates are scored on a holdout set, and the best is refitted to all.

    Attributes:
        criterion: `crps` selects once for each variable. The talk's criteria select in every
            iteration, as the talk does.
        use_bart: Whether BART is a candidate. None means yes for the talk's criteria only.
        double_robust: Whether the propensity to respond is a feature.
    """

    criterion: Literal["crps", "hellinger", "mse", "both"] = "crps"
    use_bart: bool | None = None
    double_robust: bool = False

    label = "SIIMS"
    needs_predictors = False

    @property
    def initial_learner(self) -> Learner:
        return Glm(curves=self.criterion == "crps")

    def select_learner(self, data: ConditionalData, rng: np.random.Generator) -> Learner:
        if self.criterion in _TALK_WEIGHTS:
            return self
        if self.double_robust:
            data = append_propensity(data)
        # Unselected features rightly widen the GLM's draws, so it is scored without them.
        candidates = {"glm": Glm(curves=True, select=True), "donor_forest": DonorForest()}
        best = self._select_best(data, candidates, None, rng)
        best = Glm(curves=True) if isinstance(best, Glm) else best
        return DoublyRobust(inner=best) if self.double_robust else best

    def draw(self, data: ConditionalData, rng: np.random.Generator, count: int) -> FloatArray:
        if self.criterion not in _TALK_WEIGHTS:
            return self.select_learner(data, rng).select_model(data, rng).draw(data, rng, count)
        log_odds = estimate_response_log_odds(data) if _TALK_WEIGHTS[self.criterion][0] else None
        if self.double_robust:
            data = append_propensity(data, log_odds)
        candidates = {"glm": Glm(select=True), "cart": Cart(), "forest": Forest()}
        return self._select_best(data, candidates, log_odds, rng).draw(data, rng, count)

    def _select_best(
        self,
        data: ConditionalData,
        candidates: dict[str, Learner],
        log_odds: Float64Array | None,
        rng: np.random.Generator,
    ) -> Learner:
        """Return the candidate with the least score, and record the scores in `data`."""
        uses_bart = self.criterion in _TALK_WEIGHTS if self.use_bart is None else self.use_bart
        if uses_bart and data.class_count <= 2:
            candidates = candidates | {"bart": Bart()}
        best_name = "glm"
        if data.fit_count >= _MIN_SUBJECTS and len(data.design):
            scores = self._score_candidates(data, list(candidates.values()), log_odds, rng)
            best_name = list(candidates)[scores.argmin()]
            data.record.update(zip((f"score_{name}" for name in candidates), scores, strict=True))
        data.record["learner"] = best_name
        return candidates[best_name]

    def _score_candidates(
        self,
        data: ConditionalData,
        candidates: list[Learner],
        log_odds: Float64Array | None,
        rng: np.random.Generator,
    ) -> Float64Array:
        """Return each candidate's score. With `log_odds`, the missing subjects are drawn too."""
        training, holdout = _split_subjects(data, rng)
        missing_design = data.imputation_design[:, : 0 if log_odds is None else None]
        training_data = replace(
            data.select_subjects(training),
            imputation_design=np.hstack([data.design[:, holdout], missing_design]),
            # Observed values need not obey the declared bounds.
            support=replace(
                data.support,
                low=min(data.support.low, data.target.min()),
                high=max(data.support.high, data.target.max()),
            ),
            parameter_rng=rng,
            warm_start=WarmStart(),
            record={},
        )
        center, scale = data.center_and_scale
        draws = np.array([learner.draw(training_data, rng, _DRAW_COUNT) for learner in candidates])
        holdout_draws, missing_draws = np.split((draws - center) / scale, [len(holdout)], axis=2)
        actual, class_count = data.standardized_target[holdout], data.class_count
        if self.criterion == "crps":
            losses = [compute_crps(values, actual, class_count) for values in holdout_draws]
            return _compute_penalized_losses(np.array(losses))

        criteria = np.zeros((2, len(candidates)))
        if log_odds is not None:
            expected = fit_expected_histogram(log_odds, data.standardized_target, class_count)
            criteria[0] = list(map(expected.compute_hellinger_distance, missing_draws))
        criteria[1] = [compute_pseudo_mse(values, actual, class_count) for values in holdout_draws]
        sds = np.maximum(criteria.std(axis=1, keepdims=True), 1e-12)
        return _TALK_WEIGHTS[self.criterion] @ (
            (criteria - criteria.mean(axis=1, keepdims=True)) / sds
        )


def _split_subjects(data: ConditionalData, rng: np.random.Generator) -> tuple[IntArray, IntArray]:
    """Return random training and holdout subjects. Training has a subject of every class."""
    order = rng.permutation(data.fit_count)
    if data.class_count:
        order = np.delete(order, np.unique(data.target[order], return_index=True)[1])
    holdout_count = min(round(_HOLDOUT_FRACTION * data.fit_count), _MAX_HOLDOUT_COUNT)
    holdout, unused = order[:holdout_count], order[holdout_count + _MAX_TRAINING_COUNT :]
    return np.delete(np.arange(data.fit_count), np.concatenate([holdout, unused])), holdout


def _compute_penalized_losses(losses: Float64Array) -> Float64Array:
    """Return each learner's mean loss, plus a penalty for not being the GLM.

    `losses` has shape (learner_count, holdout_count), and row 0 is the GLM. The penalty is two
    standard errors of the difference from the GLM, plus a fraction of the GLM's loss.
    """
    penalties = 2 * (losses - losses[0]).std(axis=1) / np.sqrt(losses.shape[1])
    penalties[1:] += _TREE_PENALTY * losses[0].mean()
    return losses.mean(axis=1) + penalties
