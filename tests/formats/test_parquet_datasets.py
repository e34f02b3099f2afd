"""A Parquet directory is read as the concatenation of its files."""

import datetime

import numpy as np
import pandas as pd
import pytest

import blockmiss as bm
from blockmiss.cli import main
from blockmiss.formats.source import Dialect
from blockmiss.formats.tables import open_source


def write_files(directory, frames_by_path):
    for relative_path, columns in frames_by_path.items():
        (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        pd.DataFrame(columns).to_parquet(directory / relative_path, row_group_size=2)


def get_columns(source):
    return {
        name: [None if pd.isna(value) else value for value in source.read_column(name)]
        for name in source.names
    }


def assert_columns_equal(path, expected):
    """Assert that full, partial and chunked reads of `path` all return `expected`."""
    source = open_source(path, Dialect())
    assert list(get_columns(source).items()) == list(expected.items())
    preview = open_source(path, Dialect(first_rows=3))
    assert get_columns(preview) == {name: values[:3] for name, values in expected.items()}
    for chunk_size, start, stop in [(1, 0, source.row_count), (2, 1, source.row_count - 1)]:
        chunks = list(map(get_columns, source.read_chunks(chunk_size, start, stop)))
        for name, values in expected.items():
            assert [value for chunk in chunks for value in chunk[name]] == values[start:stop]


def test_columns_of_all_files_are_read(tmp_path):
    files = {"a.parquet": {"x": [1, 2], "y": [5, 6]}, "b.parquet": {"z": [*"pqr"], "x": [3, 4, 5]}}
    write_files(tmp_path, files | {"c.parquet": {"x": []}, "d.parquet": {"x": [6]}})
    (tmp_path / "_SUCCESS").touch()
    expected = {"x": [*range(1, 7)], "y": [5, 6, *[None] * 4], "z": [None, None, *"pqr", None]}
    assert_columns_equal(tmp_path, expected)


@pytest.mark.parametrize("null", [None, np.nan])
@pytest.mark.parametrize("value", [1.5, 2**60 + 1, "text", True, datetime.date(2020, 1, 2)])
def test_all_null_file_does_not_determine_type(null, value, tmp_path):
    write_files(tmp_path, {"a.parquet": {"x": [null] * 2}, "b.parquet": {"x": [value] * 2}})
    assert_columns_equal(tmp_path, {"x": [None, None, value, value]})


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ([1, 2], [0.5, 1.5]),
        (np.array([1, 2], "int8"), [1000, 2**40]),
        (pd.Categorical(["a", "b"]), ["c", "a"]),
        (pd.Categorical(["a", "b"]), pd.Categorical([f"level {index}" for index in range(130)])),
    ],
)
def test_compatible_types_are_promoted(first, second, tmp_path):
    write_files(tmp_path, {"a.parquet": {"x": first}, "b.parquet": {"x": second}})
    assert_columns_equal(tmp_path, {"x": [*first, *second]})


@pytest.mark.parametrize("values", [["a", "b"], [2**60 + 1, 1]])
def test_incompatible_types_name_column_and_file(values, tmp_path):
    write_files(tmp_path, {"a.parquet": {"dose": [0.5, 1.5]}, "b.parquet": {"dose": values}})
    with pytest.raises(bm.InputError, match="'dose'") as error:
        bm.read_table(tmp_path)
    assert "b.parquet" in str(error.value)


def test_directories_above_the_path_add_no_column(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(tmp_path, {"wave=2/c.parquet": {"x": [1, 2, 3]}})
    for path in ("wave=2/c.parquet", "wave=2", tmp_path / "wave=2/c.parquet"):
        assert_columns_equal(path, {"x": [1, 2, 3]})
    assert_columns_equal(".", {"x": [1, 2, 3], "wave": [2, 2, 2]})


@pytest.mark.parametrize(
    ("directory_values", "expected"),
    [
        (["007", "12"], ["007", "12"]),
        (["-1", "12"], [-1, 12]),
        (["1", "__HIVE_DEFAULT_PARTITION__"], [1, None]),
        (["New%20York", "a=b"], ["New York", "a=b"]),
    ],
)
def test_partition_values_are_preserved(directory_values, expected, tmp_path):
    write_files(tmp_path, {f"site={value}/a.parquet": {"x": [1, 2]} for value in directory_values})
    sites = [value for value in expected for _ in range(2)]
    assert_columns_equal(tmp_path, {"x": [1, 2, 1, 2], "site": sites})


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_zero_padded_partition_survives_imputation(suffix, tmp_path):
    columns = {"x": [0.5, np.nan, 1.5, 2.5]}
    write_files(tmp_path / "in", {f"site={site}/a.parquet": columns for site in ("007", "12")})
    expected, path = ["007"] * 4 + ["12"] * 4, tmp_path / f"out.{suffix}"
    assert bm.read_table(tmp_path / "in")["site"].tolist() == expected
    assert main(["impute", str(tmp_path / "in"), "-o", str(path), "--method", "mean"]) == 0
    assert open_source(path, Dialect()).read_column("site").tolist() == expected


def test_partition_key_that_is_also_stored_is_read_once(tmp_path):
    write_files(tmp_path, {f"site={site}/a.parquet": {"site": [site] * 2} for site in (1, 2)})
    assert_columns_equal(tmp_path, {"site": [1, 1, 2, 2]})


def test_named_index_is_read_from_every_file(tmp_path):
    frame = pd.DataFrame({"x": np.arange(7) / 2}).rename_axis("eid")
    parts = {"a.parquet": frame[:2], "b.parquet": frame.iloc[[2, 4, 3]], "c.parquet": frame[5:]}
    write_files(tmp_path, parts)
    expected = pd.concat(parts.values()).reset_index().to_dict("list")
    assert_columns_equal(tmp_path, expected)


def test_unnamed_index_of_some_files_adds_no_column(tmp_path):
    frame = pd.DataFrame({"x": range(5)})
    write_files(tmp_path, {"a.parquet": frame[:2], "b.parquet": frame.iloc[[2, 4, 3]]})
    assert_columns_equal(tmp_path, {"x": [0, 1, 2, 4, 3]})


def test_empty_directory_raises(tmp_path):
    with pytest.raises(bm.InputError, match="no data"):
        bm.read_table(tmp_path)
