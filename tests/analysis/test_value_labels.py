"""Value labels decide the event and name levels, for as long as they describe the column."""

from collections import deque

import numpy as np
import pandas as pd
import pytest

import blockmiss as bm
from blockmiss.data import fingerprints
from tests.tables import build_dictionary

_rng = np.random.default_rng(0)
COHORT = pd.DataFrame({"x": _rng.normal(size=150), "time": _rng.exponential(size=150)})
COHORT["arm"] = np.arange(150) % 3 + 1
IS_EVENT = COHORT["x"] + _rng.logistic(size=150) > 0.5
ARM_LABELS = {1: "low", 2: "mid", 3: "high"}


@pytest.fixture(autouse=True)
def isolate_fingerprints(monkeypatch):
    monkeypatch.setattr(fingerprints, "_fingerprints", deque())


def read_cohort(directory, labels=None, **options):
    """Return the cohort from a Stata file. The first code in `labels` is the event."""
    labels = labels or {1: "dead", 2: "alive"}
    COHORT.assign(status=np.where(IS_EVENT, *labels)).to_stata(
        directory / "t.dta", write_index=False, value_labels={"status": labels, "arm": ARM_LABELS}
    )
    return bm.read_table(directory / "t.dta", **options)


def fit_estimates(frame, formula="status ~ x", family="binomial", **options):
    return bm.regress(frame, formula, family, m=2, threads=1, **options).table["estimate"]


def assert_true_event(frame, formula="status ~ x"):
    expected = fit_estimates(COHORT.assign(status=1 * IS_EVENT))
    np.testing.assert_allclose(fit_estimates(frame, formula), expected)


@pytest.mark.parametrize(
    "recode",
    [
        lambda status: 3 - status.astype(int),
        lambda status: (3 - status.astype(int)).astype("category"),
        lambda status: status.map({1: 2, 2: 1}),
    ],
)
def test_stale_labels_do_not_decide_the_event(recode, tmp_path):
    frame = read_cohort(tmp_path)
    frame["status"] = recode(frame["status"])
    with pytest.raises(bm.InputError, match="Say which is the event"):
        fit_estimates(frame)
    assert_true_event(frame, "I(status == 2) ~ x")


def test_recode_to_zero_and_one_ignores_the_labels(tmp_path):
    frame = read_cohort(tmp_path, {2: "dead", 1: "alive"})
    assert_true_event(frame.assign(status=frame["status"].astype(int) - 1))


@pytest.mark.parametrize("arm_type", ["", "continuous"])
def test_labels_apply_to_a_subset_but_not_after_a_recode(arm_type, tmp_path):
    frame = read_cohort(tmp_path, dictionary=build_dictionary(arm={"type": arm_type}))
    subset, formula = frame[frame["arm"] != 1], "status ~ I(arm == 'high')"
    np.testing.assert_allclose(
        fit_estimates(subset, formula), fit_estimates(subset, "status ~ I(arm == 3)")
    )
    with pytest.raises(bm.InputError, match="never 'high'"):
        fit_estimates(frame.assign(arm=frame["arm"].astype(int) + 1), formula)


@pytest.mark.parametrize(
    "labels",
    [
        {0: "dead", 1: "alive"},
        {1: "Recurrence", 2: "No recurrence"},
        {1: "disease", 2: "disease-free"},
        {1: "non-survivor", 2: "survivor"},
    ],
)
def test_labels_and_text_decide_the_event(labels, tmp_path):
    assert_true_event(read_cohort(tmp_path, labels))
    assert_true_event(COHORT.assign(status=np.where(IS_EVENT, *labels.values())))


def test_labels_that_name_no_event_are_an_error(tmp_path):
    frame = read_cohort(tmp_path, {1: "red", 2: "blue"})
    with pytest.raises(bm.InputError, match=r"1 \(red\) or 2 \(blue\). Say which is the event"):
        fit_estimates(frame)
    assert_true_event(frame, "I(status == 1) ~ x")


@pytest.mark.parametrize(("label", "message"), [("censored", "no events"), ("red", "always 1")])
def test_single_labelled_code_of_one_is_not_an_event(label, message, tmp_path):
    frame = read_cohort(tmp_path, {2: "dead", 1: label})
    with pytest.raises(bm.InputError, match=message):
        fit_estimates(frame[~IS_EVENT], "Surv(time, status) ~ x", "cox")


def test_only_attrs_restore_labels_lost_in_a_merge(tmp_path):
    frame = read_cohort(tmp_path)
    joined = frame.merge(pd.DataFrame({"arm": [1, 2, 3], "site": list("aab")}))
    with pytest.raises(bm.InputError, match="lost the value labels") as error:
        fit_estimates(joined, dictionary=build_dictionary(status={"type": "binary"}))
    assert "dictionary" not in str(error.value)
    joined.attrs = frame.attrs
    assert_true_event(joined)


def test_independent_frame_has_not_lost_labels(tmp_path):
    read_cohort(tmp_path)
    assert_true_event(COHORT.assign(status=1 * IS_EVENT, visits=COHORT["arm"]))


def test_parquet_round_trip_does_not_reverse_the_event(tmp_path):
    read_cohort(tmp_path).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(bm.InputError, match="Say which is the event"):
        fit_estimates(bm.read_table(tmp_path / "t.parquet"))


def test_reference_level_may_be_a_value_label(tmp_path):
    frame = read_cohort(tmp_path)
    expected = fit_estimates(frame, "status ~ C(arm, Treatment(2))")
    np.testing.assert_allclose(fit_estimates(frame, "status ~ C(arm, Treatment('mid'))"), expected)
    with pytest.raises(bm.InputError, match=r"Use one of \[1, 2, 3\]"):
        fit_estimates(frame, "status ~ C(arm, Treatment('top'))")
