import os
import signal
import time

import pandas as pd

from blockmiss.synthesis.ukb import build_ukb_model
from tests.synthesis.test_round_trip import build_known_model
from tests.workflow.project import SMALL_CONFIG, Project

BLOCKING_IMPUTER = """
import pathlib, time

def impute(table):
    if pathlib.Path("should_block").exists():
        pathlib.Path("is_blocked").touch()
        time.sleep(300)
    return table.fillna(table.median())
"""


def test_killed_run_resumes_with_the_scores_of_an_uninterrupted_run(tmp_path):
    config = SMALL_CONFIG | {
        "model": "model.json",
        "imputers": {"custom": {"python": "blocking_imputer:impute"}},
        "methods": ["iterative"],
    }
    projects = [Project(tmp_path / name, config) for name in ("killed", "uninterrupted")]
    for project in projects:
        build_known_model(300, (12, 8)).save(project.directory / "model.json")
        (project.directory / "blocking_imputer.py").write_text(BLOCKING_IMPUTER)
    killed, uninterrupted = projects

    (killed.directory / "should_block").touch()
    with killed.start_workflow("score", "--cores", "1") as process:
        while process.poll() is None and not (killed.directory / "is_blocked").exists():
            time.sleep(0.1)
        os.killpg(process.pid, signal.SIGKILL)
    assert not list(killed.results.glob("work/losses/1/custom/*"))
    (killed.directory / "should_block").unlink()
    killed.run_workflow("--unlock")
    killed.run_workflow("score", "--cores", "1")

    uninterrupted.run_workflow("score", "--cores", "2")
    pd.testing.assert_frame_equal(killed.read_scores(), uninterrupted.read_scores(), atol=1e-6)


def test_invalid_input_stops_the_run_without_a_traceback(tmp_path):
    project = Project(tmp_path, SMALL_CONFIG | {"cohort": {"path": "cohort.csv"}})
    assert "There is no file cohort.csv" in project.run_workflow(expect_success=False)
    (tmp_path / "cohort.csv").write_text("x,y\n1.5,2\n2.5,3\nlots,4\n")
    output = project.run_workflow(expect_success=False)
    assert "Error: cohort.csv, column 'x', data row 3: 'lots' is not a number" in output
    assert "Traceback" not in output
    assert "Unknown config key `seeds`" in project.run_workflow(
        "--config", "seeds=2", expect_success=False
    )


def test_paper_config_schedules_the_full_study(tmp_path):
    job_counts = Project(tmp_path, {}).count_scheduled_jobs("--configfile", "config/paper.yaml")
    assert (job_counts["generate"], job_counts["impute"], job_counts["dendrogram"]) == (20, 260, 0)
    assert build_ukb_model().twin_shape() == {"subjects": 46_471, "variables": 2_512}


def test_editing_the_csv_reader_reruns_nothing_of_a_study_that_reads_no_table(tmp_path):
    project = Project(tmp_path, SMALL_CONFIG | {"model": "model.json"})
    build_known_model(300, (12, 8)).save(project.directory / "model.json")
    project.run_workflow("--cores", "2")
    for name in ("formats/delimited.py", "data/cleaning.py", "data/dictionary.py"):
        with (project.directory / "workflow/blockmiss" / name).open("a") as file:
            file.write("# an edit\n")
    assert project.count_scheduled_jobs() == {}


def test_job_that_exceeds_the_memory_is_rejected_before_it_starts(tmp_path):
    project = Project(tmp_path, SMALL_CONFIG | {"model": "ukb", "subjects": 10**9})
    assert "This job needs about 13063." in project.run_workflow("score", expect_success=False)
    assert not (project.results / "logs/generate").exists()
