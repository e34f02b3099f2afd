"""Detection of undeclared skip patterns."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

import blockmiss as bm
from blockmiss.data.detection import skips
from blockmiss.formats.project_root import PROJECT_ROOT
from blockmiss.numerics.response_rates import compute_fisher_evidence
from tests.data_model.skip_tables import (
    detect_patterns,
    encode_frame,
    simulate_age_limit,
    simulate_cohort,
)


def read_case(name):
    return pd.read_csv(PROJECT_ROOT / f"tests/data/cases/{name}.csv", index_col="id")


def detect_in_frame(frame):
    return detect_patterns(encode_frame(frame))


def count_false_alarms(coefficient, seeds):
    return sum(bool(detect_in_frame(simulate_cohort(seed, 600, coefficient))) for seed in seeds)


@pytest.mark.parametrize("counts", [(0, 12, 30, 40), (4, 294, 306, 306), (2, 90, 20, 45)])
def test_evidence_is_a_close_lower_bound_for_fishers_exact_test(counts):
    exception_count, group_size, answer_count, reference_size = counts
    contingency_table = [
        [exception_count, group_size - exception_count],
        [answer_count, reference_size - answer_count],
    ]
    expected = -np.log(fisher_exact(contingency_table, alternative="less").pvalue)
    assert -1e-8 < expected - compute_fisher_evidence(*counts) < np.log(exception_count + 1) + 1e-8


def test_levels_without_answers_in_an_mcar_table_are_no_skip():
    frame = read_case("false_skip")
    assert detect_in_frame(frame) == {}
    assert bm.regress(frame, "y ~ bmi", method="pmm", m=2).subjects == len(frame)


@pytest.mark.parametrize("coefficient", [0, 1], ids=["mcar", "mar"])
def test_random_missingness_gives_no_skip(coefficient):
    assert count_false_alarms(coefficient, range(5000, 5030)) == 0


def test_the_false_alarm_rate_is_an_upper_bound_at_an_observable_level(monkeypatch):
    monkeypatch.setattr(skips, "FALSE_ALARM_RATE", 0.2)
    assert count_false_alarms(0, range(40)) <= 8


def test_skipped_levels_are_found_among_hundreds():
    rng = np.random.default_rng(0)
    site = rng.integers(400, size=6000)
    answer = np.where((site < 100) | (rng.random(6000) < 0.1), np.nan, rng.normal(size=6000))
    frame = pd.DataFrame({"site": pd.Categorical(site), "answer": answer})
    (condition,) = detect_in_frame(frame)["answer"]
    assert frame.eval(condition).equals(pd.Series(site < 100, name="site"))


def test_a_few_exceptions_do_not_hide_a_skipped_level():
    frame = read_case("gate_strays")
    assert bm.impute(frame, "mean")["pregnancies"].equals(frame["pregnancies"])


@pytest.mark.parametrize("sign", [1, -1])
def test_exceptions_at_the_extreme_do_not_hide_a_threshold(sign):
    frame = simulate_age_limit(0, 1000, 0)
    frame.loc[frame["age"].nsmallest(3).index, "answer"] = 0.5
    imputed = bm.impute(frame.assign(age=sign * frame["age"]), "mean")["answer"]
    assert imputed[frame["age"] < 18].count() == 3
    assert imputed[frame["age"] > 18.5].notna().all()


def test_a_subsample_is_no_skip():
    assert detect_in_frame(simulate_age_limit(0, 3000, 0.15)) == {}


def test_a_filter_variable_may_be_less_observed_than_its_question():
    frame = read_case("gate_less_observed")
    imputed = bm.impute(frame, "mean")
    assert imputed["cigarettes"][frame["ever_smoked"] == 0].isna().all()
    assert imputed["cigarettes"][imputed["ever_smoked"] == 1].notna().all()


@pytest.mark.parametrize("columns", [["a", "b"], ["b", "a"]])
def test_mutual_patterns_form_no_cycle_and_the_stronger_is_accepted(columns):
    rows = [(0, np.nan)] * 100 + [(np.nan, 0)] * 60 + [(1, 1)] * 100 + [(np.nan, 1)] * 40
    frame = pd.DataFrame(rows, columns=["a", "b"])[columns]
    assert detect_in_frame(frame) == {"b": ["a == 0"]}


@pytest.fixture
def questionnaire():
    """A chain of three filter variables, and a follow-up question with twelve answers."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.integers(0, 80, 1500)})
    frame["ever"] = np.where(frame["age"] >= 18, rng.integers(2, size=1500), np.nan)
    frame["still"] = np.where(frame["ever"] == 1, rng.integers(2, size=1500), np.nan)
    frame["daily"] = np.where(frame["still"] == 1, rng.lognormal(size=1500), np.nan)
    frame["rare"] = frame["daily"].dropna()[:12] + rng.random(12)
    return frame


@pytest.mark.parametrize("seed", range(3))
def test_patterns_do_not_depend_on_row_or_column_order(questionnaire, seed):
    rng = np.random.default_rng(seed)
    padded = questionnaire.join(pd.DataFrame(rng.normal(size=(1500, 90))).add_prefix("noise"))
    shuffled = padded.sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)
    assert detect_in_frame(shuffled) == {
        "ever": ["age < 18"],
        "still": ["ever == 0"],
        "daily": ["still == 0"],
        "rare": ["still == 0"],
    }


def test_a_small_group_is_found_at_any_position_in_a_tall_table():
    is_skipped = np.arange(200_000) < 12
    answer = np.where(is_skipped, np.nan, np.random.default_rng(0).normal(size=200_000))
    frame = pd.DataFrame({"group": is_skipped.astype(int), "answer": answer})
    assert detect_in_frame(frame) == detect_in_frame(frame[::-1]) == {"answer": ["group == 1"]}
