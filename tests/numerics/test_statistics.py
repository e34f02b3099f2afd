import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.metrics import roc_auc_score

from blockmiss.imputation.matrix import FeatureMatrix
from blockmiss.numerics import bit_kernels, bits, latent
from blockmiss.numerics.auc import compute_auc
from blockmiss.numerics.nearest_correlation import compute_nearest_correlation_root
from blockmiss.numerics.streams import create_rng
from tests import references
from tests.tables import encode_frame, simulate_factor_table


@given(st.integers(2, 70), st.integers(1, 300), st.integers(0, 99))
def test_bit_routines_match_boolean_arrays(row_count, subject_count, seed):
    rng = np.random.default_rng(seed)
    flags = rng.random((row_count, subject_count)) < rng.random((row_count, 1))
    packed = bits.pack_bits(flags)
    assert np.array_equal(bits.unpack_bits(packed, subject_count), flags)
    assert np.array_equal(bits.count_by_subject(packed, subject_count), flags.sum(axis=0))
    assert np.array_equal(bit_kernels.find_set_bits(packed[0]), np.flatnonzero(flags[0]))
    assert np.array_equal(
        bit_kernels.count_intersections(packed, packed), flags.astype(int) @ flags.T
    )
    assert np.allclose(
        bit_kernels.compute_hamming_distances(packed, subject_count), pdist(flags, "hamming")
    )
    source, target = rng.random((2, subject_count), np.float32)
    expected = np.where(flags[0], source, target)
    bit_kernels.copy_where(packed[0], source, target)
    assert np.array_equal(target, expected)


@pytest.mark.parametrize(
    ("subject_count", "variable_count", "missing"), [(60, 5, 0.7), (500, 70, 0.4), (9000, 8, 0.1)]
)
def test_pairwise_correlations_match_pandas(subject_count, variable_count, missing):
    frame = (
        simulate_factor_table(subject_count, variable_count, binary_count=2, missing_rate=missing)[
            1
        ]
        * 1e3
        + 1e7
    )
    table = encode_frame(frame)
    expected = (frame[table.names] - 1e7).corr(min_periods=3)
    np.testing.assert_allclose(
        FeatureMatrix.from_dataset(table).pairs.correlation, expected, atol=2e-5
    )


def test_correlation_is_nan_for_disjoint_or_constant_overlap():
    x = np.random.default_rng(0).normal(size=100)
    is_first_half = np.arange(100) < 50
    frame = pd.DataFrame(
        {
            "a": np.where(is_first_half, x, np.nan),
            "b": np.where(is_first_half, np.nan, x),
            "c": np.where(is_first_half, 3.3, x),
        }
    )
    correlation = FeatureMatrix.from_dataset(encode_frame(frame)).pairs.correlation
    assert np.isnan(correlation[0, 1:]).all()
    assert correlation[1, 2] == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_nearest_correlation_matches_alternating_projections(seed):
    upper = np.triu(np.random.default_rng(seed).uniform(-0.6, 0.6, (25, 25)), 1)
    indefinite = upper + upper.T + np.eye(25)
    root = compute_nearest_correlation_root(indefinite, tolerance=1e-9)
    np.testing.assert_allclose(
        root @ root.T, references.compute_nearest_correlation(indefinite), atol=1e-5
    )
    float32_root = compute_nearest_correlation_root(indefinite.astype(np.float32))
    np.testing.assert_allclose(float32_root @ float32_root.T, root @ root.T, atol=2e-3)
    assert np.linalg.eigvalsh(float32_root @ float32_root.T).min() > 5e-7


def test_auc_matches_scikit_learn_with_ties():
    rng = np.random.default_rng(0)
    scores = rng.integers(0, 9, 500).astype(float)
    outcome = rng.random(500) < scores / 10
    assert compute_auc(scores, outcome) == pytest.approx(roc_auc_score(outcome, scores))


@pytest.mark.parametrize("rho", [-0.7, 0.1, 0.85])
def test_latent_correlations_invert_the_bivariate_normal(rho):
    thresholds = np.array([0.3, -0.5])
    rates, standard_deviations = (
        stats.norm.sf(thresholds),
        np.sqrt(stats.norm.sf(thresholds) * stats.norm.cdf(thresholds)),
    )
    joint_probability = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(-thresholds)
    observed = np.eye(3, dtype=np.float32)
    observed[0, 1] = (joint_probability - rates.prod()) / standard_deviations.prod()
    observed[0, 2] = observed[2, 0] = rho * stats.norm.pdf(thresholds[0]) / standard_deviations[0]
    coefficients = [
        latent.compute_hermite_coefficients(
            thresholds[[index]], np.ones(1), standard_deviations[index]
        )
        for index in (0, 1)
    ]
    actual = latent.compute_latent_correlation(
        observed, np.array([*coefficients, latent.IDENTITY_COEFFICIENTS])
    )
    np.testing.assert_allclose([actual[0, 1], actual[0, 2], actual[2, 0]], rho, atol=1e-3)


def test_streams_depend_only_on_seed_and_names():
    assert create_rng(1, "a", 2).random() == create_rng(1, "a", 2).random()
    assert len({create_rng(*key).random() for key in [(1, "a", 2), (1, "a2"), (2, "a", 2)]}) == 3
