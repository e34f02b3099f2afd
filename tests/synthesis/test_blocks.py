"""Clustering of variables by their missingness patterns."""

import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist
from sklearn.metrics import adjusted_rand_score

import blockmiss as bm
from blockmiss.data.dataset import Dataset
from blockmiss.data.variable import Variable
from blockmiss.numerics.bits import pack_bits
from blockmiss.synthesis.clustering import cluster_variables
from blockmiss.synthesis.example_cohort import generate_example_cohort
from blockmiss.synthesis.sampling import sample_scattered_mask
from blockmiss.synthesis.ukb import load_published_parameters
from tests.tables import simulate_factor_table


def simulate_missingness(cluster_sizes, subject_count, seed):
    """Return a dataset of zeros with the published missing rates, and its true cluster labels."""
    rng = np.random.default_rng(seed)
    clusters = load_published_parameters()["clusters"].values()
    labels = np.repeat(range(4), cluster_sizes)
    rates = np.concatenate(
        [
            rng.beta(cluster["alpha"], cluster["beta"], size)
            for cluster, size in zip(clusters, cluster_sizes, strict=True)
        ]
    )
    in_block = [rng.random(subject_count) < cluster["structured_rate"] for cluster in clusters]
    missing = (
        sample_scattered_mask(rates, subject_count, seed, "test")
        | pack_bits(np.array(in_block))[labels]
    )
    observed = pack_bits(np.ones(subject_count, bool)) & ~missing
    values = np.broadcast_to(np.float32(0), (len(labels), subject_count))
    variables = [Variable(str(index)) for index in range(len(labels))]
    return Dataset(variables, values, observed, missing), labels


def test_unrefined_clusters_match_scipy():
    frame = generate_example_cohort(997, [20, 15, 15, 10], [3, 3], seed=1)[0].to_pandas()
    blocks = bm.find_blocks(frame, clusters=5, refine=False)
    expected = hierarchy.linkage(pdist(frame[blocks.names].isna().T, "hamming"), "complete")
    np.testing.assert_allclose(blocks.linkage, expected)
    assert adjusted_rand_score(blocks.labels, hierarchy.fcluster(expected, 5, "maxclust")) == 1


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("cluster_sizes", [(300, 200, 160, 40), (1468, 680, 214, 24)])
def test_true_clusters_are_recovered_with_the_papers_labels(cluster_sizes, seed):
    dataset, expected = simulate_missingness(cluster_sizes, 4000, seed)
    actual = cluster_variables(dataset, 4).assignment
    assert adjusted_rand_score(expected, actual) >= 0.95
    assert [np.bincount(actual[expected == label]).argmax() for label in range(4)] == [0, 1, 2, 3]


@pytest.mark.parametrize("cluster_count", [1, 2, 9, 15, 99, "auto"])
def test_model_can_be_fitted_for_any_cluster_count(cluster_count):
    frame = generate_example_cohort(300, [20, 10, 10, 10], [3, 3], seed=2)[0].to_pandas()
    blocks = bm.find_blocks(frame, clusters=cluster_count)
    assert sorted(blocks.labels.unique()) == list(range(blocks.clusters))
    assert cluster_count in (99, "auto") or blocks.clusters == cluster_count
    parameters = bm.fit_model(frame, blocks).paper
    assert len(parameters.clusters) + len(parameters.left_out) == blocks.clusters - 1


def test_not_applicable_cells_do_not_count_as_a_block():
    frame = simulate_factor_table(300, 8, missing_rate=0.05)[1].assign(sex=[0.0, 1.0] * 150)
    frame.iloc[::2, 4:8] = np.nan
    rules = pd.DataFrame({"variable": frame.columns[4:8], "only_if": "sex", "only_if_values": 1})
    for dictionary, expected_rate in [(None, 0.5), (rules, 0)]:
        blocks = bm.find_blocks(frame, 2, dictionary=dictionary)
        model = bm.fit_model(frame, blocks, dictionary=dictionary, min_cluster_size=1)
        assert model.paper.clusters[0].structured_rate == pytest.approx(expected_rate, abs=0.1)


def test_blocks_of_another_table_raise_an_error_that_names_a_variable():
    frame = simulate_factor_table(100, 4)[1]
    with pytest.raises(bm.InputError, match="only one has 'x3'"):
        bm.fit_model(frame.drop(columns="x3"), bm.find_blocks(frame, 2))
