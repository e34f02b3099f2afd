"""The read-only dataset, and the log and files that an imputation produces."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import blockmiss as bm
from blockmiss.commands import file_imputation
from blockmiss.data.encoded_table import encode_table
from blockmiss.data.table import Table


@pytest.fixture
def frame():
    values = np.random.default_rng(0).normal(size=60)
    values[::6] = np.nan
    return pd.DataFrame({"x": values, "site": ["a", "b"] * 29 + ["rare"] * 2})


@pytest.mark.parametrize("name", ["values", "observed", "missing"])
def test_dataset_arrays_are_read_only(frame, name):
    with pytest.raises(ValueError, match="read-only"):
        getattr(encode_table(Table.from_frame(frame)).dataset, name)[0, 0] = 0


def test_a_rare_training_level_is_not_reported_as_only_new(frame):
    with pytest.warns(UserWarning, match="'rare' is a new level, or one too rare"):
        bm.Imputer("mean").fit_transform(frame)


def test_the_mask_is_not_replaced_if_the_table_fails_verification(frame, tmp_path, monkeypatch):
    source, table, mask = (tmp_path / name for name in ("in.csv", "out.csv", "mask.csv"))
    frame.to_csv(source, index=False)
    mask.write_text("previous")
    open_table_writer = file_imputation.open_table_writer

    @contextmanager
    def open_failing_writer(output):
        with open_table_writer(output) as write_rows:
            yield write_rows
            if str(output.path) == str(table):
                raise bm.InputError("verification failed")

    monkeypatch.setattr(file_imputation, "open_table_writer", open_failing_writer)
    with pytest.raises(bm.InputError, match="verification failed"):
        file_imputation.impute_file(
            {"path": [source], "dictionary": None},
            "mean",
            {},
            1,
            file_imputation.OutputPaths(table, mask),
        )
    assert mask.read_text() == "previous"
