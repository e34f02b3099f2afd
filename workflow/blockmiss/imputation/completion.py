"""Single imputation of a user's table, in its own units, spellings and dtypes."""

import logging
from dataclasses import dataclass

import pandas as pd

from blockmiss.data.dataset import Dataset
from blockmiss.data.decoding import build_frame, build_mask, copy_frame_labels, decode_values
from blockmiss.data.encoded_table import EncodedTable, encode_table
from blockmiss.data.events import build_event_table
from blockmiss.data.imputation_log import list_log_entries
from blockmiss.data.table import Table
from blockmiss.imputation.contract import SingleMethod
from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics.bits import count_bits
from blockmiss.numerics.memory import require_memory

log = logging.getLogger(__name__)

# Beside the method's own memory: the columns as read, as imputed and as written, and a mask.
_BYTES_PER_CELL = 28


@dataclass(frozen=True)
class Completion:
    """One completed table, with its mask and its log.

    Attributes:
        frame: The table, with its missing cells imputed.
        mask: True for each cell that was imputed.
        events: A row for each column with cells left empty, and for each fallback.

    Example:
        >>> result = bm.impute_with_details(frame)
        >>> result.frame.shape == result.mask.shape
        True
    """

    frame: pd.DataFrame
    mask: pd.DataFrame
    events: pd.DataFrame


def complete_table(
    table: Table, method: SingleMethod, seed: int, template: pd.DataFrame | None = None
) -> Completion:
    """Impute `table` once. The frames take their index and column labels from `template`."""
    return build_completion(*_run_method(table, method, seed), template)


def complete_frame(
    table: Table, method: SingleMethod, seed: int, template: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Return the `frame` of `complete_table`, without the cost of the mask and the log."""
    encoded, matrix = _run_method(table, method, seed)
    decoded = decode_values(encoded, matrix.extract_imputed_values())
    return copy_frame_labels(build_frame(encoded, decoded), template)


def _run_method(
    table: Table, method: SingleMethod, seed: int
) -> tuple[EncodedTable, FeatureMatrix]:
    encoded = encode_table(table, detect_skips=True)
    dataset = encoded.dataset
    require_imputation_memory(method, dataset)
    missing_count = count_bits(dataset.missing).sum()
    log.info("Imputing %d cells of %d variables", missing_count, len(dataset.variables))
    matrix = FeatureMatrix.from_dataset(dataset)
    if missing_count:
        method.impute(matrix, seed)
    return encoded, matrix


def require_imputation_memory(method: SingleMethod, dataset: Dataset) -> None:
    """Raise an error if `method` and its output need more memory than is available."""
    output_megabytes = _BYTES_PER_CELL * dataset.values.size / 1e6
    require_memory(method.estimate_megabytes(**dataset.shape) + output_megabytes, "This imputation")


def build_completion(
    encoded: EncodedTable, matrix: FeatureMatrix, template: pd.DataFrame | None
) -> Completion:
    """Decode `matrix`, in which a method has imputed the dataset of `encoded`."""
    imputed = matrix.extract_imputed_values()
    decoded = decode_values(encoded, imputed)
    return Completion(
        frame=copy_frame_labels(build_frame(encoded, decoded), template),
        mask=copy_frame_labels(build_mask(encoded, [decoded]), template),
        events=build_event_table(list_log_entries(encoded, imputed) + matrix.events),
    )
