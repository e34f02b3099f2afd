"""The metadata of a frame from `read_table` survives pandas operations, or its loss is an error."""

import pickle
from collections import deque

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import blockmiss as bm
from blockmiss.data import fingerprints
from tests.tables import build_dictionary

ROW_COUNT = 240
ROLES = build_dictionary(w={"role": "weight"}, stratum={"role": "stratum"}, psu={"role": "psu"})
NO_ROLES = ROLES.assign(role="none")
OTHER = pd.DataFrame({"eid": np.arange(ROW_COUNT), "z": np.cos(np.arange(ROW_COUNT))})
JOINS = {
    "join": lambda frame: frame.join(OTHER.set_index("eid")),
    "merge": lambda frame: frame.merge(OTHER, on="eid"),
    "reversed merge": lambda frame: OTHER.merge(frame.reset_index()),
    "concat": lambda frame: pd.concat([OTHER.set_index("eid"), frame], axis=1),
    "join, then rescale": lambda frame: frame.join(OTHER["z"]).eval("x = x * 1.000000001"),
}


@pytest.fixture(autouse=True)
def isolate_fingerprints(monkeypatch):
    monkeypatch.setattr(fingerprints, "_fingerprints", deque())


def simulate_survey(seed=0, is_discrete=False):
    rng, row_indices = np.random.default_rng(seed), np.arange(ROW_COUNT)
    x, noise = rng.normal(size=(2, ROW_COUNT))
    design = {"eid": row_indices, "stratum": row_indices // 40, "psu": row_indices // 10 % 4}
    frame = pd.DataFrame(design | {"w": rng.uniform(1, 9, ROW_COUNT), "x": x, "y": x + noise})
    if is_discrete:
        return frame.assign(w=frame["stratum"] + 1, x=1 * (x > 0), y=1 * (x + noise > 0))
    return frame


def read_frame(frame, directory, entries=ROLES, **options):
    frame.to_csv(directory / "survey.csv", index=False)
    return bm.read_table(directory / "survey.csv", dictionary=entries, **{"id": "eid"} | options)


def fit_table(frame, **options):
    result = bm.regress(frame, "y ~ x", m=2, threads=1, **options)
    return result.table[["estimate", "std_error", "df"]]


@pytest.mark.parametrize("join", JOINS.values(), ids=JOINS)
def test_roles_lost_in_a_join_are_an_error_whose_advice_restores_them(join, tmp_path):
    frame = read_frame(simulate_survey(), tmp_path)
    expected, joined = fit_table(frame), join(frame)
    with pytest.raises(bm.InputError, match="lost the design roles of"):
        fit_table(joined)
    with pytest.raises(bm.InputError, match="lost the design roles of"):
        bm.multiply_impute(joined)
    np.testing.assert_allclose(fit_table(joined, dictionary=ROLES), expected, 1e-6)
    unweighted = fit_table(simulate_survey(), dictionary=NO_ROLES)
    np.testing.assert_allclose(fit_table(joined, dictionary=NO_ROLES), unweighted, 1e-6)
    joined.attrs = frame.attrs
    np.testing.assert_allclose(fit_table(joined), expected, 1e-6)


@pytest.mark.parametrize("how", ["inner", "right", "outer"])
def test_join_that_changes_the_rows_is_an_error(how, tmp_path):
    frame = read_frame(simulate_survey(), tmp_path)
    with pytest.raises(bm.InputError, match="lost the design roles of"):
        fit_table(frame.merge(OTHER.eval("eid = eid + 100"), on="eid", how=how))


def test_join_without_the_design_columns_is_an_error(tmp_path):
    joined = read_frame(simulate_survey(), tmp_path).merge(OTHER, on="eid")
    with pytest.raises(bm.InputError, match="lost the design roles of"):
        fit_table(joined[["y", "x", "z"]])


def test_inner_join_is_a_domain_of_the_whole_design(tmp_path):
    frame = read_frame(simulate_survey(), tmp_path)
    joined = frame.merge(OTHER[OTHER["eid"] % 40 >= 10], on="eid")
    with pytest.raises(bm.InputError, match="lost the whole sample's design"):
        fit_table(joined, dictionary=ROLES)
    joined.attrs = frame.attrs
    expected = fit_table(frame.assign(w=frame["w"] * (frame["psu"] > 0)))
    np.testing.assert_allclose(fit_table(joined), expected)


@pytest.mark.parametrize("is_discrete", [False, True])
@pytest.mark.parametrize("id_name", ["eid", None])
def test_only_derived_frames_are_recognized(is_discrete, id_name, tmp_path):
    def simulate(seed):
        return simulate_survey(seed, is_discrete).drop(columns=[] if id_name else "eid")

    frame = read_frame(simulate(0), tmp_path, id=id_name)
    columns = {str(name): column for name, column in frame.join(OTHER["z"]).reset_index().items()}
    assert fingerprints.find_source_frame(columns, ROW_COUNT)
    plain_copy = pd.read_csv(tmp_path / "survey.csv")
    assert not fingerprints.find_source_frame(dict(plain_copy.items()), ROW_COUNT)
    for seed in range(1, 21):
        unrelated = simulate(seed).assign(z=0)[: ROW_COUNT // (1 + seed % 4)]
        assert not fingerprints.find_source_frame(dict(unrelated.items()), len(unrelated))


def test_roles_survive_indexing_reordering_and_storage(tmp_path):
    frame = read_frame(simulate_survey(), tmp_path).query("psu > 0")
    expected = fit_table(frame)
    frame.to_parquet(tmp_path / "frame.parquet")
    for variant in (
        frame.reset_index(),
        frame.set_index(["stratum", "psu", "w"]),
        frame.astype({"stratum": float, "psu": str}),
        pd.concat([frame[100:], frame[:100]]),
        pickle.loads(pickle.dumps(frame)),
        pd.read_parquet(tmp_path / "frame.parquet"),
        bm.read_table(tmp_path / "frame.parquet"),
        bm.read_table(tmp_path / "frame.parquet", id="eid", dictionary=ROLES),
    ):
        np.testing.assert_allclose(fit_table(variant), expected)
    np.testing.assert_allclose(
        fit_table(frame, dictionary=build_dictionary(w={"minimum": 0})), expected
    )


def test_absent_design_column_is_an_error_for_inference_only(tmp_path):
    frame = read_frame(simulate_survey(), tmp_path)
    dropped, renamed = frame.drop(columns="w"), frame.rename(columns={"w": "v"})
    dropped.to_parquet(tmp_path / "dropped.parquet")
    stored = bm.read_table(tmp_path / "dropped.parquet")
    for variant in (dropped, renamed, stored, frame.set_index("w").reset_index(drop=True)):
        with pytest.raises(bm.InputError, match=r"'w' \(role `weight`\)"):
            fit_table(variant)
    with pytest.raises(bm.InputError, match="no longer has"):
        bm.multiply_impute(frame[["x", "y"]])
    assert bm.impute(frame[["x", "y"]], "mean").shape == (ROW_COUNT, 2)

    moved_role = build_dictionary(v={"role": "weight"})
    np.testing.assert_allclose(fit_table(renamed, dictionary=moved_role), fit_table(frame))
    expected = fit_table(frame.assign(w=1))
    np.testing.assert_allclose(fit_table(dropped, dictionary=NO_ROLES[:1]), expected)
    excluded = read_frame(simulate_survey(), tmp_path, exclude=["w"])
    np.testing.assert_allclose(fit_table(excluded), expected)


@pytest.mark.parametrize("entry", [{"not_applicable_codes": "-8"}, {"only_if": "psu > 0"}])
def test_lost_rules_and_not_applicable_codes_stop_single_imputation(entry, tmp_path):
    survey = simulate_survey()
    survey["y"] = survey["y"].where(survey["psu"] > 0, np.nan if "only_if" in entry else -8)
    frame = read_frame(survey, tmp_path, build_dictionary(y=entry))
    joined = frame.join(OTHER["z"])
    with pytest.raises(bm.InputError, match="lost the rules or not_applicable_codes of"):
        bm.impute(joined, "mean")
    with pytest.raises(bm.InputError, match="'y' was renamed to 'v'"):
        bm.impute(frame.rename(columns={"y": "v"}), "mean")
    imputer = bm.Imputer("mean").fit(frame)
    for imputed in (
        imputer.transform(joined),
        bm.impute(joined, dictionary=build_dictionary(y=entry)),
    ):
        pd.testing.assert_series_equal(imputed["y"], frame["y"])


def test_lost_value_labels_stop_a_regression(tmp_path):
    labels = {"psu": dict(enumerate(["north", "east", "south", "west"]))}
    survey = simulate_survey()[["x", "y", "psu"]]
    pyreadstat.write_sav(survey, tmp_path / "survey.sav", variable_value_labels=labels)
    with pytest.raises(bm.InputError, match="lost the value labels of"):
        fit_table(bm.read_table(tmp_path / "survey.sav").join(OTHER["z"]))


def test_files_of_different_lengths_keep_their_dictionary_in_concat(tmp_path):
    entries = build_dictionary(w={"role": "weight"})
    surveys = [simulate_survey(seed)[["w", "x", "y"]][: 100 + seed] for seed in (1, 2)]
    stacked = pd.concat([read_frame(survey, tmp_path, entries, id=None) for survey in surveys])
    expected = fit_table(pd.concat(surveys), dictionary=entries)
    np.testing.assert_allclose(fit_table(stacked), expected)


def test_cells_of_a_read_frame_can_be_assigned(tmp_path):
    frame = read_frame(simulate_survey(), tmp_path)
    frame.loc[:9, ["x", "psu"]] = 1
    assert (frame[["x", "psu"]][:10] == 1).all(axis=None)
