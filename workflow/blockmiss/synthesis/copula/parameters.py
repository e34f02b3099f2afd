"""The parameters of the copula generator. Each is based on at least `min_subjects` subjects.

The field names are keys in model files, so renaming one changes the file format.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from blockmiss.data.variable import Variable
from blockmiss.numerics.arrays import Float32Array, IntArray
from blockmiss.synthesis.margins import Margin

# A leaf's probability, or [feature index, threshold, node at or below it, node above it].
type TreeNode = float | list[Any]


@dataclass(frozen=True)
class ParticipationModel:
    """A logistic regression of one cluster's block.

    Attributes:
        cluster: The cluster's label.
        rate: The fraction of subjects in the block, which determines the intercept.
        slopes: The coefficients of the predictors' normal scores, then of the earlier blocks.
    """

    cluster: int
    rate: float
    slopes: list[float]


@dataclass(frozen=True)
class MissingnessTree:
    """A classification tree of one variable's unobserved or not-applicable indicator.

    Attributes:
        variable: The variable's index.
        not_applicable: Whether the outcome is "not applicable", instead of "unobserved".
        rate: The outcome's mean.
        tree: The root. Feature indices count the predictors' normal scores, then the blocks, then
            the outcomes of the earlier trees.
    """

    variable: int
    not_applicable: bool
    rate: float
    tree: TreeNode


@dataclass(frozen=True)
class SumModel:
    """A linear regression of a variable that is almost a weighted sum of others, on z-scores.

    Attributes:
        variable: The index of the total.
        parts: The indices of the operands.
        intercept: The regression's intercept.
        slopes: The operands' coefficients.
        spread: The residual standard deviation.
    """

    variable: int
    parts: list[int]
    intercept: float
    slopes: list[float]
    spread: float


@dataclass(frozen=True)
class CopulaParameters:
    """The parameters of the copula generator.

    Attributes:
        variables: The modelled variables.
        clusters: The cluster label of each variable.
        margins: One for each latent variable.
        drivers: The indices of the latent variables that predict missingness.
        participation: The blocks' models, in sampling order.
        rules: The variables' missingness models, in sampling order.
        left_out: The exclusion reason of each variable that is not modelled, by name.
        projection: The distance of `correlation` from the pairwise estimates.
        correlation: The latent correlation matrix, with shape (latent_count, latent_count).
        sums: The totals, in the order in which they are computed.
    """

    variables: list[Variable]
    clusters: list[int]
    margins: list[Margin]
    drivers: list[int]
    participation: list[ParticipationModel]
    rules: list[MissingnessTree]
    left_out: dict[str, str]
    projection: dict[str, float]
    correlation: Float32Array
    sums: list[SumModel]

    @classmethod
    def from_record(cls, record: dict[str, Any], correlation: Float32Array) -> CopulaParameters:
        """Deserialize the `faithful` object of a model file, with its `correlation` matrix."""
        deserialized: dict[str, Any] = {
            "variables": [Variable.from_record(fields) for fields in record["variables"]],
            "margins": [Margin(**fields) for fields in record["margins"]],
            "participation": [ParticipationModel(**fields) for fields in record["participation"]],
            "rules": [MissingnessTree(**fields) for fields in record["rules"]],
            "sums": [SumModel(**fields) for fields in record.get("sums", [])],
            "correlation": correlation,
        }
        return cls(**record | deserialized)


def count_latent_variables(variable: Variable) -> int:
    """Return 1, or for a categorical `variable` its number of levels minus 1."""
    return max(variable.feature_count - 1, 1)


def map_latent_to_variables(variables: list[Variable]) -> IntArray:
    """Return, for each latent variable, the index in `variables` of the one that it generates."""
    return np.repeat(np.arange(len(variables)), list(map(count_latent_variables, variables)))
