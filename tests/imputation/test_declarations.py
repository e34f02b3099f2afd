"""Dictionary declarations, and external imputation methods."""

import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import KNNImputer

import blockmiss as bm
from blockmiss.formats.project_root import PROJECT_ROOT
from tests.tables import needs_r, simulate_factor_table


def build_dictionary(*rows):
    return pd.DataFrame(list(rows))


def test_declared_bounds_and_inapplicable_cells_are_respected():
    frame = simulate_factor_table(200, 4)[1].assign(sex=["f", "m"] * 100)
    frame.loc[:9, "x2"] = -7
    declared = build_dictionary(
        {"variable": "x0", "minimum": 0.25, "maximum": 0.5},
        {"variable": "x1", "only_if": "sex", "only_if_values": "F"},
        {"variable": "x2", "not_applicable_codes": "-7"},
    )
    result = bm.impute_with_details(frame, dictionary=declared)
    assert result.frame["x0"][frame["x0"].isna()].between(0.25, 0.5).all()
    assert result.frame["x1"].isna().equals(frame["x1"].isna() & (frame["sex"] == "m"))
    assert (result.frame.loc[:9, "x2"] == -7).all()
    assert result.mask.equals(frame.isna() & result.frame.notna())


def test_predictors_can_be_forced_or_excluded():
    complete, frame = simulate_factor_table(400, 4)
    noise = np.random.default_rng(0).normal(size=400)
    frame = complete.assign(x0=frame["x0"], copy=complete["x0"], noise=noise)
    is_missing = frame["x0"].isna()

    def compute_error(*rows):
        imputed = bm.impute(
            frame, "iterative", k=1, dictionary=build_dictionary(*rows) if rows else None
        )
        return (imputed["x0"] - complete["x0"])[is_missing].std() / complete["x0"].std()

    assert compute_error() < 0.1 < compute_error({"variable": "copy", "predictor": "never"})
    assert compute_error({"variable": "noise", "predictor": "always"}) > 0.8


def test_a_declared_tickbox_reads_blanks_as_no():
    frame = simulate_factor_table(30, 2)[1].assign(tick=[11.0, np.nan, np.nan] * 10)
    imputed = bm.impute(frame, dictionary=build_dictionary({"variable": "tick", "type": "tickbox"}))
    assert imputed["tick"].tolist() == [11, 0, 0] * 10


def test_a_scikit_learn_class_is_applied_to_z_scores():
    frame = simulate_factor_table(80, 4)[1]
    mean, sd = frame.mean(), frame.std(ddof=0)
    expected = (
        KNNImputer(n_neighbors=3).fit_transform((frame - mean) / sd) * sd.to_numpy()
        + mean.to_numpy()
    )
    np.testing.assert_allclose(bm.impute(frame, KNNImputer, n_neighbors=3), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("implementation", "message"),
    [
        (lambda table: table.fillna(0).iloc[1:], "returned the shape"),
        (lambda table: table.fillna(0) + 1, "changed observed cells"),
        (lambda table: table, "left cells unfilled"),
        (lambda table: 1 / 0, "failed: ZeroDivisionError"),
    ],
)
def test_errors_of_an_external_method_name_it(implementation, message):
    def run_faulty_method(table):
        return implementation(table)

    with pytest.raises(bm.InputError, match=f"run_faulty_method {message}"):
        bm.impute(simulate_factor_table(30, 3)[1], run_faulty_method)


def test_a_command_receives_each_option_as_one_argument():
    program = (
        "import sys, pandas; pandas.read_csv(sys.argv[1]).fillna(len(sys.argv[3]) - "
        "7).to_csv(sys.argv[2], index=False)"
    )
    method = {
        "name": "external",
        "command": [sys.executable, "-c", program, "{input}", "{output}", "{argument}"],
    }
    frame = simulate_factor_table(30, 3)[1]
    np.testing.assert_allclose(
        bm.impute(frame, method, argument="a b; $x"), frame.fillna(frame.mean()), atol=1e-5
    )


@needs_r
def test_the_documented_mice_script_has_lower_error_than_the_mean():
    complete, frame = simulate_factor_table(300, 6, binary_count=1, factor_count=1, seed=3)
    script = str(PROJECT_ROOT / "docs" / "examples" / "mice.R")
    method = {
        "name": "mice",
        "command": ["Rscript", script, "{input}", "{output}", "{model}", "{seed}"],
    }
    imputed = bm.impute(frame, method, model="pmm")
    assert ((imputed - complete) ** 2).sum().sum() < (
        (frame.fillna(frame.mean()) - complete) ** 2
    ).sum().sum()
