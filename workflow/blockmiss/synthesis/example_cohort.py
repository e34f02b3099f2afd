"""A synthetic example cohort of any size that resembles UK Biobank, with known clusters."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from blockmiss.numerics.arrays import BoolArray, Float32Array
from blockmiss.numerics.bits import unpack_bits
from blockmiss.numerics.streams import create_rng, derive_seed
from blockmiss.synthesis.datasets import Twin
from blockmiss.synthesis.histograms import Histogram
from blockmiss.synthesis.model import Model
from blockmiss.synthesis.ukb import MODELLED_LABELS, build_ukb_model, load_published_parameters

# UK Biobank's name for the subject ID.
_ID_COLUMN = "eid"
# A few latent factors give the unmodelled variables correlations without a full covariance matrix.
_FACTOR_COUNT = 8
# The outcome depends on this many variables, so that variable selection has a sparse truth.
_OUTCOME_PREDICTOR_COUNT = 24
# Each cluster's variable categories. The probabilities are invented, after the paper's Figure 4.
_CATEGORY_PROBABILITIES = {
    0: {"Health and medical": 0.94, "Physical measures": 0.04, "Lifestyle and environment": 0.02},
    1: {"Physical measures": 0.45, "Biological samples": 0.3, "Mental health": 0.25},
    2: {"Lifestyle and environment": 0.8, "Mental health": 0.12, "Physical measures": 0.08},
    3: {"Cognitive": 0.97, "Mental health": 0.03},
}


class _ExampleColumn(NamedTuple):
    """`values` and `is_missing` have shape (subject_count,)."""

    name: str
    cluster_label: int
    values: np.ndarray
    is_missing: BoolArray


def generate_example_cohort(
    subject_count: int, cluster_sizes: list[int], core_sizes: list[int], seed: int
) -> tuple[pa.Table, pa.Table]:
    """Return the cohort and its dictionary.

    `cluster_sizes` has the variable counts of clusters 0 to 3, and `core_sizes` the core variable
    counts of clusters 2 and 3. A name's prefix gives its true cluster: `core_` is 0, `c2_` is 2.
    """
    parameters = _scale_parameters(subject_count, cluster_sizes, core_sizes)
    model = _scale_correlations(build_ukb_model(parameters))
    synthetic_dataset = model.generate(seed=derive_seed(seed, "standin"))
    columns = list(_extract_columns(synthetic_dataset))
    # Cluster 2 is missing too often for its variables to be selected as predictors.
    is_candidate = ~synthetic_dataset.truth.has_classes & (synthetic_dataset.clusters != 2)
    columns += _simulate_study_columns(
        synthetic_dataset.truth.values[is_candidate], create_rng(seed, "outcome")
    )
    parameters["clusters"][0]["variables"] -= sum(column.cluster_label == 0 for column in columns)
    unmodelled = [_simulate_unmodelled_columns(parameters, label, seed) for label in (0, 1)]

    arrays = {_ID_COLUMN: pa.array(np.arange(1, subject_count + 1))}
    categories = []
    rng = create_rng(seed, "categories")
    for column in chain(columns, *unmodelled):
        arrays[column.name] = pa.array(column.values, mask=column.is_missing)
        probabilities = _CATEGORY_PROBABILITIES[column.cluster_label]
        categories.append(str(rng.choice(list(probabilities), p=list(probabilities.values()))))
    return pa.table(arrays), pa.table({"variable": list(arrays)[1:], "category": categories})


def _scale_parameters(
    subject_count: int, cluster_sizes: list[int], core_sizes: list[int]
) -> dict[str, Any]:
    """Return the published parameters with these sizes, and the other counts in proportion."""
    parameters = load_published_parameters()
    clusters = parameters["clusters"]
    for cluster, size in zip(clusters.values(), cluster_sizes, strict=True):
        proportional_count = round(cluster["binary"] * size / cluster["variables"])
        cluster.update(variables=size, binary=max(proportional_count, min(3, size // 2)))
    core_ratio = min(core_sizes) / min(clusters[label]["core"] for label in MODELLED_LABELS)
    for label, size in zip(MODELLED_LABELS, core_sizes, strict=True):
        clusters[label]["core"] = size
    return parameters | {
        "subjects": subject_count,
        "shared_core": round(parameters["shared_core"] * core_ratio),
    }


def _scale_correlations(model: Model) -> Model:
    """Scale Fisher's z, so that the variables of `model` are as predictable as at full size."""
    scale = np.sqrt(build_ukb_model().paper.variable_count / model.paper.variable_count)
    histograms = {
        pair_key: Histogram(
            np.tanh(scale * np.arctanh(np.clip(histogram.centers, -0.999, 0.999))).tolist(),
            histogram.probabilities,
        )
        for pair_key, histogram in model.paper.correlations.items()
    }
    return replace(model, paper=replace(model.paper, correlations=histograms))


def _extract_columns(synthetic_dataset: Twin) -> Iterator[_ExampleColumn]:
    """Yield the columns of `synthetic_dataset`, with its structured missingness."""
    truth = synthetic_dataset.truth
    for index, variable in enumerate(truth.variables):
        values = truth.values[index]
        yield _ExampleColumn(
            variable.name,
            int(synthetic_dataset.clusters[index]),
            values.astype(np.int8) if variable.has_classes else values,
            unpack_bits(synthetic_dataset.masks["structured"][index], truth.subject_count),
        )


def _simulate_unmodelled_columns(
    parameters: dict[str, Any], label: int, seed: int
) -> Iterator[_ExampleColumn]:
    """Yield the non-core columns of cluster `label`, from a factor model with an MCAR block."""
    cluster = parameters["clusters"][label]
    subject_count = parameters["subjects"]
    rng = create_rng(seed, label)
    factors = rng.standard_normal((_FACTOR_COUNT, subject_count), np.float32)
    in_block = rng.random(subject_count) < cluster["structured_rate"]
    for index in range(cluster["variables"]):
        loadings = rng.normal(0, 0.2 if label else 0.05, _FACTOR_COUNT).astype(np.float32)
        values = loadings @ factors + rng.standard_normal(subject_count, np.float32)
        if index < cluster["binary"]:
            values = (values > rng.uniform(0, 2.3)).astype(np.int8)
        scattered_rate = rng.beta(cluster["alpha"], cluster["beta"])
        is_missing = in_block | (rng.random(subject_count, np.float32) < scattered_rate)
        yield _ExampleColumn(f"c{label}_{index + 1}", label, values, is_missing)


def _simulate_study_columns(
    candidates: Float32Array, rng: np.random.Generator
) -> list[_ExampleColumn]:
    """Return three confounders, and an outcome that depends on them and on some `candidates`.

    `candidates` has shape (variable_count, subject_count).
    """
    subject_count = candidates.shape[1]
    age = rng.uniform(45, 82, subject_count)
    sex = rng.integers(0, 2, subject_count, np.int8)
    deprivation = rng.normal(-2, 2.7, subject_count)
    predictors = candidates[rng.permutation(len(candidates))[:_OUTCOME_PREDICTOR_COUNT]]
    linear_predictor = rng.normal(0, 0.2, len(predictors)) @ predictors
    linear_predictor += -5e-4 * (age**2 - 4100) - 0.4 * sex - 0.02 * deprivation
    volume = 8e5 * np.exp(0.04 * (linear_predictor + rng.standard_normal(subject_count)))
    columns = {"age": age, "sex": sex, "deprivation": deprivation, "grey_matter_volume": volume}
    is_missing = np.zeros(subject_count, bool)
    return [_ExampleColumn(name, 0, values, is_missing) for name, values in columns.items()]
