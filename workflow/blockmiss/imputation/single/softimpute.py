"""SoftImpute (Mazumder, Hastie and Tibshirani, 2010), with a warm-started subspace iteration."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh, qr

from blockmiss.data.events import LogEntry
from blockmiss.errors import InputError
from blockmiss.imputation.contract import LearnedArrays, SingleMethod
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.imputation.single.conditioning import LowRankCovariance, compute_conditional_means
from blockmiss.numerics.arrays import BitMask, Float32Array
from blockmiss.numerics.bits import unpack_bits
from blockmiss.numerics.completion import update_unobserved
from blockmiss.numerics.threads import map_in_parallel, split_range
from blockmiss.options import Count, Fraction, Positive

log = logging.getLogger(__name__)

_MIN_MOMENTUM = 0.1  # stable at any rate of convergence
_RELAXATION = 0.45  # over-relaxation, also stable at any rate of convergence
_MIN_PENALTY = 1e-3  # of the largest singular value; below that, a float32 Gram matrix is noise
_MAX_SOLVER_STEPS = 200  # enough for the condition number that _MIN_PENALTY allows
_BATCH_SIZE = 64  # features per task, which makes the scheduling overhead negligible


@dataclass(frozen=True, kw_only=True)
class SoftImpute(SingleMethod):
    """Complete the matrix at a `rank` given as a fraction of full rank.

    For rank r, λ is the r-th singular value of the mean-imputed matrix, and the rank is capped at
    r. Iteration stops when the fit's relative squared change is below `tolerance`. Momentum
    accelerates convergence to the same solution.
    """

    rank: Fraction = 0.3
    tolerance: Positive = 1e-5
    iterations: Count = 100

    label = "SoftImpute"
    copies = 5

    @staticmethod
    def describe_setting(setting: Mapping[str, str]) -> str:
        return f"rank {float(setting['rank']):.0%}"

    def learn(self, matrix: FeatureMatrix, seed: int) -> LearnedArrays:
        """Return loadings L: the solution is the conditional mean under the covariance I + L Lᵀ."""
        singular_values, vectors, penalty = self._impute_low_rank(matrix)
        if len(matrix.values) > matrix.subject_count:  # convert right singular vectors to left ones
            vectors = np.linalg.qr((matrix.values @ vectors)[:, ::-1]).Q[:, ::-1]
        penalty = max(penalty, _MIN_PENALTY * float(singular_values.max(initial=0)))
        return {"loadings": vectors * np.sqrt((singular_values / penalty - 1).clip(0))}

    def impute(self, matrix: FeatureMatrix, seed: int) -> None:
        self._impute_low_rank(matrix)

    def apply(self, learned: LearnedArrays, matrix: FeatureMatrix) -> None:
        covariance = LowRankCovariance(learned["loadings"].astype(np.float64))
        z_scores = matrix.values.astype(np.float64)
        is_observed = unpack_bits(matrix.observed, matrix.subject_count)
        matrix.values[:] = compute_conditional_means(
            covariance, z_scores, is_observed, _MAX_SOLVER_STEPS
        )

    def _impute_low_rank(self, matrix: FeatureMatrix) -> tuple[Float32Array, Float32Array, float]:
        """Impute in place. Return the singular values above λ, their vectors, and λ.

        The vectors are columns, with the length of the matrix's shorter axis.
        """
        if excluded := [
            variable.name for variable in matrix.variables if variable.predictor == "never"
        ]:
            raise InputError(
                "softimpute uses every variable, so it cannot follow "
                f"predictor=`never` for {excluded}: exclude those variables instead."
            )
        values, unobserved = matrix.values, ~matrix.observed
        is_wide = len(values) > matrix.subject_count
        oriented = values.T if is_wide else values  # a view, with the shorter axis first
        # The r-th singular value is shrunk to 0, so rank 1 would be mean imputation.
        rank = min(max(round(self.rank * len(oriented)), 2), len(oriented))
        fit, previous_fit = np.zeros_like(values), np.zeros_like(values)
        if matrix.cached_pairs is None or is_wide:
            gram = oriented @ oriented.T
        else:
            gram = matrix.cached_pairs.products.copy()
        singular_values, basis = _decompose_gram(gram, rank)
        rotation, coordinates = np.eye(rank, dtype=np.float32), basis.T @ oriented
        penalty, momentum, previous_change = singular_values[0], _MIN_MOMENTUM, np.inf
        for iteration in range(1, self.iterations + 1):
            is_retained = singular_values > penalty
            factor = rotation[:, is_retained] * np.sqrt(1 - penalty / singular_values[is_retained])
            fit, previous_fit = previous_fit, fit
            np.matmul(basis @ (factor @ factor.T), coordinates, out=fit.T if is_wide else fit)
            change, squared_norm = _update_values(
                values, unobserved, fit, previous_fit, momentum, _RELAXATION
            )
            log.info("Iteration %d: the fit changed by %.3g", iteration, np.sqrt(change))
            if change <= self.tolerance * squared_norm:
                break
            momentum, previous_change = _compute_momentum(np.sqrt(change / previous_change)), change
            # The imputed values change little, so one power step tracks the leading subspace.
            basis = qr(oriented @ coordinates.T, mode="economic", check_finite=False)[0]
            coordinates = basis.T @ oriented
            singular_values, rotation = _decompose_gram(coordinates @ coordinates.T, rank)
        else:
            reason = f"stopped after {self.iterations} iterations, short of the tolerance"
            matrix.events.append(LogEntry("", reason))
        _update_values(values, unobserved, fit, fit, 0.0, 0.0)
        is_retained = singular_values > penalty
        return singular_values[is_retained], basis @ rotation[:, is_retained], penalty


def _decompose_gram(gram: Float32Array, rank: int) -> tuple[Float32Array, Float32Array]:
    """Return the `rank` largest singular values, ascending, and vectors. `gram` is overwritten."""
    eigenvalues, eigenvectors = eigh(gram.T, driver="evd", overwrite_a=True, check_finite=False)
    return np.sqrt(eigenvalues[-rank:].clip(0)), eigenvectors[:, -rank:]


def _compute_momentum(contraction: float) -> float:
    """Return Nesterov's momentum for this ratio of successive steps, or 0 if the step grew."""
    if contraction >= 1:
        return 0.0
    return max(contraction / (2 - contraction), _MIN_MOMENTUM)


def _update_values(
    values: Float32Array,
    unobserved: BitMask,
    fit: Float32Array,
    previous_fit: Float32Array,
    momentum: float,
    relaxation: float,
) -> tuple[float, float]:
    """Run `update_unobserved` in parallel over the features."""
    sums = map_in_parallel(
        lambda batch: update_unobserved(
            values[batch], unobserved[batch], fit[batch], previous_fit[batch], momentum, relaxation
        ),
        split_range(len(values), _BATCH_SIZE),
    )
    return tuple(np.sum(sums, axis=0))
