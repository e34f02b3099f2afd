"""Dictionary rules in synthetic datasets, and the disclosure of outliers in model files."""

import json

import numpy as np
import pandas as pd
import pytest

import blockmiss as bm
from blockmiss.synthesis.export import export_dataset

# For each column that applies only to smokers, its `otherwise` value.
OTHERWISE_VALUES = {
    "cigarettes": 0,  # continuous, with a declared minimum above this value
    "strength": 0,  # ordinal
    "inhales": 0,  # binary, coded 1 and 2
    "filtered": "no",  # binary, and one of its levels
    "product": "never smoked",  # binary, and not one of its levels
    "brand": "never smoked",  # categorical
}


def simulate_cohort(subject_count=1500):
    rng = np.random.default_rng(0)
    height = rng.normal(170, 9, subject_count).round()
    weight = rng.normal(75, 12, subject_count).round(1)
    is_smoker = rng.random(subject_count) < 0.3
    frame = pd.DataFrame({"height": height, "weight": weight, "bmi": weight / (height / 100) ** 2})
    frame["smokes"] = np.where(is_smoker, "yes", "no")
    frame["cigarettes"] = np.where(is_smoker, rng.poisson(12, subject_count), np.nan)
    frame["income"] = rng.lognormal(10.3, 0.3, subject_count).round()
    frame.loc[rng.random(subject_count) < 0.2, ["weight", "bmi"]] = np.nan
    frame.loc[rng.random(subject_count) < 0.1, "cigarettes"] = np.nan
    return frame


def fit_model(frame, dictionary=None):
    blocks = bm.find_blocks(frame, clusters=2, dictionary=dictionary)
    return bm.fit_model(frame, blocks, dictionary=dictionary)


@pytest.fixture(scope="module", params=["recorded", "empty"])
def otherwise_case(request):
    """A cohort whose non-smokers have recorded or empty `otherwise` cells, and a synthetic copy."""
    frame = simulate_cohort()
    rng = np.random.default_rng(1)
    is_smoker = frame["smokes"] == "yes"
    levels_by_name = {
        "strength": [1, 2, 3, 4],
        "inhales": [1, 2],
        "filtered": ["yes", "no"],
        "product": ["cigar", "pipe"],
        "brand": ["a", "b", "c"],
    }
    for name, levels in levels_by_name.items():
        frame[name] = pd.Series(rng.choice(levels, len(frame))).where(is_smoker)
    frame["packs"] = frame["cigarettes"].where(is_smoker, 0) / 20
    frame["passive_hours"] = pd.Series(rng.lognormal(size=len(frame))).mask(is_smoker, 0)
    if request.param == "recorded":
        frame.loc[~is_smoker, list(OTHERWISE_VALUES)] = list(OTHERWISE_VALUES.values())
    rules = [
        {"variable": name, "only_if": "smokes == 'yes'", "otherwise": value}
        for name, value in OTHERWISE_VALUES.items()
    ]
    rules[0]["minimum"] = 1
    rules += [
        {"variable": "packs", "derived": "cigarettes / 20"},
        {"variable": "passive_hours", "only_if": "brand == 'never smoked'", "otherwise": 0},
    ]
    return frame, fit_model(frame, pd.DataFrame(rules)).generate(mnar=1.0)


def assert_otherwise_values(frame, is_smoker):
    for name, expected in OTHERWISE_VALUES.items():
        assert set(frame.loc[~is_smoker, name]) == {expected}, name
    assert set(frame.loc[is_smoker, "passive_hours"]) == {0}


def test_otherwise_values_are_in_complete_and_masked_frames(otherwise_case):
    _, synthetic = otherwise_case
    complete = synthetic.complete
    assert complete.notna().all(axis=None)
    np.testing.assert_allclose(complete["packs"], complete["cigarettes"] / 20, atol=1e-5)
    for frame in (complete, *map(synthetic.masked, ("structured", "mcar", "mnar"))):
        assert_otherwise_values(frame, complete["smokes"] == "yes")


def test_otherwise_values_do_not_distort_the_applicable_cells(otherwise_case):
    cohort, synthetic = otherwise_case
    expected, actual = (frame.query("smokes == 'yes'") for frame in (cohort, synthetic.observed))
    assert actual["cigarettes"].mean() == pytest.approx(expected["cigarettes"].mean(), abs=0.6)
    assert actual["cigarettes"].std() == pytest.approx(expected["cigarettes"].std(), abs=0.4)
    assert actual["cigarettes"].isna().mean() == pytest.approx(0.1, abs=0.05)
    for name in ("strength", "inhales", "filtered", "product", "brand"):
        assert set(actual[name].dropna()) == set(expected[name]), name


@pytest.mark.parametrize("extension", ["csv", "parquet"])
def test_exported_files_have_otherwise_values_and_a_valid_dictionary(
    otherwise_case, extension, tmp_path
):
    _, synthetic = otherwise_case
    export_dataset(synthetic, {}, tmp_path, extension)
    is_smoker = synthetic.complete["smokes"] == "yes"
    for name in ("complete", "structured"):
        frame = bm.read_table(
            tmp_path / f"{name}.{extension}", dictionary=tmp_path / "dictionary.csv"
        )
        assert_otherwise_values(frame, is_smoker.to_numpy())
    imputed = bm.impute(frame, "mean")  # raises if a declared type contradicts its column
    assert imputed["cigarettes"].notna().all()


def test_skip_patterns_derivations_and_integer_values_are_preserved(tmp_path):
    simulate_cohort().to_csv(tmp_path / "cohort.csv", index=False)
    rules = {"only_if": ["smokes == 'yes'", ""], "derived": ["", "weight / (height / 100) ** 2"]}
    dictionary = pd.DataFrame({"variable": ["cigarettes", "bmi"], **rules})
    model = fit_model(bm.read_table(tmp_path / "cohort.csv", dictionary=dictionary))
    model.save(tmp_path / "model.json")
    synthetic = bm.load_model(tmp_path / "model.json").generate()
    complete = synthetic.complete
    is_smoker = complete["smokes"] == "yes"
    assert complete["cigarettes"].notna().equals(is_smoker)
    assert synthetic.observed["cigarettes"][is_smoker].isna().mean() == pytest.approx(0.1, abs=0.05)
    expected_bmi = complete["weight"] / (complete["height"] / 100) ** 2
    np.testing.assert_allclose(complete["bmi"], expected_bmi, rtol=1e-4)
    assert (complete[["height", "cigarettes"]].fillna(0) % 1 == 0).all(axis=None)


@pytest.mark.parametrize("sign", [1, -1])
def test_model_file_does_not_depend_on_the_value_of_an_outlier(sign, tmp_path):
    statistics = []
    for outlier in (2_468_013, 975_311):
        frame = simulate_cohort(300)
        frame.loc[7, "income"] = sign * outlier
        fit_model(frame).save(tmp_path / "model.json")
        record = json.loads((tmp_path / "model.json").read_text())["faithful"]
        income, margin = record["variables"][-1], record["margins"][-1]
        statistics.append([income["center"], income["scale"], *margin["means"], *margin["spreads"]])
    assert statistics[0] == pytest.approx(statistics[1], rel=2e-3, abs=1e-5)
