"""The contract of every imputation method, single or multiple."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import blockmiss as bm
from blockmiss.imputation import METHODS, MULTIPLE
from tests.tables import simulate_factor_table

REGRESSION_METHODS = ["iterative", "gaussian", "auto", "pmm", "glm", "siims"]
parametrize_methods = pytest.mark.parametrize("method", METHODS)


def run_method(frame, method, **options):
    if method in MULTIPLE:
        draws = bm.multiply_impute(frame, method, **{"m": 2, "iterations": 3, "k": None} | options)
        return draws[-1], draws.events
    result = bm.impute_with_details(frame, method, **options)
    return result.frame, result.events


def get_reasons(events, variable):
    return " ".join(events.loc[events["variable"] == variable, "reason"])


def build_mixed_table(subject_count=120, seed=0):
    complete, _ = simulate_factor_table(subject_count, 7, seed=seed)
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "amount ($)": complete["x0"] * 1e3 + 1e9,
            "31-0.0": complete["x1"].astype("float32"),
            "count": (complete["x2"] * 9).round().astype("Int64"),
            "sex": np.where(complete["x3"] > 0, 1.0, 2.0),
            "smokes": pd.Series(np.where(complete["x4"] > 0, "yes", "no"), dtype="str"),
            "grade": 2 * complete["x5"].clip(-2, 2).round() + 4,
            "城市": pd.cut(complete["x6"], [-99, -1, 1, 99], labels=["None", "b", "c"]),
        }
    )
    frame = frame.mask(rng.random(frame.shape) < 0.2)
    ids = [f"{number:04}" for number in rng.permutation(subject_count)]
    return frame.set_axis(pd.Index(ids, name="id"))


def assert_preserved_and_in_support(frame, imputed, events):
    pd.testing.assert_frame_equal(
        imputed.mask(frame.isna()), frame.mask(frame.isna()), check_exact=True
    )
    empty_counts = events.groupby("variable")["cells_left"].sum()
    for name in frame:
        assert imputed[name].isna().sum() == empty_counts.get(str(name), 0)
        if frame[name].dtype.kind == "f":
            assert np.isfinite(imputed[name].dropna()).all()
        if frame[name].dtype.kind not in "fi" or frame[name].nunique() <= 2:
            assert set(imputed[name].dropna()) <= set(frame[name].dropna())


@parametrize_methods
def test_preserves_the_table_and_imputes_within_the_support(method):
    frame = build_mixed_table()
    original = frame.copy()
    imputed, events = run_method(frame, method)
    pd.testing.assert_frame_equal(frame, original)
    assert_preserved_and_in_support(frame, imputed, events)
    assert imputed.notna().all().all()
    assert set(imputed["grade"]) <= set(frame["grade"])


@parametrize_methods
@settings(max_examples=20)
@given(
    st.integers(1, 30),
    st.lists(
        st.sampled_from(["continuous", "binary", "text", "empty", "count"]), min_size=1, max_size=5
    ),
    st.floats(0, 0.9),
    st.integers(0, 999),
)
def test_any_small_table_is_preserved_and_imputed_within_the_support(
    method, row_count, kinds, missing_rate, seed
):
    rng = np.random.default_rng(seed)
    generators = {
        "continuous": lambda: rng.standard_t(2, row_count) * 10.0 ** rng.integers(-9, 9),
        "binary": lambda: (rng.random(row_count) < rng.random()).astype(float),
        "text": lambda: rng.choice(["a", "b", "c"], row_count),
        "empty": lambda: np.full(row_count, np.nan),
        "count": lambda: rng.integers(0, 4, row_count).astype(float),
    }
    frame = pd.DataFrame({j: generators[kind]() for j, kind in enumerate(kinds)})
    frame = frame.mask(rng.random(frame.shape) < missing_rate)
    assert_preserved_and_in_support(frame, *run_method(frame, method))


@parametrize_methods
def test_empty_and_constant_columns_change_nothing_and_are_reported(method):
    frame = build_mixed_table()
    padded = frame.assign(constant=3.0, tick=np.where(np.arange(120) < 9, 1.0, np.nan))
    padded.insert(0, "empty", np.nan)
    imputed, events = run_method(padded, method)
    pd.testing.assert_frame_equal(imputed[frame.columns], run_method(frame, method)[0])
    assert imputed[["empty", "tick"]].isna().sum().tolist() == [120, 111]
    assert "nothing is observed" in get_reasons(events, "empty")
    assert "tickbox" in get_reasons(events, "tick")


@parametrize_methods
@pytest.mark.parametrize("factor", [1e-6, 2.54])
def test_rescaling_a_column_changes_only_that_column(method, factor):
    frame = simulate_factor_table(150, 5, binary_count=1)[1]
    rescaled = run_method(frame.assign(x1=frame["x1"] * factor), method)[0]
    np.testing.assert_allclose(
        rescaled.assign(x1=rescaled["x1"] / factor), run_method(frame, method)[0], atol=1e-3
    )


@parametrize_methods
def test_the_seed_determines_the_result_for_any_thread_count(method):
    frame = simulate_factor_table(150, 6, binary_count=2)[1]
    np.testing.assert_allclose(
        *(run_method(frame, method, seed=5, threads=count)[0] for count in (1, 3)), atol=1e-4
    )


@parametrize_methods
def test_a_variable_with_three_observed_values_and_an_empty_row_are_imputed(method):
    frame = simulate_factor_table(100, 4)[1]
    frame["x0"] = [1.5, 2.5, 4.0] + [np.nan] * 97
    frame.iloc[-1] = np.nan
    imputed, events = run_method(frame, method)
    assert imputed.notna().all().all()
    assert "only 3 observed" in get_reasons(events, "x0")
    assert ((imputed.iloc[-1] - frame.mean()).abs() < 4 * frame.std())[1:].all()


@parametrize_methods
@pytest.mark.parametrize("shape", [(60, 1), (60, 2), (14, 25)])
def test_imputations_are_bounded_with_no_predictor_one_or_more_than_rows(method, shape):
    frame = simulate_factor_table(*shape)[1]
    imputed, _ = run_method(frame, method)
    assert ((imputed - frame.mean()).abs() < 15 * frame.std()).all().all()


@parametrize_methods
def test_a_rare_binary_stays_rare(method):
    complete, frame = simulate_factor_table(1000, 3)
    frame["rare"] = np.where(np.arange(1000) < 3, 1.0, np.where(np.arange(1000) > 800, np.nan, 0))
    assert run_method(frame, method)[0]["rare"].mean() < 0.02


@parametrize_methods
def test_a_complete_table_is_returned_unchanged(method):
    complete = simulate_factor_table(50, 4)[0]
    pd.testing.assert_frame_equal(run_method(complete, method)[0], complete, check_exact=True)


@pytest.mark.parametrize("method", REGRESSION_METHODS)
def test_a_duplicated_column_is_imputed_from_its_duplicate(method):
    complete, frame = simulate_factor_table(400, 4)
    frame = frame.assign(original=complete["x0"], second=complete["x0"])
    errors = (run_method(frame, method)[0] - complete)["x0"][frame["x0"].isna()]
    assert errors.abs().median() < 0.05 * complete["x0"].std()


@pytest.mark.parametrize("method", REGRESSION_METHODS)
def test_a_separated_binary_is_imputed_as_zero_in_its_zero_group(method):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, 600).astype(float)
    y = np.where(rng.random(600) < 0.3, np.nan, x * (rng.random(600) < 0.7))
    imputed, _ = run_method(pd.DataFrame({"x": x, "y": y, "z": rng.normal(size=600)}), method)
    assert imputed["y"][np.isnan(y) & (x == 0)].mean() < 0.05


@pytest.mark.parametrize("method", MULTIPLE)
def test_imputations_have_no_point_mass_at_a_declared_bound(method):
    rng = np.random.default_rng(0)
    frame = simulate_factor_table(600, 3)[1]
    frame["x0"] = np.where(frame["x0"].isna(), np.nan, rng.exponential(size=600))
    bounds = pd.DataFrame({"variable": ["x0"], "minimum": [0]})
    imputed_values = run_method(frame, method, dictionary=bounds)[0]["x0"][frame["x0"].isna()]
    assert imputed_values.min() > 0
    assert (imputed_values < 0.1).mean() < 0.2  # a tenth of the true distribution is


def test_a_variable_with_no_usable_predictor_is_reported():
    frame = simulate_factor_table(100, 2, missing_rate=0)[0]
    frame.iloc[:50, 0] = frame.iloc[50:, 1] = np.nan
    imputed, events = run_method(frame, "iterative")
    assert imputed.iloc[0, 0] == pytest.approx(frame["x0"].mean(), abs=1e-5)
    assert "no usable predictor" in get_reasons(events, "x0")
