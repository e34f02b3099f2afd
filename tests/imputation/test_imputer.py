"""The scikit-learn transformer, and its file format."""

import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import estimator_checks

import blockmiss as bm
from blockmiss.cli import main
from blockmiss.formats.project_root import PROJECT_ROOT
from blockmiss.imputation import SINGLE
from tests.imputation.test_contract import build_mixed_table
from tests.tables import build_dictionary, simulate_factor_table

parametrize_methods = pytest.mark.parametrize("method", SINGLE)


def read_arrays(path):
    with np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def parse_schema(arrays):
    return json.loads(arrays["about"].tobytes())["schema"]


@estimator_checks.parametrize_with_checks([bm.Imputer(method) for method in SINGLE])
def test_passes_scikit_learn_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_passes_scikit_learn_column_name_checks(check):
    check("Imputer", bm.Imputer("iterative"))


def test_reordered_columns_give_the_fitted_order_or_an_error():
    frame = simulate_factor_table(80, 4)[1]
    imputer, reordered = bm.Imputer("iterative").fit(frame), frame.iloc[:, ::-1]
    expected = imputer.transform(frame)
    with pytest.raises(bm.InputError, match="same order"):
        imputer.transform(reordered.assign(other=1))
    assert imputer.transform(reordered[imputer.feature_names_in_]).equals(expected)
    assert imputer.transform(frame.assign(other=1)).equals(expected.assign(other=1))
    assert imputer.transform_with_details(reordered).frame.equals(expected.iloc[:, ::-1])
    imputer.set_output(transform="pandas")
    pd.testing.assert_frame_equal(imputer.transform(reordered), expected)
    with pytest.raises(bm.InputError, match="unseen at fit time:\n- other"):
        imputer.transform(frame.assign(other=1))


@parametrize_methods
def test_a_row_gets_the_same_values_alone_in_a_batch_and_from_the_file(method, tmp_path):
    frame = build_mixed_table(200)
    imputer, test_frame = bm.Imputer(method).fit(frame.iloc[:170]), frame.iloc[170:]
    batch = imputer.transform(test_frame)
    assert batch.notna().all().all()
    rowwise = pd.concat(imputer.transform(test_frame.iloc[[i]]) for i in range(len(test_frame)))
    pd.testing.assert_frame_equal(rowwise, batch, check_exact=True)
    imputer.save(tmp_path / "saved")
    loaded = bm.load_imputer(tmp_path / "saved")
    pd.testing.assert_frame_equal(loaded.transform(test_frame), batch, check_exact=True)


@parametrize_methods
@pytest.mark.parametrize(("shape", "min_subjects"), [((300, 12), 10), ((30, 60), 3)])
def test_fit_transform_approximates_impute(method, shape, min_subjects):
    frame = simulate_factor_table(*shape)[1]
    actual = bm.Imputer(method, min_subjects=min_subjects).fit_transform(frame)
    differences = (actual - bm.impute(frame, method)) / frame.std()
    # It learns from means of `min_subjects` values, which are far apart in a short table.
    assert np.sqrt(np.mean(differences**2)) < 1.2 / np.sqrt(len(frame))


@pytest.mark.parametrize("method", [*SINGLE[1:], KNNImputer])
def test_a_column_that_was_complete_in_training_is_predicted(method):
    complete, frame = simulate_factor_table(900, 12, factor_count=1, missing_rate=0.1, seed=3)
    imputed = bm.Imputer(method).fit(complete[:600]).transform(frame[600:])
    squared_error, baseline_error = (
        ((table - complete[600:]) ** 2).sum().sum() for table in (imputed, frame.fillna(0))
    )
    assert squared_error < 0.8 * baseline_error


def test_cross_validation_finds_no_signal_in_noise():
    rng = np.random.default_rng(0)
    frame, outcome = simulate_factor_table(300, 8, missing_rate=0.5)[1], rng.integers(2, size=300)
    pipeline = make_pipeline(bm.Imputer(), LogisticRegression())
    assert abs(cross_val_score(pipeline, frame, outcome, scoring="roc_auc").mean() - 0.5) < 0.08


def test_a_grid_search_prefers_ten_predictors_to_one():
    complete, frame = simulate_factor_table(500, 15, missing_rate=0.5)
    pipeline = Pipeline([("impute", bm.Imputer("iterative")), ("fit", Ridge())])
    search = GridSearchCV(pipeline, {"impute__k": [1, 10]}, cv=3).fit(frame, complete["x0"])
    assert search.best_params_ == {"impute__k": 10}


def test_a_new_level_is_preserved_and_reported_and_an_absent_column_is_named():
    frame = simulate_factor_table(80, 3)[1].assign(site=["a", "b", "c", None] * 20, constant=5.0)
    imputer = bm.Imputer().fit(frame)
    test_frame = frame[:4].assign(site=["elsewhere", " B", None, "a"], constant=np.nan)
    with pytest.warns(UserWarning, match="'elsewhere' is a new level"):
        imputed = imputer.transform(test_frame)
    assert imputed.notna().all().all()
    assert imputed["site"].tolist()[:2] == ["elsewhere", " B"]
    assert (imputed["constant"] == 5).all()
    with pytest.raises(bm.InputError, match="now missing:\n- x1"):
        imputer.transform(test_frame.drop(columns="x1"))


@parametrize_methods
def test_the_file_holds_no_pickle_and_does_not_grow_with_the_subjects(method, tmp_path):
    sizes = []
    for subject_count in (2000, 8000):
        bm.Imputer(method).fit(simulate_factor_table(subject_count, 5)[1]).save(
            path := tmp_path / "saved"
        )
        assert all(subject_count not in array.shape for array in read_arrays(path).values())
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.5 * sizes[0]


def test_loading_another_format_or_saving_an_external_method_is_an_error(tmp_path):
    (tmp_path / "text").write_text("x,y\n")
    zipfile.ZipFile(tmp_path / "archive", "w").close()
    for name in ("text", "archive"):
        with pytest.raises(bm.InputError, match="not a saved imputer"):
            bm.load_imputer(tmp_path / name)
    with pytest.raises(bm.InputError, match="built-in"):
        bm.Imputer(KNNImputer).fit(simulate_factor_table()[1]).save(tmp_path / "external")


def test_the_command_saves_an_imputer_and_applies_it_to_reordered_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = build_mixed_table(200)
    frame.to_csv("train.csv")
    row = frame["smokes"].isna().argmax()
    frame.iloc[[row], ::-1].to_csv("new.csv")
    assert main(["impute", "train.csv", "--id", "id", "-o", "all.csv", "--save", "saved"]) == 0
    assert main(["impute", "new.csv", "--id", "id", "-o", "one.csv", "--using", "saved"]) == 0
    expected, actual = (pd.read_csv(name, dtype=str) for name in ("all.csv", "one.csv"))
    assert actual.iloc[0].to_dict() == expected.iloc[row].to_dict()


@parametrize_methods
def test_the_file_discloses_no_individual_continuous_value(method, tmp_path):
    frame = simulate_factor_table(301, 3)[1].assign(
        income=np.random.default_rng(0).lognormal(10, 0.3, 301)
    )

    def save_with_outlier(max_income):
        frame.loc[0, "income"] = max_income
        bm.Imputer(method).fit(frame).save(tmp_path / "saved")
        return read_arrays(tmp_path / "saved")

    first, second = save_with_outlier(1e6), save_with_outlier(3e6)
    variables = [parse_schema(arrays)["variables"][3] for arrays in (first, second)]
    scalings = [(variable["center"], variable["scale"]) for variable in variables]
    np.testing.assert_allclose(*scalings, rtol=1e-5)
    np.testing.assert_allclose(first["margins"], second["margins"], atol=1e-4)
    knots = [array[3, 0] for name, array in first.items() if name.endswith("knots")]
    z_scores = np.concatenate([first["margins"][3, 2:], *knots])
    center, scale = scalings[0]
    stored_values = np.append(center + scale * z_scores, parse_schema(first)["ranges"]["income"])
    assert np.isclose(stored_values[:, None], frame["income"], rtol=1e-6).sum() <= 1  # coincidence


def test_an_incomplete_column_with_one_value_is_neither_imputed_nor_stored(tmp_path):
    path, names = PROJECT_ROOT / "tests/data/cases/one_value.csv", ["hiv", "note", "viral_load"]
    frame, output, saved = pd.read_csv(path, index_col="id"), tmp_path / "o.csv", tmp_path / "saved"
    assert main(["impute", str(path), "--id", "id", "-o", str(output), "--save", str(saved)]) == 0
    assert pd.read_csv(output, index_col="id")[names].equals(frame[names])
    metadata = read_arrays(saved)["about"].tobytes().decode()
    assert not any(value in metadata for value in ('"x"', "free text of", "48213"))
    with pytest.warns(UserWarning, match="one value"):
        assert bm.Imputer().fit_transform(frame)[names].equals(frame[names])


@parametrize_methods
def test_no_value_of_fewer_than_ten_subjects_is_stored_or_imputed(method, tmp_path):
    rng = np.random.default_rng(0)
    frame = simulate_factor_table(300, 2)[1]
    rare_values = {"site": "secret", "grade": 7, "flag": "secret", "dose": 61.25}
    frame["site"] = pd.Series(rng.choice(["a", "b", "c"], 300), dtype="str")
    frame["grade"] = rng.integers(1, 5, 300).astype(float)
    frame["flag"] = "no"
    frame["dose"] = rng.uniform(40, 60, 300)
    frame = frame.mask(rng.random(frame.shape) < 0.2)
    frame.loc[:8, list(rare_values)] = list(rare_values.values())
    frame["laboratory"] = pd.Series(rng.normal(size=9))
    frame["tick"] = pd.Series(["secret"] * 9)
    frame["follow_up"] = pd.Series(rng.normal(size=9))
    declared = build_dictionary(tick={"type": "tickbox"}, follow_up={"only_if": "dose > 50"})
    bm.Imputer(method, dictionary=declared).fit(frame).save(tmp_path / "saved")

    schema = parse_schema(read_arrays(tmp_path / "saved"))
    assert "secret" not in json.dumps(schema)
    levels = {variable["name"]: variable["levels"] for variable in schema["variables"]}
    assert levels == {"x0": [], "x1": [], "site": list("abc"), "grade": [1, 2, 3, 4], "dose": []}
    assert schema["ranges"]["grade"] == [1, 4]
    assert 58 < schema["ranges"]["dose"][1] < 61.25
    result = bm.load_imputer(tmp_path / "saved").transform_with_details(frame)
    assert result.frame[:9][list(rare_values)].equals(frame[:9][list(rare_values)])
    for name, value in (rare_values | {"tick": "secret"}).items():
        assert result.frame[name].notna().all()
        assert (result.frame[name] == value).sum() == 9
    assert result.frame[["laboratory", "follow_up"]].count().tolist() == [9, 9]
    reported = result.events[result.events["reason"].str.contains("min_subjects=10")]
    assert reported["variable"].tolist() == ["laboratory", "follow_up"]


def test_min_subjects_lets_a_small_table_be_imputed():
    frame = pd.DataFrame({"x": [1.5, 2.5, np.nan, 5.0], "constant": 7.5})
    assert bm.Imputer("mean").fit(frame).fitted_.schema.names == []
    imputed = bm.Imputer("mean", min_subjects=1).fit_transform(frame)
    assert imputed["x"][2] == pytest.approx(3)


@pytest.mark.parametrize(("method", "tolerance"), [("iterative", 1e-6), ("gaussian", 0.15)])
def test_a_version_1_file_gives_its_original_imputations(method, tolerance):
    directory, frame = PROJECT_ROOT / "tests/data/imputer_v1", build_mixed_table(120)[:30]
    actual = bm.load_imputer(directory / f"{method}.imputer").transform(frame)
    expected = pd.read_csv(directory / f"{method}.csv").set_axis(frame.index)
    continuous = ["amount ($)", "31-0.0"]
    differences = (actual[continuous] - expected[continuous]).abs()
    assert (differences < tolerance * expected[continuous].std()).all().all()
    assert (actual["smokes"] == expected["smokes"]).all()


@pytest.mark.parametrize("method", ["auto", "gaussian", "iterative", "softimpute", "mean"])
def test_a_version_2_file_gives_its_original_imputations(method):
    """The files were written by release 0.3.0, and hold a rare level and an incomplete constant."""
    directory = PROJECT_ROOT / "tests/data/imputer_v2"
    imputer = bm.load_imputer(directory / f"{method}.imputer")
    actual = imputer.transform(pd.read_csv(directory / "input.csv"))
    pd.testing.assert_frame_equal(actual, pd.read_csv(directory / f"{method}.csv"), atol=1e-4)
