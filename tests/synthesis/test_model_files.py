"""Saving and loading models, including the files of earlier releases."""

import json

import pandas as pd
import pytest

import blockmiss as bm
from blockmiss.formats.project_root import PROJECT_ROOT
from blockmiss.synthesis.model import VERSION
from tests.synthesis.test_round_trip import build_known_model

DATA_DIRECTORY = PROJECT_ROOT / "tests" / "data"


def test_saved_model_generates_the_same_dataset(tmp_path):
    model = build_known_model(200, (8, 8))
    model.save(tmp_path / "model.json")
    loaded = bm.load_model(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded.generate(seed=4).observed, model.generate(seed=4).observed)
    assert not loaded.generate(seed=5).complete.equals(model.generate(seed=4).complete)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"format": "blockmiss model", "version": 99}, "version is 99.*upgrade"),
        ({"a": 1}, "not a blockmiss model"),
    ],
)
def test_invalid_model_file_raises_input_error(tmp_path, content, message):
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(bm.InputError, match=message):
        bm.load_model(tmp_path / "model.json")


@pytest.mark.parametrize("generator", ["paper", "faithful"])
@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_each_format_version_generates_its_recorded_dataset(version, generator):
    """Each CSV file is the output of the code that wrote the model file, for the same arguments."""
    path = DATA_DIRECTORY / f"model_v{version}.json"
    assert json.loads(path.read_text())["version"] == version
    actual = bm.load_model(path).generate(seed=1, subjects=20, generator=generator).observed
    expected = pd.read_csv(path.with_suffix(f".{generator}.csv")).astype(actual.dtypes)
    pd.testing.assert_frame_equal(actual, expected, rtol=1e-5, atol=1e-5)


def test_scores_file_of_version_1_opens():
    assert bm.read_scores(DATA_DIRECTORY / "scores_v1.parquet")["mse"].notna().any()
