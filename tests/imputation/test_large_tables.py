"""Imputation in chunks, and memory limits."""

import numpy as np
import pandas as pd
import pytest

import blockmiss as bm
from blockmiss.cli import main
from blockmiss.imputation import chunked
from blockmiss.numerics import memory
from tests.tables import simulate_factor_table


def simulate_cohort():
    complete, frame = simulate_factor_table(3000, 6)
    return complete, frame.assign(id=np.arange(3000), site=np.repeat(["a", "b", "c"], 1000))


def compute_squared_error(imputed, complete):
    return ((imputed[complete.columns] - complete) ** 2).sum().sum()


@pytest.mark.parametrize("method", ["auto", "iterative"])
def test_a_partitioned_directory_is_imputed_in_chunks_from_a_sample(method, tmp_path, monkeypatch):
    monkeypatch.setattr(chunked, "_MAX_TRAINING_CELLS", 0)
    monkeypatch.setattr(chunked, "_MAX_CHUNK_CELLS", 0)
    monkeypatch.setattr(chunked, "_MIN_TRAINING_SUBJECTS", 1500)
    monkeypatch.setattr(chunked, "_MIN_CHUNK_SUBJECTS", 400)
    monkeypatch.chdir(tmp_path)
    complete, frame = simulate_cohort()
    frame.to_parquet("cohort", partition_cols=["site"], index=False)
    assert main(["impute", "cohort", "--id", "id", "--method", method, "-o", "out.parquet"]) == 0
    imputed = pd.read_parquet("out.parquet")
    pd.testing.assert_frame_equal(imputed.mask(frame.isna()), frame, check_dtype=False)
    assert imputed.notna().all().all()
    in_memory_error = compute_squared_error(bm.impute(frame[complete.columns], method), complete)
    assert compute_squared_error(imputed, complete) < 1.1 * in_memory_error


@pytest.mark.parametrize("file", ["job/memory.max", "memory/job/memory.limit_in_bytes"])
def test_a_parent_control_group_limits_the_memory(file, tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text("300000000\n")
    (tmp_path / "cgroup").write_text("0::/job/step\n")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "_PROCESS_CGROUPS", tmp_path / "cgroup")
    with pytest.raises(bm.InputError, match="may use only 0.3 GB"):
        bm.impute(simulate_factor_table()[1])


def test_the_address_space_limit_bounds_the_memory(monkeypatch):
    monkeypatch.setattr(memory.resource, "getrlimit", lambda _: (200_000_000, -1))
    assert memory.get_memory_limit_megabytes() == 200
