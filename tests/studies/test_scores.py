import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import balanced_accuracy_score

import blockmiss as bm
from blockmiss.imputation.lookup import build_single_method
from blockmiss.numerics.bits import pack_bits
from blockmiss.studies.simulation.best_methods import find_best_methods
from blockmiss.studies.simulation.losses import evaluate_method
from blockmiss.studies.simulation.measures import compute_measures
from blockmiss.studies.simulation.summary import summarize_scores
from tests.tables import encode_frame, simulate_factor_table

REPLICATE_COUNT = 8


def test_measures_equal_those_computed_from_the_imputed_frame():
    complete, incomplete = simulate_factor_table(500, 6, binary_count=2)
    complete["level"] = pd.cut(complete["x0"], 3, labels=list("abc"))
    incomplete["level"] = complete["level"].mask(incomplete["x1"].isna())
    # Only class 1 of x5 is masked, so its balanced accuracy is undefined.
    incomplete["x5"] = complete["x5"].mask((complete["x5"] == 1) & (incomplete.index % 3 == 0))
    evaluation_mask = pack_bits(incomplete.isna().to_numpy().T)
    is_in_block = incomplete.index < 200
    block_mask = pack_bits(np.tile(is_in_block, (7, 1)))
    dataset = encode_frame(complete).mask_cells(evaluation_mask)
    losses = evaluate_method(
        build_single_method("iterative", {}), dataset, evaluation_mask, block_mask
    )
    scores = compute_measures(losses, dataset.variables, np.ones(7, int)).set_index(
        ["variable", "cells"]
    )

    imputed = bm.impute(incomplete, "iterative")
    standardized_errors = (imputed["x2"] - complete["x2"]) / complete["x2"].std(ddof=0)
    row_masks = {"all": True, "block": is_in_block, "scattered": ~is_in_block}
    for cell_type, row_mask in row_masks.items():
        errors = standardized_errors[incomplete["x2"].isna() & row_mask]
        actual = scores.loc["x2", cell_type]
        assert [actual["n"], actual["mse"], actual["bias"]] == pytest.approx(
            [len(errors), (errors**2).mean(), errors.mean()], abs=1e-4
        )
        for name in ("x4", "level"):
            is_scored = incomplete[name].isna() & row_mask
            expected = balanced_accuracy_score(complete[name][is_scored], imputed[name][is_scored])
            assert scores.loc[(name, cell_type), "balanced_accuracy"] == pytest.approx(expected)
        assert np.isnan(scores.loc[("x5", cell_type), "balanced_accuracy"])


def simulate_summary(method_effects):
    """Return a summary and its median MSEs, each a replicate effect plus a method effect."""
    rng = np.random.default_rng(0)
    replicate_effects = rng.normal(1, 0.2, REPLICATE_COUNT)
    medians = {
        method: replicate_effects + effect + rng.normal(0, 0.01, REPLICATE_COUNT)
        for method, effect in method_effects.items()
    }
    rows = [
        {"replicate": replicate, "method": method, "variable": f"v{offset}", "mse": median + offset}
        for method, replicate_medians in medians.items()
        for replicate, median in enumerate(replicate_medians)
        for offset in (-1, 0, 1)
    ]
    keys = {"mechanism": "structured", "setting": ""}
    scores = pd.DataFrame(rows).assign(**keys, cluster=1, cells="all", balanced_accuracy=np.nan)
    costs = pd.DataFrame({"method": list(medians)}).assign(**keys, core_seconds=1, megabytes=2)
    return summarize_scores(scores, costs), medians


def test_summary_pairs_methods_within_replicates_and_does_not_rank_the_oracle():
    summary, medians = simulate_summary({"mean": 0, "better": -0.1, "oracle": -0.5})
    assert summary["method"].tolist() == ["better", "mean", "oracle"]
    assert summary["rank"].tolist() == [1, 2, pd.NA]
    differences = medians["mean"] - medians["better"]
    assert summary.loc[1, "behind_best"] == pytest.approx(differences.mean())
    assert summary.loc[0, "gain_over_mean_mcse"] == pytest.approx(stats.sem(differences))
    (best,) = find_best_methods(summary, REPLICATE_COUNT)
    assert best.outperforms_mean
    assert best.gain - best.gain_margin == pytest.approx(
        stats.ttest_1samp(differences, 0).confidence_interval().low
    )


def test_negligible_gain_does_not_count_as_outperforming_mean_imputation():
    summary, _ = simulate_summary({"mean": 0, "equivalent": -0.001})
    (best,) = find_best_methods(summary, REPLICATE_COUNT)
    assert not best.outperforms_mean
