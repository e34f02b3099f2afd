"""Mask observed cells, so that methods can be scored on a real or a synthetic dataset."""

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.numerics.arrays import IntArray
from blockmiss.numerics.bits import pack_bits, unpack_bits
from blockmiss.numerics.streams import create_rng
from blockmiss.synthesis.datasets import MaskedDataset
from blockmiss.synthesis.sampling import sample_scattered_mask

_RECIPIENT_FRACTION = 0.5  # of subjects; the remainder are unmasked, and train the methods
_RANDOM_MASK_FRACTION = 0.2  # of cells; most of a subject's observed values remain as predictors


def mask_cells(dataset: Dataset, cluster_indices: IntArray, seed: int) -> MaskedDataset:
    """Return `dataset` with two masks of its observed cells. Neither mask has block cells.

    The `patterns` mask copies a random donor's missingness pattern to each recipient subject. The
    `random` mask selects cells independently. `cluster_indices` has shape (variable_count,).
    """
    rng = create_rng(seed, "patterns")
    subject_count = dataset.subject_count
    is_recipient = rng.random(subject_count) < _RECIPIENT_FRACTION
    donor_indices = rng.integers(subject_count, size=subject_count)
    pattern_mask = np.array(
        [
            pack_bits(unpack_bits(row, subject_count)[donor_indices] & is_recipient)
            for row in dataset.missing
        ]
    )
    masking_rates = np.full(len(cluster_indices), _RANDOM_MASK_FRACTION)
    random_mask = sample_scattered_mask(masking_rates, subject_count, seed, "hide")
    masks = {"patterns": pattern_mask & dataset.observed, "random": random_mask & dataset.observed}
    block_masks = {scheme: np.zeros_like(mask) for scheme, mask in masks.items()}
    return MaskedDataset(dataset, cluster_indices, masks, block_masks)
