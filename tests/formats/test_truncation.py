"""A truncated file raises an error wherever its format makes that detectable."""

import gzip
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import blockmiss as bm
from blockmiss.formats.source import Dialect
from blockmiss.formats.tables import open_source
from tests.tables import needs_r

ROW_COUNT = 50
VALUE_LABELS = {"group": {1: "control", 2: "treated"}}
write_dta = partial(pyreadstat.write_dta, variable_value_labels=VALUE_LABELS)
WRITERS = {
    "release_118.dta": write_dta,
    "release_113.dta": partial(write_dta, version=8),
    "release_115.dta": partial(write_dta, version=12),
    "big_endian.dta": partial(pd.DataFrame.to_stata, value_labels=VALUE_LABELS, byteorder=">"),
    "plain.sav": pyreadstat.write_sav,
    "compressed.sav": partial(pyreadstat.write_sav, row_compress=True),
    "compressed.zsav": partial(pyreadstat.write_sav, compress=True),
    "version_8.xpt": partial(pyreadstat.write_xport, file_format_version=8),
    "table.csv.gz": pd.DataFrame.to_csv,
    "table.parquet": pd.DataFrame.to_parquet,
    "table.xlsx": partial(pd.DataFrame.to_excel, engine="xlsxwriter"),
}


def create_frame():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, ROW_COUNT))
    return pd.DataFrame({"x": x, "y": y, "group": rng.choice([1.0, 2.0], ROW_COUNT)})


def assert_truncations_raise(path, lengths):
    content = path.read_bytes()
    for length in lengths:
        path.write_bytes(content[:length])
        with pytest.raises(bm.InputError, match=path.name):
            open_source(path, Dialect())


@pytest.mark.parametrize("name", WRITERS)
def test_truncated_file_raises(name, tmp_path):
    WRITERS[name](create_frame(), path := tmp_path / name)
    assert open_source(path, Dialect()).row_count == ROW_COUNT
    size = path.stat().st_size
    # The last 80 bytes of the .dta files are value labels. Before Stata 13, a file that ends
    # exactly between two label tables is valid.
    assert_truncations_raise(path, [*range(0, size, 240), size - 79, size - 30, size - 1])


def test_xport_version_5_truncated_within_row_raises(tmp_path):
    pyreadstat.write_xport(create_frame(), path := tmp_path / "t.xpt", file_format_version=5)
    content, row_bytes = path.read_bytes(), 24
    data_start = len(content) - ROW_COUNT * row_bytes
    lengths = [length for length in range(0, len(content), 80) if (length - data_start) % row_bytes]
    assert_truncations_raise(path, lengths)
    (gzip_path := tmp_path / "t.xpt.gz").write_bytes(gzip.compress(content[: data_start + 80]))
    with pytest.raises(bm.InputError, match="ends within data row 4"):
        open_source(gzip_path, Dialect(first_rows=1))


@pytest.mark.parametrize("version", [5, 8])
def test_complete_xport_is_read_for_any_padding(version, tmp_path):
    path = tmp_path / "t.xpt"
    for row_count in range(1, 12):
        frame = create_frame().head(row_count).assign(town="x" * 9 * row_count)
        pyreadstat.write_xport(frame, path, file_format_version=version)
        assert open_source(path, Dialect()).read_column("x").tolist() == frame["x"].tolist()


def test_xport_with_several_datasets_raises(tmp_path):
    pyreadstat.write_xport(create_frame(), path := tmp_path / "t.xpt", file_format_version=5)
    library_header_bytes = 240
    path.write_bytes(path.read_bytes() + path.read_bytes()[library_header_bytes:])
    with pytest.raises(bm.InputError, match="several datasets"):
        open_source(path, Dialect())


@needs_r
def test_truncated_sas7bdat_raises(tmp_path):
    script = 'cat(system.file("examples", "iris.sas7bdat", package = "haven"))'
    content = Path(subprocess.check_output(["Rscript", "-e", script], text=True)).read_bytes()
    (path := tmp_path / "iris.sas7bdat").write_bytes(content)
    assert open_source(path, Dialect()).row_count == 150
    assert_truncations_raise(path, [*range(0, len(content), 16_384), len(content) - 1])
