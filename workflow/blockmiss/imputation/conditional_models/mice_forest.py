"""A random forest with donors from its leaves, as in mice with ranger."""

from dataclasses import dataclass

import numpy as np

from blockmiss.imputation.conditional_models.data import ConditionalData
from blockmiss.imputation.contract import Learner
from blockmiss.numerics.arrays import FloatArray
from blockmiss.numerics.trees import grow_tree, sample_leaf_donors
from blockmiss.options import Count


@dataclass(frozen=True, kw_only=True)
class MiceForest(Learner):
    trees: Count = 10

    label = "Forest, as in mice"
    draws_donors = True

    def draw(self, data: ConditionalData, rng: np.random.Generator, count: int) -> FloatArray:
        inputs = data.bins, data.standardized_target, data.class_count
        candidate_count, min_split = int(np.sqrt(len(data.bins))), 2 if data.class_count else 6
        samples = rng.integers(data.fit_count, size=(self.trees, data.fit_count), dtype=np.uint32)
        leaves = [
            grow_tree(*inputs, sample, candidate_count, 1, min_split, 0.0, rng)[0]
            for sample in samples
        ]
        return data.target[sample_leaf_donors(np.array(leaves), data.fit_count, count, rng)]
