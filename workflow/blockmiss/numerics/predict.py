"""Many sparse linear predictions in one pass over the table."""

import numpy as np

from blockmiss.numerics.arrays import BitMask, Float32Array, IntArray
from blockmiss.numerics.bit_kernels import copy_where
from blockmiss.numerics.gram import allocate_tile
from blockmiss.numerics.intrinsics import predict_word
from blockmiss.numerics.jit import compile_kernel
from blockmiss.numerics.threads import map_in_parallel, split_range

_CHUNK_SIZE = 512  # subjects copied at a time, so that memory is read sequentially


@compile_kernel
def _predict_subject_range(
    values: Float32Array,
    missing: BitMask,
    targets: IntArray,
    predictors: IntArray,
    coefficients: Float32Array,
    range_start: int,
    range_stop: int,
) -> None:
    """Run `predict_missing` on the subjects in `range_start:range_stop`."""
    # One tile per 64 subjects. It stays in cache while every target is predicted from it.
    tile_row_count = len(values) * _CHUNK_SIZE // 64
    tiles = allocate_tile(tile_row_count, 63)[:tile_row_count].reshape(-1, len(values), 64)
    predictions = np.empty((len(targets), _CHUNK_SIZE), np.float32)
    for start in range(range_start, range_stop, _CHUNK_SIZE):
        width = min(_CHUNK_SIZE, range_stop - start)
        word_count = -(-width // 64)
        for feature in range(len(values)):
            for word in range(word_count):
                source = values[feature][start + 64 * word :]
                for offset in range(min(64, len(source))):
                    tiles[word, feature, offset] = source[offset]
        for word in range(word_count):
            for index in range(len(targets)):
                predict_word(
                    tiles[word],
                    predictors[index],
                    coefficients[index],
                    predictions[index][64 * word :],
                )
        for index, target in enumerate(targets):
            copy_where(
                missing[target][start // 64 :],
                predictions[index],
                values[target][start : start + width],
            )


def predict_missing(
    values: Float32Array,
    missing: BitMask,
    targets: IntArray,
    predictors: IntArray,
    coefficients: Float32Array,
) -> None:
    """Overwrite the `missing` cells of the `targets`, predicted from `values` before the call.

    `values` has shape (feature_count, subject_count), `predictors` (target_count, k), and
    `coefficients` (target_count, 1 + k), with the intercept first.
    """
    map_in_parallel(
        lambda batch: _predict_subject_range(
            values, missing, targets, predictors, coefficients, batch.start, batch.stop
        ),
        split_range(values.shape[1], 4 * _CHUNK_SIZE),
    )
