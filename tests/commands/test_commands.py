import subprocess
import sys

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import yaml

import blockmiss as bm
from blockmiss.cli import main
from tests.tables import simulate_factor_table


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cohort():
    frame = simulate_factor_table(60, 4)[1]
    frame.insert(0, "eid", [f"{i:05}" for i in range(60)])
    return frame.assign(
        smokes=np.where(frame["x0"].isna(), None, np.where(frame["x0"] > 0, "yes", "no"))
    )


def test_help_loads_no_large_library():
    program = (
        "import sys, blockmiss.cli; print({'numpy', 'pandas', 'snakemake', 'yaml'} & "
        "set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_init_proposes_codes_that_impute_then_uses_and_never_overwrites(cohort, tmp_path, capsys):
    cohort.loc[3, "x1"] = 9999
    cohort.rename(columns={"x2": "=SUM(A1)"}).to_csv("cohort.csv", index=False)
    assert main(["impute", "cohort.csv", "--id", "eid", "-o", "imputed.csv"]) == 1
    assert main(["init", "cohort.csv", "--id", "eid"]) == 0
    assert "x1 (9999)" in capsys.readouterr().out
    assert yaml.safe_load((tmp_path / "blockmiss.yaml").read_text())["cohort"]["id"] == "eid"
    dictionary_text = (tmp_path / "dictionary.csv").read_text()
    assert "\n'=SUM(A1),continuous" in dictionary_text

    assert main(["init", "cohort.csv"]) == 1
    assert (tmp_path / "dictionary.csv").read_text() == dictionary_text
    assert (
        main(
            [
                "impute",
                "cohort.csv",
                "-o",
                "imputed.csv",
                "--mask",
                "mask.csv",
                "--set",
                "k=2",
                "--method",
                "iterative",
            ]
        )
        == 0
    )
    assert "multiple imputation" in capsys.readouterr().err
    assert abs(pd.read_csv("imputed.csv").loc[3, "x1"]) < 20
    assert pd.read_csv("mask.csv").loc[3, "x1"] == 1


def test_init_reports_a_non_numeric_value_without_resolving_it(cohort, capsys):
    cohort.astype({"x1": object}).assign(x1=lambda t: t["x1"].mask(t.index == 5, "<0.5")).to_csv(
        "c.csv", index=False
    )
    assert main(["init", "c.csv", "--id", "eid"]) == 0
    assert "To settle before a run" in capsys.readouterr().out
    assert main(["impute", "-o", "imputed.csv"]) == 1


def test_observed_text_cells_are_written_verbatim(tmp_path):
    rows = [f"{i:03};{i},50;{'Ja' if i % 2 else 'nein '};31.01.2020" for i in range(1, 30)]
    (tmp_path / "t.csv").write_text("\n".join(["id;x;b;day", *rows, "030;;NA;"]))
    assert main(["impute", "t.csv", "--id", "id", "-o", "out.csv", "--method", "mean"]) == 0
    assert (tmp_path / "out.csv").read_text().splitlines() == ["id;x;b;day", *rows, "030;15,5;Ja;"]


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "parquet", "xlsx", "dta", "sav", "xpt"])
def test_every_format_keeps_ids_and_observed_values_exactly(cohort, suffix):
    cohort.to_parquet("cohort.parquet")
    assert main(["impute", "cohort.parquet", "--id", "eid", "-o", f"imputed.{suffix}"]) == 0
    before, after = (
        bm.read_table(path, id="eid") for path in ("cohort.parquet", f"imputed.{suffix}")
    )
    assert after.notna().all().all()
    pd.testing.assert_frame_equal(after.mask(before.isna()), before, check_exact=True)


def test_stata_labels_and_extended_missing_codes_are_preserved(cohort):
    job = pd.Series([1, 2, 5, "a"] * 15, dtype=object)
    labels = {"job": {1: "nurse", 2: "cook", 5: "pilot", "a": "refused"}}
    missing_codes = {"job": ["a"], "excluded": ["a"]}
    pyreadstat.write_dta(
        cohort.assign(job=job, excluded=job),
        "c.dta",
        column_labels={"x0": "Height"},
        variable_value_labels=labels,
        missing_user_values=missing_codes,
    )
    assert (
        main(["impute", "c.dta", "--id", "eid", "--exclude", "excluded", "-o", "imputed.dta"]) == 0
    )
    imputed, metadata = pyreadstat.read_dta("imputed.dta", user_missing=True)
    assert set(imputed["job"]) == {1, 2, 5}
    assert imputed["excluded"].tolist() == job.tolist()
    assert metadata.column_names_to_labels["x0"] == "Height"
    assert metadata.variable_value_labels["job"][5] == "pilot"


def test_formula_like_text_is_written_as_text_in_a_workbook(cohort):
    cohort.assign(note="=1+1").to_csv("c.csv", index=False)
    assert main(["impute", "c.csv", "--id", "eid", "-o", "imputed.xlsx"]) == 0
    assert (bm.read_table("imputed.xlsx")["note"] == "=1+1").all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["-o", "./c.csv"], "also an input"),
        (["-o", "out.csv", "--mask", "out.csv"], "named twice"),
        (["-o", "out.csv", "-m", "2", "--exclude", "x1", "--analysis", "x1"], "analysis variable"),
        (["-o", "out.doc"], "Cannot write"),
        (["-o", "out.csv", "--method", "magic"], "no method 'magic'"),
        (["-o", "out.csv", "--set", "q=1"], "no option 'q'"),
        (["-o", "out.csv", "--method", "iterative", "--set", "k=many"], "k must be"),
    ],
)
def test_rejected_arguments_write_no_file(cohort, tmp_path, capsys, arguments, message):
    cohort.rename(columns={"x0": "31-0.0"}).to_csv("c.csv", index=False)
    before = (tmp_path / "c.csv").read_bytes()
    assert main(["impute", "c.csv", "--id", "eid", *arguments]) == 1
    assert message in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["c.csv"]
    assert (tmp_path / "c.csv").read_bytes() == before


def test_stata_output_preserves_long_ids_integers_and_month_formats(cohort):
    ids = np.arange(60) + 10**17
    age = pd.Series(range(20, 80), dtype="Int16").mask(cohort["x0"].isna())
    frame = cohort.assign(eid=ids.astype(str), age=age, month=np.arange(60) + 600.0)
    pyreadstat.write_dta(
        frame.assign(age=age.astype(object).where(age.notna(), None)),
        "c.dta",
        variable_format={"month": "%tm"},
    )
    assert main(["impute", "c.dta", "--id", "eid", "-o", "imputed.dta"]) == 0
    imputed, metadata = pyreadstat.read_dta("imputed.dta")
    assert imputed["eid"].tolist() == frame["eid"].tolist()
    assert (imputed["age"] % 1 == 0).all()
    assert metadata.original_variable_types["month"] == "%tm"


def test_spss_missing_codes_stay_missing_in_another_format(cohort):
    pyreadstat.write_sav(cohort.assign(q=[1.0, 2, 9] * 20), "c.sav", missing_ranges={"q": [9]})
    assert main(["impute", "c.sav", "--id", "eid", "--exclude", "q", "-o", "imputed.dta"]) == 0
    assert pyreadstat.read_dta("imputed.dta")[0]["q"].isna().sum() == 20


def test_extended_missing_code_can_mean_not_applicable(cohort, tmp_path):
    births = pd.Series([0, 1, 3, "a", None] * 12, dtype=object)
    pyreadstat.write_dta(
        cohort.assign(births=births), "c.dta", missing_user_values={"births": ["a"]}
    )
    (tmp_path / "d.csv").write_text("variable,not_applicable_codes\nbirths,.a\n")
    assert (
        main(["impute", "c.dta", "--id", "eid", "--dictionary", "d.csv", "-o", "imputed.csv"]) == 0
    )
    assert pd.read_csv("imputed.csv")["births"].isna().tolist() == (births == "a").tolist()


def test_regression_config_keys_match_the_api_arguments(tmp_path):
    frame = simulate_factor_table(80, 4)[1].assign(noise=np.random.default_rng(0).normal(size=80))
    frame.to_parquet("c.parquet")
    regression = {
        "formula": "x0 ~ x1",
        "m": 2,
        "method": "glm",
        "iterations": 2,
        "auxiliaries": ["noise"],
    }
    config = {"cohort": {"path": "c.parquet"}, "regression": regression}
    (tmp_path / "blockmiss.yaml").write_text(yaml.safe_dump(config), encoding="utf-16")
    assert main(["regress", "-o", "estimates.csv"]) == 0
    expected = bm.regress(frame, **regression)
    assert "noise" in expected.auxiliaries
    np.testing.assert_allclose(pd.read_csv("estimates.csv")["estimate"], expected.table["estimate"])
