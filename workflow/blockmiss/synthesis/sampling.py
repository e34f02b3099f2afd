"""Sampling steps that both generators use."""

import numpy as np

from blockmiss.data.dataset import Dataset
from blockmiss.data.variable import Variable
from blockmiss.numerics.arrays import BitMask, BoolArray, Float32Array, FloatArray, IntArray
from blockmiss.numerics.bits import count_bits, pack_bits
from blockmiss.numerics.streams import create_rng
from blockmiss.numerics.threads import map_in_parallel, split_range
from blockmiss.synthesis.propensity import calibrate_probabilities

# Each chunk of subjects has its own random stream, so results do not depend on the thread count.
_SUBJECTS_PER_STREAM = 4096
# The same for the chunks of variables in which masks are sampled.
_VARIABLES_PER_STREAM = 64


def sample_correlated_normals(factor: FloatArray, subject_count: int, seed: int) -> Float32Array:
    """Return normals of shape (len(factor), subject_count), with covariance `factor @ factor.T`."""
    factor = factor.astype(np.float32)
    normals = np.empty((len(factor), subject_count), np.float32)

    def sample_chunk(chunk: slice) -> None:
        rng = create_rng(seed, "normals", chunk.start)
        noise = rng.standard_normal((factor.shape[1], chunk.stop - chunk.start), np.float32)
        np.matmul(factor, noise, out=normals[:, chunk])

    map_in_parallel(sample_chunk, split_range(subject_count, _SUBJECTS_PER_STREAM))
    return normals


def sample_scattered_mask(
    rates: FloatArray, subject_count: int, seed: int, stream_name: str
) -> BitMask:
    """Return a mask of independent cells. `rates` has one probability for each variable."""

    def sample_chunk(chunk: slice) -> BitMask:
        rng = create_rng(seed, stream_name, chunk.start)
        uniforms = rng.random((len(rates[chunk]), subject_count), np.float32)
        return pack_bits(uniforms < rates[chunk, None].astype(np.float32))

    return np.vstack(map_in_parallel(sample_chunk, split_range(len(rates), _VARIABLES_PER_STREAM)))


def sample_mcar_mask(
    reference_mask: BitMask, labels: IntArray, subject_count: int, seed: int
) -> BitMask:
    """Return a mask of independent cells, at each cluster's mean rate in `reference_mask`."""
    rate_sums = np.bincount(labels, count_bits(reference_mask) / subject_count)
    rates = rate_sums[labels] / np.bincount(labels)[labels]
    return sample_scattered_mask(rates, subject_count, seed, "mcar")


def sample_block(
    logits: FloatArray,
    rate: float,
    cluster_values: Float32Array,
    mnar_strength: float,
    rng: np.random.Generator,
) -> BoolArray:
    """Return which subjects miss a whole cluster, with the mean probability `rate`.

    `cluster_values` has shape (cluster_size, subject_count). `mnar_strength` is the change in
    `logits` for each standard deviation of a subject's sum of those values.
    """
    if mnar_strength:
        sums = cluster_values.sum(axis=0)
        logits = logits + mnar_strength * (sums - sums.mean()) / sums.std()
    return rng.random(len(logits)) < calibrate_probabilities(logits, rate)


def build_complete_dataset(variables: list[Variable], values: Float32Array) -> Dataset:
    """Return `values`, of shape (variable_count, subject_count), with every cell observed."""
    observed = np.tile(pack_bits(np.ones(values.shape[1], bool)), (len(values), 1))
    return Dataset(variables, values, observed, np.zeros_like(observed))


def summarize_projection(original: FloatArray, projected: FloatArray) -> dict[str, float]:
    """Compare the off-diagonals of `original` and its nearest correlation matrix, `projected`."""
    is_off_diagonal = ~np.eye(len(original), dtype=bool)
    before, after = original[is_off_diagonal], projected[is_off_diagonal]
    return {
        "mean_abs_before": float(np.abs(before).mean(dtype=np.float64)),
        "mean_abs_after": float(np.abs(after).mean()),
        "rms_change": float(np.sqrt(np.mean((after - before) ** 2))),
        "largest_change": float(np.abs(after - before).max()),
    }


def get_mnar_strengths(mnar: float | None) -> dict[str, float]:
    """Return the `mnar_strength` of each missingness mechanism that has blocks."""
    return {"structured": 0.0} | ({} if mnar is None else {"mnar": mnar})
