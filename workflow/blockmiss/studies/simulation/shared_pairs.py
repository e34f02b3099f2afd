"""Cache a dataset's pairwise statistics in a file that all its imputation jobs read."""

from collections.abc import Mapping
from dataclasses import fields

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.formats.files import PathLike, write_arrays
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics.pairwise import PairwiseStatistics

_FIELD_NAMES = [field.name for field in fields(PairwiseStatistics)]


def save_pairs(path: PathLike, datasets_by_mechanism: Mapping[str, Dataset]) -> None:
    """Compute each dataset's statistics, and write them under the keys `<mechanism>.<field>`."""
    arrays: dict[str, np.ndarray] = {}
    for mechanism, dataset in datasets_by_mechanism.items():
        pairs = FeatureMatrix.from_dataset(dataset).pairs
        arrays |= {f"{mechanism}.{name}": getattr(pairs, name) for name in _FIELD_NAMES}
    write_arrays(path, **arrays)


def load_pairs(path: PathLike, mechanism: str) -> PairwiseStatistics:
    """Read the statistics that `save_pairs` wrote to `path` for `mechanism`."""
    with np.load(path) as archive:
        return PairwiseStatistics(*(archive[f"{mechanism}.{name}"] for name in _FIELD_NAMES))
