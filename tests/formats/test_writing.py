"""Writes are atomic and verified, and never change a value or label without a message."""

import gc
import os
import resource
import stat
from contextlib import contextmanager
from decimal import Decimal

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import blockmiss as bm
from blockmiss.cli import main
from blockmiss.formats.files import write_atomically
from blockmiss.formats.source import ColumnMetadata, Dialect, Source
from blockmiss.formats.tables import (
    open_source,
    open_table_writer,
    prepare_table_output,
    write_table,
)

SUFFIXES = ["csv", "tsv.gz", "parquet", "xlsx", "dta", "sav", "xpt"]


def create_frame(row_count=400):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(row_count, 5)), columns=[*"abcde"])


def read_column(path, name):
    return open_source(path, Dialect()).read_column(name)


def get_mode(path):
    return stat.S_IMODE(path.stat().st_mode)


@contextmanager
def limit_file_size(max_bytes):
    """Make writes fail as on a full disk. Python ignores SIGXFSZ, so they return EFBIG."""
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, original_limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)


def assert_only_original_remains(path):
    assert [(file, file.read_bytes()) for file in path.parent.iterdir()] == [(path, b"original")]


# After an error, XlsxWriter leaves its temporary files for the garbage collector to close.
@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_full_disk_raises_and_preserves_existing_file(suffix, tmp_path):
    path, frame = tmp_path / f"out.{suffix}", create_frame()
    write_table(frame, path)
    size = path.stat().st_size
    path.write_bytes(b"original")
    # In the .xpt file, 4000 bytes end both a row and a record, so the result looks well formed.
    for max_bytes in (0, 4000, 4096, size - 40):
        with pytest.raises(bm.InputError, match="out.*disk space"), limit_file_size(max_bytes):
            write_table(frame, path)
        assert_only_original_remains(path)
    if suffix == "xlsx":
        gc.collect()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_unreported_truncation_fails_verification(suffix, tmp_path):
    (path := tmp_path / f"out.{suffix}").write_bytes(b"original")
    frame = create_frame()
    output = prepare_table_output(path, Source.from_frame("", frame), list(frame), len(frame))
    with (
        pytest.raises(bm.InputError, match="Cannot write"),
        open_table_writer(output) as write_rows,
    ):
        write_rows(frame)
        (temporary_path,) = tmp_path.glob(".partial-*/*")
        if suffix == "csv":
            os.truncate(temporary_path, temporary_path.stat().st_size - 3)
        else:
            temporary_path.unlink()
            temporary_path.write_bytes(b"PAR1")
    assert_only_original_remains(path)


def test_changed_value_fails_verification(tmp_path, monkeypatch):
    write_sav = pyreadstat.write_sav
    monkeypatch.setattr(
        pyreadstat, "write_sav", lambda frame, path, **_: write_sav(frame.round({"c": 9}), path)
    )
    with pytest.raises(bm.InputError, match="column 'c', data row 1: .* reads back as"):
        write_table(create_frame(), tmp_path / "out.sav")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_overwritten_table_preserves_mode(suffix, tmp_path):
    (path := tmp_path / f"out.{suffix}").touch(0o600)
    write_table(create_frame(3), path)
    assert get_mode(path) == 0o600
    assert len(read_column(path, "a")) == 3


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400, 0o664], ids=oct)
def test_temporary_file_is_no_more_readable_than_destination(mode, tmp_path):
    (path := tmp_path / "out.txt").write_text("original")
    path.chmod(mode)
    os.utime(path, (0, 0))
    with write_atomically(path) as temporary_path:
        temporary_path.write_text("new")
        assert get_mode(temporary_path) & 0o077 & ~mode == 0
        assert get_mode(temporary_path.parent) == 0o700
    assert (get_mode(path), path.read_text()) == (mode, "new")
    assert path.stat().st_mtime > 0


def test_new_file_has_default_mode(tmp_path):
    (tmp_path / "reference").touch()
    write_table(create_frame(3), tmp_path / "out.csv")
    assert get_mode(tmp_path / "out.csv") == get_mode(tmp_path / "reference")


@pytest.mark.skipif(os.geteuid() != 0, reason="changing a file's owner requires root")
def test_overwritten_file_preserves_owner_and_group(tmp_path):
    (path := tmp_path / "out.csv").touch(0o640)
    os.chown(path, 1234, 5678)
    write_table(create_frame(3), path)
    assert (path.stat().st_uid, path.stat().st_gid, get_mode(path)) == (1234, 5678, 0o640)


@pytest.mark.parametrize(
    ("suffix", "value"),
    [
        *(("xpt", value) for value in (1e80, -1e75, 2.0**249, 1e-80, np.inf, "a\0b")),
        *(("dta", value) for value in (1e308, -np.inf, "a\0b")),
        *(("sav", value) for value in (-np.finfo(float).max, "a\0b")),
    ],
)
def test_unstorable_value_raises_before_writing_and_names_column(suffix, value, tmp_path):
    source = Source.from_frame("", pd.DataFrame({"age": [1, 2], "dose": [value, None]}))
    with pytest.raises(bm.InputError, match="column 'dose' has"):
        prepare_table_output(tmp_path / f"out.{suffix}", source, source.names, 2)
    prepare_table_output(
        tmp_path / f"mask.{suffix}", source.create_mask_template(), source.names, 2
    )


def test_unstorable_computed_value_names_column(tmp_path):
    frame = create_frame(3)
    with pytest.raises(bm.InputError, match="column 'b' has the value 1e.308"):
        write_table(frame.assign(b=1e308), tmp_path / "out.dta", Source.from_frame("", frame))


@pytest.mark.parametrize("suffix", ["dta", "sav", "xpt", "xlsx"])
def test_values_at_format_limits_round_trip(suffix, tmp_path):
    frame = pd.DataFrame(
        {
            "large": pd.array([2**31 - 1, 2_147_483_621, None], "Int32"),
            "small": np.array([-(2**31), 0, 1], "int32"),
            "longest": pd.array([2_147_483_620, -2_147_483_647, None], "Int32"),
            "half": np.array([0.5, 1, np.nan], "float16"),
            "extreme": [np.nextafter(2.0**249, 0), 2.0**-260, -0.1],
        }
    )
    assert write_table(frame, path := tmp_path / f"out.{suffix}") == []
    for name, expected in frame.items():
        np.testing.assert_array_equal(read_column(path, name).astype(float), expected.astype(float))


@pytest.mark.parametrize(
    ("suffix", "values", "phrase"),
    [
        ("dta", [2**53 + 1, 1], "as text"),
        ("sav", [Decimal("0.12345678901234567891"), Decimal(1)], "as text"),
        ("xlsx", [10**15 + 1, 1], "as text"),
        ("sav", ["a ", "b"], "trailing spaces"),
        ("xpt", pd.date_range("2020-01-01", periods=2, tz="Europe/Paris"), "time zones"),
        ("dta", pd.to_timedelta([1, 2], "h"), "seconds"),
    ],
)
def test_changed_representation_is_reported(suffix, values, phrase, tmp_path):
    (note,) = write_table(pd.DataFrame({"age": [1, 2], "dose": values}), tmp_path / f"t.{suffix}")
    assert phrase in note
    assert note.endswith(": dose.")


@pytest.mark.parametrize(
    ("codes", "expected_codes"),
    [
        ([1, 2, 3], [1, 2, 3]),
        ([0.5, 1, 1.5], [1]),
        ([3e9, 4e9, 5e9], []),
        ([-(2.0**31), 2_147_483_620, 2_147_483_621], [2_147_483_620]),
        (["a", "b", "c"], []),
    ],
)
def test_value_labels_that_stata_cannot_store_are_reported(codes, expected_codes, tmp_path, capsys):
    frame = create_frame(30).assign(dose=codes * 10)
    labels = dict(zip(codes, ["low", "medium", "high"], strict=True))
    source_path, path = str(tmp_path / "in.sav"), str(tmp_path / "out.dta")
    pyreadstat.write_sav(frame, source_path, variable_value_labels={"dose": labels})
    assert main(["impute", source_path, "-o", path, "--method", "mean"]) == 0
    actual, metadata = pyreadstat.read_dta(path)
    assert actual["dose"].tolist() == codes * 10
    actual_labels = metadata.variable_value_labels.get("dose", {})
    assert actual_labels == {code: labels[code] for code in expected_codes}
    assert ("dropped: dose" in capsys.readouterr().err) == (codes != expected_codes)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx", "xpt"])
def test_format_without_value_labels_reports_columns(suffix, tmp_path):
    frame = pd.DataFrame({"age": [30, 40], "dose": [1, 2]})
    template = Source.from_frame(
        "", frame, {"dose": ColumnMetadata(value_labels={1: "low", 2: "high"})}
    )
    (note,) = write_table(frame, tmp_path / f"out.{suffix}", template)
    assert note == f".{suffix} has no value labels, so only the codes are written: dose."
