"""Mean imputation, the baseline."""

from blockmiss.imputation.contract import LearnedArrays, SingleMethod
from blockmiss.imputation.matrix import FeatureMatrix


class Mean(SingleMethod):
    """Impute each variable's mean, or its most frequent level."""

    label = "Mean"
    copies = 2.3
    squares = 0

    def learn(self, matrix: FeatureMatrix, seed: int) -> LearnedArrays:
        return {}

    def apply(self, learned: LearnedArrays, matrix: FeatureMatrix) -> None:
        """Do nothing: the missing cells already hold a z-score of 0, which is the mean."""

    def impute(self, matrix: FeatureMatrix, seed: int) -> None:
        """Do nothing, and avoid the copy of `matrix` that the default implementation makes."""
