"""Small invented files, each for one kind of data loss or misreading."""

import datetime
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest

import blockmiss as bm
from blockmiss.cli import main
from tests.tables import needs_r, run_r_program, simulate_factor_table

CASES = Path(__file__).parents[1] / "data" / "cases"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_impute(source, output, *arguments, expected_status=0):
    path = CASES / source if (CASES / source).exists() else source
    status = main(["impute", str(path), "-o", output, "--method", "iterative", *arguments])
    assert status == expected_status
    return Path(output)


def impute_to_frame(source, *arguments):
    return pd.read_parquet(run_impute(source, "out.parquet", *arguments))


def build_frame(**columns):
    row_count = len(next(iter(columns.values())))
    return simulate_factor_table(row_count, 3)[1].assign(**columns)


def test_irregular_text_files_are_read_without_loss():
    assert "≥65" in set(impute_to_frame("utf8_symbols.csv", "--id", "id")["band"])
    assert len(impute_to_frame("empty_subject.csv").dropna()) == 40
    assert "02139" in set(impute_to_frame("late_leading_zero.csv", "--id", "id")["zip"])
    assert impute_to_frame("late_decimal_comma.csv", "--id", "id")["w"][599] == 62.2
    assert impute_to_frame("trailing_commas.csv", "--id", "id").shape == (40, 4)
    assert set(impute_to_frame("bands.csv", "--id", "id")["band"]) == {
        "<10000",
        "10000-20000",
        ">50000",
    }
    assert impute_to_frame("two_headers.csv", "--id", "id")["id"].tolist() == list(range(1, 41))
    assert (
        run_impute("two_headers.csv", "out.csv").read_text().splitlines()[1].startswith("Record ID")
    )


@pytest.mark.parametrize(
    ("source", "expected_phrases"),
    [
        ("unclosed_quote.csv", ["line 22", "quotation mark"]),
        ("footer.csv", ["line 42", "'Mean' is no subject"]),
        ("codes.csv", ["996, 998", "66, 77, 88", "-5, -4, -3, -2, -1", "99.99", "-9.99", "bmi_99"]),
    ],
)
def test_input_error_names_every_cause(source, expected_phrases, capsys):
    assert not run_impute(source, "out.csv", "--id", "id", expected_status=1).exists()
    message = capsys.readouterr().err
    assert [phrase for phrase in expected_phrases if phrase not in message] == []


def test_missing_codes_none_disables_code_detection():
    assert impute_to_frame("codes.csv", "--id", "id", "--missing-codes", "none").notna().all().all()


def test_sodium_is_a_level_and_text_among_numbers_raises(capsys):
    assert (impute_to_frame("text_levels.csv", "--exclude", "lab", "kg")["ion"] == "Na").sum() == 14
    for excluded, expected in (("kg", "'ND'"), ("lab", "'61 kg'")):
        run_impute("text_levels.csv", "other.csv", "--exclude", excluded, expected_status=1)
        assert expected in capsys.readouterr().err
    build_frame(gene=["AA", "Aa", "aa"] * 10).to_csv("genes.csv", index=False)
    assert bm.read_table("genes.csv")["gene"].nunique() == 3


def test_numeric_counts_levels_and_dates_keep_their_types():
    before, after = (
        pd.read_csv(CASES / "counts_and_number_dates.csv"),
        impute_to_frame("counts_and_number_dates.csv"),
    )
    assert (after["drinks"] % 1 == 0).all() and after["drinks"].min() == 0
    assert after["visit_date"].equals(before["visit_date"])
    assert set(impute_to_frame("partly_labelled.sav", "--id", "id")["region"]) == set(range(1, 15))
    build_frame(visit_date=[43831, 43900, None] * 10).to_excel(
        "t.xlsx", index=False, engine="xlsxwriter"
    )
    assert impute_to_frame("t.xlsx")["visit_date"].isna().sum() == 10


def test_stata_output_keeps_dates_and_formats_in_release_118(capsys):
    (before, metadata_before), (after, metadata_after) = (
        pyreadstat.read_dta(path, disable_datetime_conversion=True)
        for path in (CASES / "formatted_date.dta", run_impute("formatted_date.dta", "out.dta"))
    )
    assert after["visit"].equals(before["visit"])
    assert metadata_after.original_variable_types == metadata_before.original_variable_types
    assert b"<release>118" in Path("out.dta").read_bytes()[:50]
    assert isinstance(
        impute_to_frame("formatted_date.dta")["visit"].dropna().iloc[0], datetime.date
    )
    assert len(pd.read_stata(run_impute("long_label.dta", "out.dta"))) == 40
    assert "Labels cut" in capsys.readouterr().err


def test_invalid_column_names_are_renamed_and_reported(capsys):
    build_frame(**{"21001-0.0": range(30), "21001_0_0": range(30), "in": range(30)}).to_csv(
        "t.csv", index=False
    )
    _, metadata = pyreadstat.read_dta(run_impute("t.csv", "out.dta"))
    assert metadata.column_names[3:] == ["v21001_0_0", "v21001_0_0_2", "vin"]
    assert metadata.column_labels[3] == "21001-0.0"
    assert "21001-0.0 to v21001_0_0" in capsys.readouterr().err


def test_sas_transport_output_keeps_accents_and_opens_in_pandas():
    assert "Zürich" in set(bm.read_table(run_impute("accents.csv", "out.xpt"))["town"])
    assert len(pd.read_sas("out.xpt", encoding="utf-8")) == 40


def test_parquet_keeps_its_index_and_every_type():
    before = pd.read_parquet(CASES / "index_and_decimal.parquet")
    after = impute_to_frame("index_and_decimal.parquet")
    assert after.index.equals(before.index)
    assert after["dose"][before["dose"].notna()].equals(before["dose"].dropna())

    frame = build_frame(big=pd.array([2**63 + 1, None] * 15, "UInt64"), lists=[[1, 2], [3]] * 15)
    frame.rename_axis("eid").to_parquet("t.parquet")
    assert impute_to_frame("t.parquet", "--id", "eid", "--exclude", "big").index.name == "eid"
    before, after = (pyarrow.parquet.read_table(name) for name in ("t.parquet", "out.parquet"))
    assert after.select(["big", "lists"]).equals(before.select(["big", "lists"]))


def test_partitioned_directory_and_sparse_column_are_read():
    frame = build_frame(site=["a", "b"] * 20)
    pyarrow.parquet.write_to_dataset(pa.Table.from_pandas(frame), "partitioned", ["site"])
    assert impute_to_frame("partitioned")["site"].tolist() == ["a"] * 20 + ["b"] * 20
    assert bm.impute(frame.astype({"x0": pd.SparseDtype(float)}))["x0"].notna().all()


def test_unbalanced_tsv_quotes_raise_and_multiline_headers_round_trip(capsys):
    notes = ['"tall', *["ok"] * 20, '5 ft 3"', *["ok"] * 8]
    build_frame(note=notes).to_csv("t.tsv", sep="\t", index=False, quoting=3)
    run_impute("t.tsv", "out.csv", expected_status=1)
    assert "line 2: a quotation mark" in capsys.readouterr().err
    build_frame(**{"two\nlines": ["a\nb", "c"] * 15}).to_csv(
        "t.csv", index=False, encoding="utf-8-sig"
    )
    assert (
        run_impute("t.csv", "out.csv", "--encoding", "utf-8-sig").read_bytes()[:3]
        == b"\xef\xbb\xbf"
    )
    assert run_impute("t.csv", "again.csv").read_bytes() == Path("out.csv").read_bytes()
    assert impute_to_frame("t.csv")["two\nlines"].tolist() == ["a\nb", "c"] * 15


def test_workbook_keeps_times_and_rejects_overlong_text(capsys):
    times = pd.date_range("2020-01-01", periods=30, freq="7h", unit="us")
    build_frame(visit=times).to_excel("t.xlsx", index=False, engine="xlsxwriter")
    assert (bm.read_table(run_impute("t.xlsx", "out.xlsx"))["visit"] == times).all()
    build_frame(born=[datetime.date(1850, 1, 2)] * 30).to_parquet("t.parquet")
    assert bm.read_table(run_impute("t.parquet", "out.xlsx"))["born"][0] == "1850-01-02"
    build_frame(story=["x" * 40_000] * 30).to_parquet("t.parquet")
    run_impute("t.parquet", "long.xlsx", expected_status=1)
    assert "'story' has text of over" in capsys.readouterr().err


def test_rounded_normal_and_count_columns_have_no_codes():
    rng = np.random.default_rng(1)
    columns = [rng.normal(15, 6, 500).round() for _ in range(60)]
    columns += [rng.negative_binomial(0.5, 0.2, 500) for _ in range(60)]
    assert bm.impute(pd.DataFrame(np.transpose(columns)), "mean").shape == (500, 120)


def test_an_unedited_dictionary_changes_no_type():
    shutil.copy(CASES / "partly_labelled.sav", ".")
    assert main(["init", "partly_labelled.sav", "--id", "id"]) == 0
    inferred, declared = (
        bm.read_table("partly_labelled.sav", dictionary=d) for d in (None, "dictionary.csv")
    )
    pd.testing.assert_frame_equal(declared, inferred)
    assert declared["region"].dtype == "category"


def test_diagnostics_never_overwrite_an_input(capsys):
    Path("d").mkdir()
    build_frame(y=range(30)).to_csv("d/traces.csv", index=False)
    assert main(["impute", "d/traces.csv", "-o", "out.csv", "-m", "2", "--diagnostics", "d"]) == 1
    assert "also an input" in capsys.readouterr().err


@needs_r
@pytest.mark.parametrize(
    ("suffix", "read_expression"),
    [
        ("csv", 'read.csv("long.csv", na.strings = "", stringsAsFactors = TRUE)'),
        ("dta", 'as.data.frame(haven::as_factor(haven::read_dta("long.dta")))'),
        ("sav", 'as.data.frame(haven::as_factor(haven::read_sav("long.sav")))'),
    ],
)
def test_long_output_opens_in_r_from_a_semicolon_file(suffix, read_expression, tmp_path):
    frame = build_frame(sex=["f", " F", "m", None] * 15, other=[1.5, None] * 30)
    frame.to_csv("t.csv", index=False, sep=";", decimal=",", na_rep="NA")
    assert main(["impute", "t.csv", "-o", f"long.{suffix}", "-m", "3", "--exclude", "other"]) == 0
    keys = "" if suffix == "csv" else ', .imp = "imputation_", .id = "row_"'
    fitted = run_r_program(
        f"""long <- {read_expression}; stopifnot(ncol(long) == 6)
        draws <- mice::as.mids(long{keys})
        stopifnot(!anyNA(mice::complete(draws, 3)))
        result <- summary(mice::pool(with(draws, lm(x0 ~ x1 + sex))))""",
        tmp_path,
    )
    assert fitted["term"].tolist() == ["(Intercept)", "x1", "sexm"]


def test_fit_model_rejects_a_table_with_too_few_observed_values():
    frame = bm.read_table(CASES / "thirty_rows.csv", id="id")
    with pytest.raises(bm.InputError, match="No incomplete variable has the 30 observed"):
        bm.fit_model(frame, bm.find_blocks(frame, clusters=3))


def test_model_does_not_disclose_the_maximum_income():
    frame = bm.read_table(CASES / "one_outlier.csv", id="id")
    copula = bm.fit_model(frame, bm.find_blocks(frame, clusters=2)).faithful
    income, margin = copula.variables[-1], copula.margins[-1]
    max_z_score = margin.means[-1] + margin.spreads[-1] * np.sqrt(
        margin.shares[-1] * len(frame) - 1
    )
    assert (
        income.center + income.scale * max(max_z_score, np.sqrt(len(frame)))
        < frame["income"].max() / 5
    )
