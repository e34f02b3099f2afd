"""Impute masked cells, and reduce the imputed values to error sums and class counts."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.formats.files import PathLike, write_arrays
from blockmiss.imputation.contract import SingleMethod
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics.arrays import BitMask, Float32Array, Float64Array
from blockmiss.numerics.bit_kernels import find_set_bits
from blockmiss.numerics.bits import count_bits
from blockmiss.numerics.pairwise import PairwiseStatistics
from blockmiss.numerics.standardization import sum_errors
from blockmiss.numerics.timing import measure_cpu_time
from blockmiss.numerics.usage import get_peak_megabytes

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Losses:
    """The sufficient statistics of one imputation's errors. The field names are stored keys.

    Axis 0 of both arrays is the cell type: 0 for block cells, and 1 for scattered cells.

    Attributes:
        sums: Shape (2, variable_count, 3): cell count, sum of errors, sum of squared errors.
        confusion: Shape (2, class_count, 2): cell count and correct count of each true class. Axis
            1 concatenates the classes of all binary and categorical variables.
        core_seconds: The imputation's CPU time.
        megabytes: The peak memory of the process.
    """

    sums: Float64Array
    confusion: Float64Array
    core_seconds: float = 0.0
    megabytes: float = 0.0


def evaluate_method(
    method: SingleMethod,
    dataset: Dataset,
    evaluation_mask: BitMask,
    block_mask: BitMask,
    seed: int = 1,
    pairs: PairwiseStatistics | None = None,
) -> Losses:
    """Impute `dataset` with `method`, and return the losses on the cells of `evaluation_mask`.

    Those cells are flagged as missing in `dataset`, but `dataset.values` holds their true values.
    `block_mask` flags block cells. Both masks have shape (variable_count, word_count). `pairs` are
    the pairwise statistics of `dataset`, if they are already computed.
    """
    matrix = FeatureMatrix.from_dataset(dataset)
    if pairs is not None:
        matrix.pairs = pairs
    with measure_cpu_time() as timer:
        method.impute(matrix, seed)
        matrix.project_to_support()
    for entry in matrix.events:
        logger.info("%s: %s", entry.variable, entry.reason)

    def get_predictions(variable_index: int) -> Float32Array:
        variable = dataset.variables[variable_index]
        predictions = matrix.decode_variable(variable_index)
        has_restricted_support = variable.levels or variable.whole or variable.maximum is not None
        if has_restricted_support:
            return variable.project_to_support(predictions).astype(np.float32)
        return predictions

    sums, confusion = accumulate_errors(dataset, get_predictions, evaluation_mask, block_mask)
    return Losses(sums, confusion, timer.seconds, get_peak_megabytes())


def accumulate_errors(
    truth: Dataset,
    get_predictions: Callable[[int], Float32Array],
    evaluation_mask: BitMask,
    block_mask: BitMask,
) -> tuple[Float64Array, Float64Array]:
    """Return `Losses.sums` and `Losses.confusion` for the cells of `evaluation_mask`.

    `get_predictions(variable_index)` returns encoded values of shape (subject_count,).
    """
    masks = (evaluation_mask & block_mask, evaluation_mask & ~block_mask)
    sums = np.zeros((2, len(truth.variables), 3))
    sums[..., 0] = [count_bits(mask) for mask in masks]
    confusion = [
        np.zeros((2, len(variable.levels) if variable.has_classes else 0, 2))
        for variable in truth.variables
    ]
    for variable_index in np.flatnonzero(evaluation_mask.any(axis=1)).tolist():
        true_values = truth.values[variable_index]
        predictions = get_predictions(variable_index)
        for cell_type in np.flatnonzero(sums[:, variable_index, 0]).tolist():
            mask = masks[cell_type][variable_index]
            if not truth.has_classes[variable_index]:
                sums[cell_type, variable_index, 1:] = sum_errors(true_values, predictions, mask)
                continue
            subject_indices = find_set_bits(mask)
            true_classes = true_values[subject_indices].astype(int)
            is_correct = predictions[subject_indices] == true_classes
            counts = confusion[variable_index][cell_type]
            counts[:, 0] = np.bincount(true_classes, minlength=len(counts))
            counts[:, 1] = np.bincount(true_classes, weights=is_correct, minlength=len(counts))
    return sums, np.concatenate(confusion, axis=1)


def save_losses(path: PathLike, losses_by_mechanism: dict[str, Losses]) -> None:
    """Write a NumPy archive whose keys are `<mechanism>.<field>`."""
    arrays = {
        f"{mechanism}.{field_name}": value
        for mechanism, losses in losses_by_mechanism.items()
        for field_name, value in vars(losses).items()
    }
    write_arrays(path, **arrays)


def load_losses(path: PathLike) -> dict[str, Losses]:
    """Read the losses that `save_losses` wrote to `path`, by mechanism."""
    fields_by_mechanism: dict[str, dict[str, Any]] = {}
    with np.load(path) as archive:
        for key, array in archive.items():
            mechanism, field_name = key.split(".")
            # Indexing with () converts a 0-dimensional array to a scalar.
            fields_by_mechanism.setdefault(mechanism, {})[field_name] = array[()]
    return {mechanism: Losses(**fields) for mechanism, fields in fields_by_mechanism.items()}
