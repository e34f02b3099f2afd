import numpy as np
import pandas as pd

import blockmiss as bm
from tests.imputation.test_large_tables import simulate_cohort
from tests.workflow.project import Project


def test_the_filled_target_runs_one_job_per_part(tmp_path):
    complete, frame = simulate_cohort()
    settings = {"method": "iterative", "parts": 3}
    config = {"name": "run", "cohort": {"path": "in.parquet", "id": "id"}, "impute": settings}
    project = Project(tmp_path, config)
    frame.to_parquet(tmp_path / "in.parquet")
    project.run_workflow("filled", "--cores", "2")
    assert len(list((project.results / "filled/table_in_3").glob("*.parquet"))) == 3
    actual = pd.read_parquet(project.results / "filled/table_in_3")
    assert actual["id"].tolist() == frame["id"].tolist()
    expected = bm.impute(frame.drop(columns="id"), "iterative")
    np.testing.assert_allclose(actual[complete.columns], expected[complete.columns], atol=1e-3)
