"""Reading tables: dialects, invalid files, missing-value codes and joins."""

import gzip
import io

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import blockmiss as bm
from blockmiss.data.detection.codes import find_codes
from blockmiss.formats.source import Dialect
from blockmiss.formats.tables import open_source, write_table
from tests.tables import REAL_DATA_DIRECTORY, encode_frame, needs_real_data

REFERENCE_CSV = """\
id,weight,sex,diet,visit
007,70.5,female,None,2020-01-31
008,,male,Végan,2020-02-01
009,81.25,,None,2020-02-02
010,64.0,female,,2020-02-03
011,90.1,male,Végan,2020-02-04
012,55.5,female,None,2020-02-05
"""


def read_content(tmp_path, content, name="table.csv", **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return bm.read_table(tmp_path / name, **{"id": "id"} | options)


def test_reference_csv_preserves_ids_numbers_and_levels(tmp_path):
    frame = read_content(tmp_path, REFERENCE_CSV)
    assert frame.index[0] == "007"
    assert frame["weight"].iloc[2] == 81.25
    assert frame["diet"].cat.categories.tolist() == ["None", "Végan"]
    assert encode_frame(frame).names == ["weight", "sex", "diet"]


@pytest.mark.parametrize(
    "content",
    [
        REFERENCE_CSV.replace(",", ";").replace(".", ","),
        REFERENCE_CSV.replace(",", "\t"),
        "\ufeff" + REFERENCE_CSV.replace("\n", "\r\n"),
        REFERENCE_CSV.encode("cp1252"),
        REFERENCE_CSV.encode("utf-16"),
        "Export of 2 May\n\n" + REFERENCE_CSV,
        "Export,,,,\n" + REFERENCE_CSV.replace("\n009", "\n\n,,,,\n009") + ",,,,\n",
        REFERENCE_CSV.replace("\n", ",\n"),
        REFERENCE_CSV.replace("64.0,female", " 64.0 , FEMALE "),
        REFERENCE_CSV.replace("008,,", "008,.,").replace(",,None", ",NA,None"),
        REFERENCE_CSV.replace("70.5", '"70,5"')
        .replace("81.25", '"81,25"')
        .replace(".0", "")
        .replace("90.1", '"90,1"')
        .replace("55.5", '"55,5"'),
    ],
)
def test_csv_dialects_and_encodings_give_equal_frames(tmp_path, content):
    pd.testing.assert_frame_equal(
        read_content(tmp_path, content), read_content(tmp_path, REFERENCE_CSV)
    )


def test_gzip_parquet_and_workbook_give_equal_frames(tmp_path):
    expected = read_content(tmp_path, REFERENCE_CSV)
    raw = pd.read_csv(
        io.StringIO(REFERENCE_CSV), dtype={"id": str}, keep_default_na=False, na_values=[""]
    )
    raw.to_excel(workbook := io.BytesIO(), index=False, startrow=2, engine="xlsxwriter")
    files = {
        "t.csv.gz": gzip.compress(REFERENCE_CSV.encode()),
        "T.CSV.GZ": gzip.compress(REFERENCE_CSV.encode()),
        "t.parquet": raw.to_parquet(),
        "t.xlsx": workbook.getvalue(),
    }
    for name, content in files.items():
        pd.testing.assert_frame_equal(read_content(tmp_path, content, name), expected)


@pytest.mark.parametrize(
    ("content", "name", "phrases"),
    [
        (REFERENCE_CSV.replace("81.25", "heavy"), "t.csv", ["'weight'", "row 3", "'heavy'"]),
        (REFERENCE_CSV.replace("81.25", "inf"), "t.csv", ["'weight'", "row 3", "infinite"]),
        (REFERENCE_CSV.replace("009", "007"), "t.csv", ["rows 1 and 3", "007"]),
        (REFERENCE_CSV.replace("009", ""), "t.csv", ["row 3", "empty"]),
        (REFERENCE_CSV.replace("diet", "sex"), "t.csv", ["'sex' 2 times"]),
        (REFERENCE_CSV.replace("81.25,", "81.25,,"), "t.csv", ["line 4", "6 fields"]),
        (REFERENCE_CSV + "Total,361.35,,,\n", "t.csv", ["line 8", "Total"]),
        ("id,x\n1,07\n2,7\n3,12\n4,lots\n", "t.csv", ["row 4", "lots"]),
        ("id,x\n1,<0.5\n2,<0.5\n3,0.7\n", "t.csv", ["row 1", "<0.5"]),
        (REFERENCE_CSV[:-20], "t.csv", ["line 7", "truncated"]),
        (REFERENCE_CSV.replace("id,", "key,"), "t.csv", ["no column 'id'"]),
        ("id;x\n1;1,234\n2;2,500\n", "t.csv", ["1,234", "`decimal`"]),
        (REFERENCE_CSV + "013,1,male,None\0,\n", "t.csv", ["line 8", "NUL"]),
        (REFERENCE_CSV.encode("utf-16-le")[:60], "t.csv", ["line 1", "`encoding`"]),
        ("", "t.csv", ["empty"]),
        ("id,x\n", "t.csv", ["no data"]),
        (gzip.compress(REFERENCE_CSV.encode(), mtime=0)[:-30], "t.csv.gz", ["truncated"]),
        (b"PAR1 and no more", "t.parquet", ["truncated"]),
        (b"<html>", "t.dta", ["cannot be read"]),
        (REFERENCE_CSV, "t.docx", ["format"]),
    ],
)
def test_invalid_file_error_names_file_and_location(tmp_path, content, name, phrases):
    with pytest.raises(bm.InputError) as error:
        read_content(tmp_path, content, name)
    assert len(str(error.value).splitlines()) <= 2
    assert [phrase for phrase in [name, *phrases] if phrase not in str(error.value)] == []


@pytest.mark.parametrize(
    ("values", "expected_codes"),
    [
        ([*range(20, 90), 9999], [9999]),
        ([*range(1, 31), 77, 99], [77, 99]),
        ([1, 2] * 30 + [7, 9], [7, 9]),
        ([*np.linspace(-3, 3, 30), -999], [-999]),
        ([*range(100, 600), 777], []),
        ([*range(1, 8)] * 20, []),
        ([-1, 0, 1] * 9, []),
        ([*range(-3, 30)], []),
        ([-1, 1] * 9, []),
        ([0] * 80 + [1] * 9 + [9] * 12, [9]),
        ([0, 1, 2, 3] * 30 + [8, 99], [8, 99]),
        ([0] * 90 + [1] * 30 + [2] * 9 + [3, 4, 7], []),
    ],
)
def test_only_unambiguous_missing_codes_are_detected(values, expected_codes):
    assert find_codes(np.array(values, float)).evident == expected_codes


def test_undeclared_missing_code_raises_unless_dictionary_resolves_it(tmp_path):
    content = "id,x\n" + "".join(
        f"{index},{index + 0.5 if index else 9999}\n" for index in range(20)
    )
    with pytest.raises(bm.InputError, match="'x', data row 1: 9999"):
        read_content(tmp_path, content)
    for codes, missing_count in [("9999", 1), ("none", 0)]:
        frame = read_content(
            tmp_path,
            content,
            dictionary=pd.DataFrame({"variable": ["x"], "missing_codes": [codes]}),
        )
        assert frame["x"].isna().sum() == missing_count
        assert bm.impute(frame)["x"].notna().all()


def test_first_row_with_code_lists_is_not_read_as_subheader(tmp_path):
    rows = ["variable,missing_codes,not_applicable_codes", "a,7;9,1; 2", "b,9,1", "c,9,1"]
    (path := tmp_path / "dictionary.csv").write_text("\n".join(rows))
    source = open_source(path, Dialect(verbatim=True))
    assert source.read_column("variable").tolist() == ["a", "b", "c"]


def test_spss_value_labels_and_missing_ranges_are_applied(tmp_path):
    raw = pd.DataFrame(
        {"id": [1.0, 2, 3, 4, 5], "job": [1.0, 2, 5, 4, 1], "level": [1.0, 2, 5, 4, 1]}
    )
    labels = {"job": {1: "a", 2: "b", 5: "c", 4: "refused"}}
    pyreadstat.write_sav(
        raw, tmp_path / "t.sav", variable_value_labels=labels, missing_ranges={"job": [4]}
    )
    frame = bm.read_table(tmp_path / "t.sav", id="id")
    assert frame["job"].isna().tolist() == [False, False, False, True, False]
    assert [variable.kind for variable in encode_frame(frame).variables] == [
        "categorical",
        "ordinal",
    ]


def test_unknown_reading_option_raises_with_its_name(tmp_path):
    with pytest.raises(bm.InputError, match=r"'sep'.*separator"):
        bm.read_table(tmp_path / "any.csv", sep=";")


def test_floats_round_trip_through_csv(tmp_path):
    values = [0.1, 3.0, np.nan, 1e-7, 123456.789]
    frame = pd.DataFrame({"short": values, "long": [*values[:-1], 12345678901234.0]})
    write_table(frame.assign(single=frame["long"].astype("f4")), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[1:3] == ["0.1,0.1,0.1", "3,3,3"]
    actual = pd.read_csv(tmp_path / "out.csv")
    pd.testing.assert_frame_equal(actual[["short", "long"]], frame, check_exact=True)


def test_joined_files_support_row_filters_and_column_selection(tmp_path):
    (tmp_path / "a.csv").write_text("id,age,sex,drop\n1,30,f,0\n2,17,m,0\n3,45,m,0\n")
    pd.DataFrame({"id": [4.0, 3.0], "age": [50, 45], "lab": [0.5, 0.25]}).to_parquet(
        tmp_path / "b.parquet"
    )
    files = [tmp_path / "a.csv", tmp_path / "b.parquet"]
    frame = bm.read_table(files, id="id", exclude=["drop"], rows=[{"column": "age", "min": 18}])
    assert frame.columns.tolist() == ["age", "sex", "lab"]
    assert frame["lab"].fillna(0).to_dict() == {1: 0, 3: 0.25, 4: 0.5}
    men = bm.read_table(files, id="id", include=["age"], rows=[{"column": "sex", "values": ["M"]}])
    assert men.to_dict() == {"age": {2: 17, 3: 45}}
    with pytest.raises(bm.InputError, match="Did you mean 'age'"):
        bm.read_table(files, id="id", exclude=["agee"])
    with pytest.raises(bm.InputError, match="'sex' is never 'mm'"):
        bm.read_table(files, id="id", rows=[{"column": "sex", "values": ["f", "mm"]}])
    pd.DataFrame({"id": [3], "age": [46]}).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(bm.InputError, match="'age' differs between a.csv and b.parquet at id 3"):
        bm.read_table(files, id="id")


def test_insufficient_memory_raises_with_estimate(monkeypatch):
    monkeypatch.setattr("blockmiss.numerics.memory.get_memory_limit_megabytes", lambda: 100)
    with pytest.raises(bm.InputError, match="needs about 0.5 GB"):
        bm.impute(pd.DataFrame({"x": [0.5, np.nan, 1.5]}))


@needs_real_data
def test_real_tables_have_expected_columns_and_values():
    for name, variable_count in [("cohort", 784), ("cohort_adults", 745)]:
        assert (
            bm.read_table(REAL_DATA_DIRECTORY / f"nhanes_2015/{name}.parquet", id="SEQN").shape[1]
            == variable_count
        )
    text, workbook = (
        bm.read_table(REAL_DATA_DIRECTORY / "formats" / name)
        for name in ("selfreport_semicolon.csv", "selfreport.xlsx")
    )
    pd.testing.assert_frame_equal(text, workbook)
    pressure = bm.read_table(
        REAL_DATA_DIRECTORY / "nhanes_2015/xpt/BPX_I.xpt.gz", id="SEQN", include=["BPXDI1"]
    )
    assert pressure["BPXDI1"].min() == 0
