"""Random tables preserve their values and labels between every pair of formats."""

import datetime
from itertools import product

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from blockmiss.cli import main
from tests.tables import needs_r, run_r_program

FORMATS = ["csv", "parquet", "xlsx", "dta", "sav", "xpt"]
# pandas calls python-calamine with a deprecated default.
pytestmark = pytest.mark.filterwarnings("ignore:The default load_merged_cells")

ROW_COUNT = 600
# Each program's epoch, units per day, and some display formats of dates.
DATE_ENCODINGS = {
    "dta": ("1960-01-01", 1, ["%td", "%tdnn/dd/CCYY", "%-td", "%tdMon_CCYY"]),
    "sav": ("1582-10-14", 86_400, ["DATE11", "MOYR8", "QYR8", "WKYR10", "SDATE10"]),
    "xpt": ("1960-01-01", 1, ["DATE9", "MONYY7", "YYMMDD10"]),
}
VALUE_LABELS = {1: "nurse", 2: "cöok", 5: "pilot"}


def generate_table(rng):
    def mask_values(values):
        return pd.Series(values).mask(rng.random(ROW_COUNT) < 0.15)

    days = pd.Timestamp("1950-01-01") + pd.to_timedelta(rng.integers(30_000, size=ROW_COUNT), "D")
    # One zero-padded code occurs after the rows that a reader might sample to infer types.
    is_padded = np.arange(ROW_COUNT) == rng.integers(550, ROW_COUNT)
    return pd.DataFrame(
        {
            "eid": [str(10**17 + index) for index in range(ROW_COUNT)],
            "dose": mask_values(rng.normal(size=ROW_COUNT).round(rng.integers(1, 9))),
            "large": mask_values(1.0 * rng.integers(10**11, 10**12, ROW_COUNT)),
            "job": mask_values(1.0 * rng.choice(list(VALUE_LABELS), ROW_COUNT)),
            "town": mask_values(rng.choice(["Zürich", "Łódź", "=1+1", "Na"], ROW_COUNT)),
            "zip": np.where(
                is_padded, "02139", rng.integers(10_000, 99_999, ROW_COUNT).astype(str)
            ),
            "day": mask_values(days),
        }
    )


def write_input(frame, suffix, rng):
    """Write `frame` with pandas or pyreadstat, independently of blockmiss, and return its path."""
    path = f"in.{suffix}"
    if suffix not in DATE_ENCODINGS:
        frame = frame.assign(day=frame["day"].dt.date)
        writers = {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}
        writers[suffix](path, index=False)
        return path
    epoch, units_per_day, display_formats = DATE_ENCODINGS[suffix]
    days = (frame["day"].to_numpy("M8[D]") - np.datetime64(epoch)) / np.timedelta64(1, "D")
    stored = frame.assign(day=days * units_per_day)
    options = {
        "column_labels": {"job": "Métier"},
        "variable_format": {"day": str(rng.choice(display_formats))},
    }
    if suffix == "dta":
        stored["job"] = stored["job"].astype("Int32").astype(object).fillna("a")
        options |= {"variable_value_labels": {"job": VALUE_LABELS | {"a": "refused"}}}
        pyreadstat.write_dta(stored, path, missing_user_values={"job": ["a"]}, **options)
    elif suffix == "sav":
        options |= {
            "variable_value_labels": {"job": VALUE_LABELS},
            "variable_measure": {"job": "nominal"},
        }
        pyreadstat.write_sav(
            stored.fillna({"job": 9}), path, missing_ranges={"job": [9]}, **options
        )
    else:
        pyreadstat.write_xport(stored, path, file_format_version=5, **options)
    return path


def read_file(path):
    """Return the frame and any pyreadstat metadata, independently of blockmiss."""
    suffix = path[path.index(".") + 1 :]
    if suffix == "csv":
        return pd.read_csv(path, dtype={"eid": str, "zip": str}), None
    if suffix == "parquet":
        return pd.read_parquet(path), None
    if suffix == "xlsx":
        return pd.read_excel(path, engine="calamine", dtype={"eid": str, "zip": str}), None
    reader = getattr(pyreadstat, {"xpt": "read_xport"}.get(suffix, f"read_{suffix}"))
    frame, metadata = reader(path, disable_datetime_conversion=True, encoding="utf-8")
    epoch, units_per_day, _ = DATE_ENCODINGS[suffix]
    if frame["day"].dtype.kind == "f":
        start = datetime.date.fromisoformat(epoch)
        frame["day"] = frame["day"].map(
            lambda count: start + datetime.timedelta(count / units_per_day), "ignore"
        )
    return frame, metadata


@pytest.mark.parametrize(("source", "target"), list(product(FORMATS, FORMATS)))
def test_imputation_preserves_observed_values_and_labels(source, target, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng([FORMATS.index(source), FORMATS.index(target)])
    frame = generate_table(rng)
    if source == "xlsx":  # pandas would write a formula
        frame["town"] = frame["town"].replace("=1+1", "Leeds")
    path = write_input(frame, source, rng)
    assert main(["impute", path, "--id", "eid", "-o", f"out.{target}", "--method", "mean"]) == 0

    actual, metadata = read_file(f"out.{target}")
    assert actual.drop(columns="day").replace("", None).notna().all().all()
    actual = actual.assign(
        day=pd.to_datetime(actual["day"].replace("", None)), eid=actual["eid"].astype(str)
    )
    for name, expected in frame.items():
        assert actual[name][expected.notna()].tolist() == expected.dropna().tolist(), name
    assert actual["day"].isna().equals(frame["day"].isna())
    if source in DATE_ENCODINGS and target in DATE_ENCODINGS:
        assert metadata.column_names_to_labels["job"] == "Métier"
    if {source, target} <= {"dta", "sav"}:
        assert metadata.variable_value_labels["job"].items() >= VALUE_LABELS.items()
    if source == target and metadata:
        expected_metadata = read_file(path)[1]
        for attribute in ("original_variable_types", "variable_value_labels", "variable_measure"):
            assert getattr(metadata, attribute) == getattr(expected_metadata, attribute)


@needs_r
def test_haven_and_pandas_read_written_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = generate_table(rng := np.random.default_rng(0))
    path = write_input(frame, "parquet", rng)
    for suffix in DATE_ENCODINGS:
        assert main(["impute", path, "--id", "eid", "-o", f"out.{suffix}", "--method", "mean"]) == 0
    haven_rows = run_r_program(
        """library(haven)
        tables <- list(read_dta("out.dta"), read_sav("out.sav"), read_xpt("out.xpt"))
        result <- do.call(rbind, lapply(tables, function(t)
            data.frame(day = format(t$day), dose = t$dose)))""",
        tmp_path,
    )
    tables = [
        pd.read_stata("out.dta"),
        pd.read_spss("out.sav"),
        *(haven_rows[ROW_COUNT * index :][:ROW_COUNT] for index in range(3)),
    ]
    for table in tables:
        assert pd.to_datetime(table["day"]).dropna().tolist() == frame["day"].dropna().tolist()
    for table in [*tables, pd.read_sas("out.xpt", encoding="utf-8")]:
        np.testing.assert_allclose(
            table["dose"][frame["dose"].notna().to_numpy()],
            frame["dose"].dropna(),
            atol=1e-12,
        )
