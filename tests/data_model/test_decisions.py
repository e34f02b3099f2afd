"""Automatic decisions on codes, roles, dates and levels, and the settings that override them."""

import datetime
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import blockmiss as bm
from blockmiss.cli import main
from blockmiss.data.detection.ambiguities import require_unambiguous_model_inputs
from blockmiss.data.detection.codes import find_codes
from blockmiss.data.detection.conventions import select_conventions
from blockmiss.data.detection.identities import find_identities
from blockmiss.data.detection.proposals import propose_dictionary
from blockmiss.data.dictionary import Entry, read_dictionary
from blockmiss.data.table import Table
from tests.benchmarks.false_alarms import measure_false_alarms
from tests.tables import build_dictionary

CASES = Path(__file__).parents[1] / "data" / "cases"


def open_case(case, **entries):
    return Table.from_files(
        CASES / f"{case}.csv", dictionary=build_dictionary(**entries) if entries else None
    )


def clean_column(values, **settings):
    return (
        Table.from_frame(pd.DataFrame({"x": values}), build_dictionary(x=settings))
        .read_column("x")
        .values
    )


def propose_roles(table):
    return {name: e.role for name, e in propose_dictionary(table).dictionary.items() if e.role}


@pytest.mark.parametrize(
    ("case", "name", "code", "expected_slope"),
    [("minus7", "hours", "-7", 0.5), ("likert9", "likert", "9", 1), ("age99", "age", "99", 0.1)],
)
def test_code_in_model_variable_raises_until_declared(case, name, code, expected_slope):
    with pytest.raises(bm.InputError, match=f"'{name}'.* {code}"):
        require_unambiguous_model_inputs(open_case(case), ["y", name])
    require_unambiguous_model_inputs(open_case(case), ["y"])
    for setting in ("none", code):
        table = open_case(case, **{name: {"missing_codes": setting}})
        require_unambiguous_model_inputs(table, ["y", name])
    complete = table.to_frame()[[name, "y"]].dropna()
    assert np.polyfit(complete[name], complete["y"], 1)[0] == pytest.approx(
        expected_slope, rel=0.15
    )
    assert propose_dictionary(open_case(case)).dictionary[name].missing_codes == (code,)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([*range(1, 8)] * 30 + [9] * 20, [9]),
        ([*range(11)] * 20 + [88, 99] * 3, [88, 99]),
        ([-1, 1] * 50 + [-9] * 5, [-9]),
        ([*range(60)] * 3 + [-7] * 9, [-7]),
        ([*range(40)] * 12 + [-1] * 9, [-1]),
        ([*range(40)] * 12 + [-1, -3] * 5, [-3, -1]),
        ([*range(0, 3000, 7)] + [999] * 40, [999]),
        ([*range(1, 31)] * 3 + [365] * 200, []),
        ([0, 2, 4, 8] * 80, []),
        ([0, 5, 10, 100] * 80, []),
        ([-1, 1] * 150, []),
        ([-2, -1, 1, 2] * 80, []),
        ([*range(18, 99)] * 3 + [99] * 30, []),
        ([*range(6)] * 20 + [7] * 30, []),
    ],
)
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_codes_need_customary_digits_and_a_significant_gap(values, expected, dtype):
    codes = find_codes(np.array(values, dtype).astype(float))
    assert sorted(codes.evident + codes.doubtful) == expected


def test_decimal_code_that_was_stored_as_float32_can_be_declared():
    values = np.float32([*np.linspace(18, 40, 90), *[99.9] * 10]).astype(float)
    with pytest.raises(bm.InputError, match=r": 99\.9: "):
        clean_column(values)
    assert clean_column(values, missing_codes="99.9").isna().sum() == 10


def test_administrative_censoring_time_is_not_a_code():
    frame = pd.DataFrame({"time": [*range(1, 31)] * 3 + [365] * 200})
    assert Table.from_frame(frame).read_column("time").values.max() == 365
    require_unambiguous_model_inputs(Table.from_frame(frame), ["time"])


def test_cohort_conventions_apply_only_to_that_cohort():
    values = np.array([*range(1, 40)] * 12 + [-1, -3, -10] * 9, float)
    assert find_codes(values, select_conventions(["eid", "age"])).evident != [-3, -1]
    assert find_codes(values, select_conventions(["eid", "1289-0.0"])).evident == [-3, -1]
    values = np.array([0, 1] * 9 + [-1, -3, -818], float)
    assert find_codes(values, select_conventions(["f.31.0.0"])).evident == [-818, -3, -1]
    frame = pd.DataFrame({"item": [*range(1, 7)] * 5 + [7, 9], "total_costs": range(32)})
    assert propose_dictionary(Table.from_frame(frame)).dictionary["item"].missing_codes == ()
    entries = propose_dictionary(Table.from_frame(frame.assign(SEQN=range(32)))).dictionary
    assert entries["item"].missing_codes == ("7", "9")
    assert entries["total_costs"].type == "continuous"


def test_value_labels_and_bounds_decide_whether_a_value_is_a_code(tmp_path):
    frame = pd.DataFrame({"hours": [*range(20)] * 5 + [999] * 9, "age": [*range(108), 97]})
    labels = {"hours": {999: "all the time"}, "age": {97: "Refused"}}
    pyreadstat.write_sav(frame, tmp_path / "t.sav", variable_value_labels=labels)
    table = Table.from_files(tmp_path / "t.sav")
    require_unambiguous_model_inputs(table, ["hours"])
    with pytest.raises(bm.InputError, match="'age' has 97"):
        require_unambiguous_model_inputs(table, ["age"])
    assert clean_column(frame["hours"], maximum=1000).max() == 999


@pytest.mark.parametrize(
    ("case", "variables", "name", "role"),
    [
        ("weights", ["y", "x"], "WTMEC2YR", "weight"),
        ("repeated", ["y", "treated", "bmi"], "patient_id", "cluster"),
        ("rct_long", ["y", "arm", "week"], "pid", "cluster"),
    ],
)
def test_evident_role_raises_until_declared(case, variables, name, role):
    with pytest.raises(bm.InputError, match=f"'{name}'.*`{role}`.*`none`"):
        require_unambiguous_model_inputs(open_case(case), variables)
    for settings in ({"role": role}, {"role": "None"}, {"type": "ignore"}):
        require_unambiguous_model_inputs(open_case(case, **{name: settings}), variables)
    require_unambiguous_model_inputs(
        Table.from_files(CASES / f"{case}.csv", exclude=name), variables
    )
    assert propose_roles(open_case(case)) == {name: role}


def test_role_none_reads_as_no_role():
    assert read_dictionary(build_dictionary(x={"role": "none"})) == {"x": Entry(has_no_role=True)}


def test_ambiguous_weight_name_needs_evidence_from_the_values():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(600, 2)), columns=["y", "x"])
    frame["stratum"] = np.arange(600) % 6
    uninformative = frame.assign(sample_weight=rng.uniform(0.3, 4, 600))
    require_unambiguous_model_inputs(Table.from_frame(uninformative), ["y", "x"])
    assert propose_roles(Table.from_frame(uninformative)) == {}
    body_weight = frame.assign(final_weight=80 + 12 * frame["y"])
    require_unambiguous_model_inputs(Table.from_frame(body_weight), ["y", "x"])
    informative = frame.assign(sample_weight=np.where(frame["x"] * frame["y"] > 0, 1, 5))
    with pytest.raises(bm.InputError, match="'sample_weight'.*'stratum' the role `stratum`"):
        require_unambiguous_model_inputs(Table.from_frame(informative), ["y", "x"])
    expansion = frame.assign(Weight=rng.lognormal(9, 1, 600))
    assert propose_roles(Table.from_frame(expansion)) == {"Weight": "weight", "stratum": "stratum"}


def test_names_alone_change_nothing():
    table = open_case("names")
    require_unambiguous_model_inputs(table, ["bmi", "age", "dose_mg", "treated"])
    proposal = propose_dictionary(table)
    assert proposal.data.names == table.source.names[1:]
    for name in proposal.data.names:
        entry = proposal.dictionary[name]
        assert entry == Entry(type=entry.type) and entry.type != "categorical"


def test_ordinary_tables_raise_no_false_alarms():
    assert not measure_false_alarms(first_seed=0, table_count=15)


def test_genotypes_stay_three_levels_and_other_case_variants_merge():
    genotypes = open_case("genotypes").read_column("genotype").values
    assert genotypes.cat.categories.tolist() == ["AA", "Aa", "aa", "failed"]
    table = open_case("genotypes", genotype={"missing_codes": "aa; Failed"})
    assert table.read_column("genotype").values.cat.categories.tolist() == ["AA", "Aa"]
    assert clean_column(["NO", "No", "no", "no", "yes"] * 4).nunique() == 2


def test_levels_do_not_depend_on_unicode_form_or_row_order():
    values = ["Zürich", unicodedata.normalize("NFD", "Zürich"), "bern", "Bern"] * 5
    forward, backward = clean_column(values), clean_column(values[::-1])
    assert forward.nunique() == 2
    assert forward.tolist() == backward.tolist()[::-1]
    assert clean_column(values, missing_codes="Zürich").isna().sum() == 10


def test_categorical_keeps_its_levels_and_their_order():
    dtype = pd.CategoricalDtype(["low", "NA", "high", "High", "unused"], ordered=True)
    values = pd.Series(["high", "low", None, "NA", "High"] * 4, dtype=dtype)
    for settings in ({}, {"type": "categorical"}, {"type": "ordinal"}):
        pd.testing.assert_series_equal(clean_column(values, **settings), values.rename("x"))
    masked = clean_column(values, missing_codes="NA")
    assert masked.cat.categories.tolist() == ["low", "high", "High", "unused"]


def test_missing_codes_none_keeps_na_as_a_level(tmp_path):
    output = tmp_path / "out.csv"
    arguments = ["impute", str(CASES / "region_na.csv"), "--id", "id", "--method", "mean"]
    assert main([*arguments, "-o", str(output), "--missing-codes", "none"]) == 0
    assert (pd.read_csv(output, keep_default_na=False)["region"] == "NA").sum() == 102
    values = ["Europe", "NA", "Asia", ""] * 5
    assert clean_column(values).isna().sum() == 10
    assert clean_column(values, missing_codes="none").isna().sum() == 5


def test_dictionary_accepts_capitals_and_remarks():
    columns = {"Variable": ["x"], " Missing Codes": ["9"], "Remarks": ["ask"], "Units": ["kg"]}
    assert read_dictionary(pd.DataFrame(columns)) == {"x": Entry(missing_codes=("9",))}


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("missing_code", "missing_codes"),
        ("Missing values", "missing_codes"),
        ("min", "minimum"),
        ("roles", "role"),
        ("tipe", "type"),
    ],
)
def test_dictionary_rejects_a_near_miss_of_a_header(header, expected):
    with pytest.raises(bm.InputError, match=f"Rename it to `{expected}`"):
        read_dictionary(pd.DataFrame({"variable": ["x"], header: ["1"]}))


TIMES = pd.Series(pd.to_datetime(["2020-01-30", "2020-02-02", "2020-02-01", "2020-02-05"]))
EPOCH_DAYS = [18291, 18294, 18293, 18297]


@pytest.mark.parametrize(
    "values",
    [
        TIMES,
        TIMES.astype("M8[s]"),
        TIMES.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        TIMES.dt.date,
        TIMES.dt.strftime("%Y-%m-%d"),
        TIMES.dt.strftime("%Y-%m-%d %H:%M:%S"),
        TIMES.dt.strftime("%Y%m%d").astype(float),
        pd.Series(pd.to_timedelta(EPOCH_DAYS, "D")),
        pd.Series([datetime.timedelta(days) for days in EPOCH_DAYS], dtype=object),
    ],
)
def test_continuous_dates_become_days_and_are_written_back(values):
    assert clean_column(values, type="continuous").tolist() == EPOCH_DAYS
    frame = pd.DataFrame({"x": values.mask(values.index == 2), "y": [1.5, 2.5, 3.5, 5.5]})
    imputed = bm.impute(frame, "mean", dictionary=build_dictionary(x={"type": "continuous"}))
    pd.testing.assert_series_equal(
        imputed["x"], values.iloc[[0, 1, 1, 3]].set_axis(range(4)).rename("x")
    )


def test_stata_dates_become_days_and_ambiguous_text_dates_raise():
    table = Table.from_files(CASES / "formatted_date.dta")
    expected = (pd.to_datetime(table.read_raw_column("visit")) - pd.Timestamp("1970-01-01")).dt.days
    table.dictionary["visit"] = Entry(type="continuous")
    np.testing.assert_array_equal(table.read_column("visit").numbers, expected)
    with pytest.raises(bm.InputError, match="row 1: '01/02/2020' is not an ISO 8601 date"):
        clean_column(["01/02/2020", "03/02/2020"], type="continuous")


def test_derivations_do_not_depend_on_row_order():
    rng = np.random.default_rng(0)
    weight, height = rng.normal(75, 9, 900).round(1), rng.normal(1.7, 0.1, 900).round(2)
    columns = {"weight": weight, "height": height, "bmi": (weight / height**2).round(1)}
    for order in (np.arange(900), np.argsort(weight)):
        actual = find_identities({name: values[order] for name, values in columns.items()})
        assert actual == {"bmi": "weight / height ** 2"}
