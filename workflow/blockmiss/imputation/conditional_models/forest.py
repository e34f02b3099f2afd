"""The talk's forest: normal draws with the mean and SD of the trees' predictions."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from blockmiss.imputation.conditional_models.data import ConditionalData
from blockmiss.imputation.contract import Learner
from blockmiss.numerics.arrays import Float32Array, FloatArray, IntArray
from blockmiss.numerics.trees import grow_tree
from blockmiss.options import Count

_MIN_LEAF = 5  # subjects, as in the talk


@dataclass(frozen=True, kw_only=True)
class Forest(Learner):
    trees: Count = 20

    label = "Forest, normal draws"

    def draw(self, data: ConditionalData, rng: np.random.Generator, count: int) -> FloatArray:
        trees = grow_forest(data, self.trees, rng)
        predictions = np.array([means[leaves[data.fit_count :]] for leaves, means in trees])
        mean = np.broadcast_to(predictions.mean(axis=0), (count, *predictions.shape[1:]))
        if not data.class_count:
            return data.sample_normal(mean[..., 0], predictions[..., 0].std(axis=0), rng)
        cumulative = 1 - mean if data.class_count == 2 else mean.cumsum(axis=-1)[..., :-1]
        return (rng.random((*mean.shape[:2], 1)) >= cumulative).sum(axis=-1, dtype=float)


def grow_forest(
    data: ConditionalData, tree_count: int, rng: np.random.Generator
) -> Iterator[tuple[IntArray, Float32Array]]:
    """Yield each tree's leaves and leaf means. Splits try Breiman's number of features."""
    feature_count = len(data.bins)
    inputs = data.bins, data.standardized_target, data.class_count
    candidate_count = int(np.sqrt(feature_count)) if data.class_count else -(-feature_count // 3)
    for sample in rng.integers(data.fit_count, size=(tree_count, data.fit_count), dtype=np.uint32):
        yield grow_tree(*inputs, sample, candidate_count, _MIN_LEAF, 2 * _MIN_LEAF, 0.0, rng)
