"""A Gaussian copula over all variables, fitted by EM."""

import numpy as np

from blockmiss.data.events import NO_PREDICTOR, LogEntry
from blockmiss.imputation.contract import LearnedArrays, SingleMethod, add_prefix, extract_prefixed
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.imputation.single.em import IterationBudget, MultivariateNormal, fit_normal
from blockmiss.imputation.single.groups import group_variables
from blockmiss.imputation.single.normal_scores import find_knots, to_normal_scores
from blockmiss.imputation.single.readout import apply_readout, fit_readout
from blockmiss.numerics.arrays import BoolArray, IntArray
from blockmiss.numerics.bit_kernels import count_intersections
from blockmiss.numerics.bits import count_bits, unpack_bits
from blockmiss.numerics.streams import create_rng


class Gaussian(SingleMethod):
    """Impute each cell by its conditional mean, given its subject's other cells.

    A wide table is split into groups of variables. Those marked `always` are predictors in every
    group, and are imputed in one.
    """

    label = "Gaussian copula (ours)"
    copies = 8

    def learn(self, matrix: FeatureMatrix, seed: int) -> LearnedArrays:
        """Fit one copula per group. `matrix.values` is not modified."""
        learned = {"groups": group_variables(matrix)}
        for group, submatrix in _split_matrix(matrix, learned["groups"]).items():
            learned |= add_prefix(group, _fit_copula(submatrix, seed))
        matrix.events += [LogEntry(name, NO_PREDICTOR) for name in _find_isolated_variables(matrix)]
        return learned

    def apply(
        self, learned: LearnedArrays, matrix: FeatureMatrix, dtype: type = np.float64
    ) -> None:
        """Impute in place. With float64, a subject's result does not depend on its batch."""
        groups, is_forced = learned["groups"], _find_forced_variables(matrix)
        for group, submatrix in _split_matrix(matrix, groups).items():
            _apply_copula(submatrix, extract_prefixed(learned, group), dtype)
            if submatrix is not matrix:
                in_group = groups == group
                is_output = in_group[in_group | is_forced][submatrix.variable_indices]
                matrix.values[in_group[matrix.variable_indices]] = submatrix.values[is_output]

    def impute(self, matrix: FeatureMatrix, seed: int) -> None:
        self.apply(self.learn(matrix, seed), matrix, np.float32)


def _find_forced_variables(matrix: FeatureMatrix) -> BoolArray:
    return np.array([variable.predictor == "always" for variable in matrix.variables])


def _split_matrix(matrix: FeatureMatrix, groups: IntArray) -> dict[int, FeatureMatrix]:
    """Return a copy of each group's variables and the forced ones. A single group is not copied."""
    if not groups.any():
        return {0: matrix}
    is_forced = _find_forced_variables(matrix)
    return {
        group: matrix.select_variables((groups == group) | is_forced) for group in np.unique(groups)
    }


def _fit_copula(matrix: FeatureMatrix, seed: int) -> LearnedArrays:
    knots, budget = find_knots(matrix), IterationBudget.from_shape(*matrix.values.shape)
    is_observed = unpack_bits(matrix.observed, matrix.subject_count)
    fit = fit_normal(
        to_normal_scores(matrix, knots),
        is_observed,
        matrix.variable_indices,
        budget,
        create_rng(seed, "em"),
    )
    return {
        "knots": knots,
        "mean": fit.normal.mean,
        "covariance": fit.normal.covariance,
        "steps": np.array(budget.imputation_steps),
        **fit_readout(matrix, knots, count_bits(matrix.observed), fit),
    }


def _apply_copula(matrix: FeatureMatrix, learned: LearnedArrays, dtype: type) -> None:
    is_predictor = (
        unpack_bits(matrix.observed, matrix.subject_count)
        & ~matrix.find_marked_features("never")[:, None]
    )
    z_scores = to_normal_scores(matrix, learned["knots"], dtype)
    normal = MultivariateNormal(learned["mean"], learned["covariance"])
    means = normal.predict(z_scores, is_predictor, int(learned["steps"]))
    apply_readout(matrix, learned, means, is_predictor)


def _find_isolated_variables(matrix: FeatureMatrix) -> list[str]:
    """Return the incomplete variables that are never observed with any permitted predictor."""
    is_permitted = ~matrix.find_marked_features("never")
    overlaps = count_intersections(matrix.observed, matrix.observed[is_permitted]) > 0
    overlaps &= matrix.variable_indices[:, None] != matrix.variable_indices[is_permitted]
    isolated = np.setdiff1d(
        matrix.variable_indices[matrix.missing.any(axis=1)],
        matrix.variable_indices[overlaps.any(axis=1)],
    )
    return [matrix.variables[index].name for index in isolated]
