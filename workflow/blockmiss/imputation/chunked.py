"""Tables larger than memory: learn from a sample of the subjects, and impute in chunks."""

from collections.abc import Iterator

from blockmiss.data.table import Table
from blockmiss.errors import InputError
from blockmiss.imputation.completion import Completion
from blockmiss.imputation.contract import SingleMethod
from blockmiss.imputation.fitted import FittedImputer
from blockmiss.imputation.lookup import get_method_name
from blockmiss.numerics import progress

# A cell takes about 40 bytes as read, encoded, imputed and written, so this is 2.4 GB.
_MAX_TRAINING_CELLS = 60_000_000
# About 1 GB, since the fitted method and the writer are in memory too.
_MAX_CHUNK_CELLS = 25_000_000
# Enough subjects to estimate correlations, however wide the table.
_MIN_TRAINING_SUBJECTS = 5000
# Enough subjects to amortize each column's overhead, however wide the table.
_MIN_CHUNK_SUBJECTS = 1000


def _compute_training_size(table: Table) -> int:
    return max(_MAX_TRAINING_CELLS // len(table.source.names), _MIN_TRAINING_SUBJECTS)


def is_large(table: Table, method: SingleMethod) -> bool:
    """Return whether `table` exceeds the training size, and can be processed in chunks.

    A cluster's rows must be processed together, and an external method may not accept new rows.
    """
    can_be_chunked = (
        table.source.read_chunks
        and get_method_name(method)
        and not table.list_role_columns("cluster")
    )
    return bool(can_be_chunked) and len(table.index) > _compute_training_size(table)


def fit_imputer(
    table: Table, method: SingleMethod, seed: int, for_prediction: bool
) -> FittedImputer:
    """Learn from `table`, or from a sample of a large one."""
    if is_large(table, method):
        table = table.sample_subjects(_compute_training_size(table))
    return FittedImputer.from_table(table, method, seed, for_prediction)


def impute_chunks(
    fitted: FittedImputer, table: Table, part: tuple[int, int] = (0, 1)
) -> Iterator[Completion]:
    """Yield the imputed chunks of one range of subjects. `part` is (part_index, part_count)."""
    _, part_count = part
    if part_count > 1 and table.list_role_columns("cluster"):
        raise InputError(
            f"`impute.parts` is {part_count}, but a cluster's rows must be imputed together. "
            "Set it to 1."
        )
    chunk_size = max(_MAX_CHUNK_CELLS // len(table.source.names), _MIN_CHUNK_SUBJECTS)
    completed_count = 0
    with progress.track_task("Imputing", len(table.index) // part_count) as update_progress:
        for chunk in table.iterate_chunks(chunk_size, part):
            yield fitted.impute(chunk)
            completed_count += len(chunk.index)
            update_progress(completed_count)
