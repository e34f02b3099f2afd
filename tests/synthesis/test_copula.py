"""The copula generator, against a cohort with a known latent distribution."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import blockmiss as bm
from blockmiss.imputation.lookup import build_single_method
from blockmiss.studies.check.agreement import compute_validation_results
from blockmiss.studies.check.masking import mask_cells
from blockmiss.studies.check.resemblance import compare_datasets
from blockmiss.studies.simulation.losses import evaluate_method
from blockmiss.studies.simulation.measures import compute_measures
from blockmiss.synthesis.datasets import MaskedDataset
from blockmiss.synthesis.margins import Margin
from tests.tables import encode_frame, simulate_factor_table

# Gives correlations a standard error of about 0.013.
SUBJECT_COUNT = 6000


@pytest.fixture(scope="module")
def cohort():
    """Latent normals; a frame of every variable kind, with two dependent blocks; and its model."""
    rng = np.random.default_rng(0)
    normals = simulate_factor_table(SUBJECT_COUNT, 16, factor_count=2)[0]
    normals = (normals - normals.mean()) / normals.std()
    frame = normals.assign(
        x1=np.exp(normals["x1"]),
        x2=normals["x2"].clip(0.3) * 100,
        x3=np.where(normals["x3"] > 1, "yes", "no"),
        x4=np.digitize(normals["x4"], [-1, 0.2, 1.5]) * 2.0,
        x5=pd.cut(normals["x5"], [-9, -0.3, 0.8, 3.3, 9], labels=["a", "b", "c", "very rare"]),
    )
    in_first_block = normals["x0"] + rng.logistic(size=SUBJECT_COUNT) > 1
    frame.loc[in_first_block, "x8":"x11"] = np.nan
    frame.loc[rng.random(SUBJECT_COUNT) < np.where(in_first_block, 0.7, 0.1), "x12":] = np.nan
    frame["x7"] = frame["x7"].mask(rng.random(SUBJECT_COUNT) < 0.1)
    frame["x6"] = frame["x6"].mask(frame["x7"].isna() | (rng.random(SUBJECT_COUNT) < 0.05))
    frame.loc[0, "x1"] = 987.654
    return normals, frame, bm.fit_model(frame, bm.find_blocks(frame, 3))


def test_names_margins_and_latent_correlations_match_the_cohort(cohort):
    normals, frame, model = cohort
    synthetic = model.generate(seed=1)
    assert synthetic.complete.columns.tolist() == frame.columns.tolist()
    for name in ("x0", "x1", "x2", "x4"):
        assert (
            stats.ks_2samp(synthetic.complete[name].round(4), frame[name].round(4)).statistic < 0.03
        )
    for name in ("x3", "x5"):
        frequencies = synthetic.complete[name].value_counts(normalize=True)
        assert (frequencies - frame[name].value_counts(normalize=True)).abs().max() < 0.02
    latent_indices = np.flatnonzero(np.isin(synthetic.owner, [0, 1, 2, 3, 4, 6, 7]))
    expected = normals.iloc[:, synthetic.owner[latent_indices]].corr()
    assert (
        np.abs(synthetic.covariance[np.ix_(latent_indices, latent_indices)] - expected).max().max()
        < 0.04
    )


def test_missing_rates_and_missingness_correlations_match_the_cohort(cohort):
    _, frame, model = cohort
    synthetic = model.generate(seed=2).observed
    assert (synthetic.isna().mean() - frame.isna().mean()).abs().max() < 0.025
    actual, expected = (
        table.isna().loc[:, "x6":].assign(core=table["x0"]).corr() for table in (synthetic, frame)
    )
    assert (actual - expected).abs().max().max() < 0.06
    assert synthetic["x6"][synthetic["x7"].isna()].isna().all()


def test_model_files_round_trip_without_extreme_values_or_rare_levels(cohort, tmp_path):
    _, frame, model = cohort
    model.save(path := tmp_path / "model.json")
    assert 0 < (frame["x5"] == "very rare").sum() < 10
    assert "very rare" not in path.read_text()
    for variable, margin in zip(
        model.faithful.variables[:3],
        json.loads(path.read_text())["faithful"]["margins"],
        strict=False,
    ):
        assert min(margin["shares"]) * SUBJECT_COUNT > 9.99
        assert (
            variable.center + variable.scale * max(margin["means"])
            < frame[variable.name].nlargest(2).mean()
        )
    pd.testing.assert_frame_equal(
        bm.load_model(path).generate().observed, model.generate().observed
    )
    np.save(tmp_path / "model.correlation.npy", np.eye(3))
    with pytest.raises(bm.InputError, match="another model"):
        bm.load_model(path)


@given(st.integers(30, 900), st.floats(0, 0.9), st.integers(0, 99))
def test_margin_has_the_minimum_bin_size_and_preserves_the_mean(value_count, zero_fraction, seed):
    rng = np.random.default_rng(seed)
    values = rng.lognormal(size=value_count).round(2) * (rng.random(value_count) > zero_fraction)
    margin = Margin.from_values(values, 10)
    assert min(margin.shares) * value_count > 9.99
    quantiles = margin.transform_normals(stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000))
    assert quantiles.mean() == pytest.approx(values.mean(), abs=0.03 * values.std() + 1e-9)


def score_imputers(name, table, seed):
    """Mask observed cells of `table`, and return the errors of three imputation methods."""
    masked_dataset = mask_cells(table, np.zeros(len(table.names), int), seed)
    return pd.concat(
        compute_measures(
            evaluate_method(
                build_single_method(method, {}),
                masked_dataset.apply_mask(mechanism),
                mask,
                masked_dataset.blocks[mechanism],
            ),
            table.variables,
            masked_dataset.clusters,
        ).assign(table=name, mechanism=mechanism, method=method, setting="")
        for mechanism, mask in masked_dataset.masks.items()
        for method in ("mean", "softimpute", "iterative")
    )


def test_real_data_check_accepts_the_copula_and_rejects_independent_columns(cohort):
    _, frame, model = cohort
    real_scores = score_imputers("real", encode_frame(frame), 1)
    identity = np.eye(len(model.faithful.correlation), dtype="f4")
    independent = replace(model, faithful=replace(model.faithful, correlation=identity))
    copula_results, independent_results = (
        compute_validation_results(
            pd.concat(
                [real_scores, score_imputers("twin", candidate.generate().observed_dataset, 2)]
            )
        )
        for candidate in (model, independent)
    )
    assert copula_results["passes"].tolist() == [True, True]
    assert (independent_results["gap"] > 0.1).all()
    assert not independent_results["passes"].any()


def test_resemblance_table_reports_high_agreement(cohort):
    _, frame, model = cohort
    synthetic = model.generate()
    frame = frame[1:]  # the model does not reproduce the in_first_block subject's outlier
    table = compare_datasets(
        MaskedDataset(encode_frame(frame), synthetic.clusters, {}, {}), synthetic
    ).set_index("statistic")
    assert (table.filter(regex="Correlation|Missing", axis=0)["agreement"] > 0.98).all()
    criteria = table.filter(like="Criterion", axis=0)
    assert (criteria["real"] - criteria["twin"]).abs().max() < 0.1


def test_masks_exclude_not_applicable_cells():
    frame = simulate_factor_table(600, 5, missing_rate=0.1)[1].assign(sex=[0.0, 1.0] * 300)
    frame.loc[::2, "x0"] = np.nan
    dictionary = pd.DataFrame({"variable": ["x0"], "only_if": "sex", "only_if_values": 1})
    synthetic = bm.fit_model(
        frame, bm.find_blocks(frame, 2, dictionary=dictionary), dictionary=dictionary
    ).generate()
    assert synthetic.complete["x0"].isna().equals(synthetic.complete["sex"] == 0)
    assert synthetic.observed_dataset.missing_rates[0] == pytest.approx(0.1, abs=0.05)


def test_real_data_check_is_empty_without_continuous_variables():
    scores = pd.DataFrame({"table": ["real", "twin"], "mechanism": "random", "method": "mean"})
    scores = scores.assign(setting="", variable="b", cells="all", n=50, mse=np.nan)
    assert compute_validation_results(scores).empty


def test_sum_of_skewed_operands_is_preserved():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.lognormal(size=(2000, 5)), columns=list("abcde"))
    frame["total"] = frame["a"] + frame["b"] + 2 * frame["c"]
    frame.loc[rng.random(2000) < 0.3, ["d", "e"]] = np.nan
    synthetic = bm.fit_model(frame, bm.find_blocks(frame, 2)).generate().complete
    assert synthetic.eval("total - a - b - 2 * c").std() < 0.1 * synthetic["total"].std()
    assert synthetic["total"].median() == pytest.approx(frame["total"].median(), rel=0.07)
    assert (
        synthetic.drop(columns="total").corr().abs().where(~np.eye(5, dtype=bool)).max().max() < 0.1
    )
