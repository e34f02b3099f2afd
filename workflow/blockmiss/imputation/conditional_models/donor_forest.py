"""A random forest whose donors are proper draws."""

from dataclasses import dataclass

import numpy as np

from blockmiss.imputation.conditional_models.data import ConditionalData
from blockmiss.imputation.conditional_models.forest import grow_forest
from blockmiss.imputation.contract import Learner
from blockmiss.numerics.arrays import FloatArray
from blockmiss.numerics.trees import sample_leaf_donors
from blockmiss.options import Count


@dataclass(frozen=True, kw_only=True)
class DonorForest(Learner):
    """The learner `donor_forest`. It differs from mice's forest in two ways.

    The whole forest is fitted to one bootstrap sample, which propagates the parameters' error. And
    every tree has equal weight: pooled leaves favor large, pure leaves, and so a point mass.
    """

    trees: Count = 10

    label = "Forest, donors"
    draws_donors = True

    def draw(self, data: ConditionalData, rng: np.random.Generator, count: int) -> FloatArray:
        sample = data.select_subjects(
            data.parameter_rng.integers(data.fit_count, size=data.fit_count)
        )
        donors = np.array(
            [
                sample_leaf_donors(leaves[None], sample.fit_count, count, rng)
                for leaves, _ in grow_forest(sample, self.trees, rng)
            ]
        )
        tree_indices = rng.integers(self.trees, size=(1, *donors.shape[1:]))
        return sample.target[np.take_along_axis(donors, tree_indices, axis=0)[0]]
