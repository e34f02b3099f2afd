"""One completed run on a user's table: its outputs, and the jobs that each change reruns."""

import os
import re
from contextlib import contextmanager

import pandas as pd
import pytest

import blockmiss as bm
from tests.workflow.project import SMALL_CONFIG, Project, make_small_cohort

pytestmark = pytest.mark.xdist_group("study")

MARKUP_COLUMN_NAME = "<b>$x_{1}$ & '=y'</b>"
DOWNSTREAM_RULES = {"score", "summary", "violins", "violins_paper", "cost", "report"}
KNN = {"knn": {"python": "sklearn.impute.KNNImputer", "grid": {"n_neighbors": [5]}}}


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    cohort = {"path": "my {cohort}.csv", "id": "eid"}
    project = Project(
        tmp_path_factory.mktemp("study"), SMALL_CONFIG | {"cohort": cohort, "imputers": KNN}
    )
    make_small_cohort().assign(**{MARKUP_COLUMN_NAME: 1}).to_csv(
        project.directory / cohort["path"], index=False
    )
    project.run_workflow("all", "twins", "filled", "digest", "--cores", "2")
    return project


@contextmanager
def append_temporarily(path, suffix="\n# an edit\n"):
    original_text, status = path.read_text(), path.stat()
    path.write_text(original_text + suffix)
    try:
        yield
    finally:
        path.write_text(original_text)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@contextmanager
def use_config_overrides(project, **changes):
    project.write_config(**changes)
    try:
        yield
    finally:
        project.write_config()


def test_scores_cover_every_method_and_mechanism(project):
    scores = project.read_scores()
    assert " ".join(scores) == (
        "replicate mechanism method setting cluster variable cells n mse bias balanced_accuracy"
    )
    assert set(scores["setting"]) == {"", "rank=0.3", "k=5,selection=mixed", "n_neighbors=5"}
    assert set(scores["mechanism"]) == {"structured", "mcar"}
    assert scores.query("method == 'mean' and cells == 'all'")["mse"].median() == pytest.approx(
        1, abs=0.15
    )


def test_api_reproduces_the_workflow_scores_on_an_exported_dataset(project):
    complete, masked = (
        pd.read_parquet(project.results / f"twins/1/{name}.parquet")
        for name in ("complete", "mcar")
    )
    errors = (bm.impute(masked, "iterative", k=5, selection="mixed") - complete).where(
        masked.isna()
    )
    errors /= pd.Series(
        {
            variable.name: variable.scale
            for variable in bm.load_model(project.results / "model.json").faithful.variables
        }
    )
    scores = project.read_scores().query(
        "method == 'iterative' and mechanism == 'mcar' and cells == 'all'"
    )
    workflow_mse = scores.set_index("variable")["mse"].dropna()
    pd.testing.assert_series_equal(
        (errors**2).mean()[workflow_mse.index], workflow_mse, check_names=False, atol=1e-4
    )


def test_every_figure_and_table_is_in_the_report_and_names_are_escaped(project):
    page = (project.results / "report.html").read_text()
    output_names = {
        path.stem
        for directory in ("figures", "tables")
        for path in (project.results / directory).iterdir()
    }
    assert len(output_names) >= 15
    assert [name for name in output_names if f'id="{name}"' not in page] == []
    assert all(
        path.with_suffix(".pdf").stat().st_size for path in project.results.glob("figures/*.png")
    )
    assert MARKUP_COLUMN_NAME not in page
    assert "&lt;b&gt;$x_{1}$" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)


def test_filled_target_completes_the_cohort(project):
    imputed = pd.read_parquet(project.results / "filled/table.parquet")
    assert imputed["eid"].tolist() == list(range(1, 401))
    assert imputed.filter(like="c2_").notna().all().all()


def test_digest_has_the_rounded_scores_and_every_job(project):
    rounded = bm.read_scores(project.results / "digest/scores.parquet")
    exact = project.read_scores().query("cells == 'all'").reset_index(drop=True)
    pd.testing.assert_frame_equal(rounded, exact, atol=6e-4)
    jobs = pd.read_csv(project.results / "digest/jobs.csv", index_col="job")
    assert {"generate", "impute iterative k-5+selection-mixed", "report"} < set(jobs.index)


def test_editing_or_deleting_a_figure_reruns_only_it_and_the_report(project):
    with append_temporarily(project.directory / "workflow/blockmiss/report/figures/dendrogram.py"):
        assert project.count_scheduled_jobs() == {"dendrogram": 1, "report": 1}
    (project.results / "figures/categories.png").unlink()
    assert project.count_scheduled_jobs() == {"categories": 1, "report": 1}
    project.run_workflow()


def test_new_setting_or_replicate_runs_only_the_new_jobs(project):
    with use_config_overrides(project, iterative={"k": [5, 7], "selection": ["mixed"]}):
        assert project.count_scheduled_jobs() == dict.fromkeys({"impute", *DOWNSTREAM_RULES}, 1)
    with use_config_overrides(project, replicates=2):
        assert project.count_scheduled_jobs("score") == {
            "generate": 1,
            "correlate": 1,
            "impute": 4,
            "score": 1,
        }


def test_edited_imputer_reruns_only_its_jobs(project):
    with append_temporarily(
        project.directory / "workflow/blockmiss/imputation/single/predictors.py"
    ):
        assert project.count_scheduled_jobs("score") == {"impute": 1, "score": 1}


def test_new_seed_reruns_only_the_stochastic_rules(project):
    with use_config_overrides(project, seed=2):
        job_counts = project.count_scheduled_jobs()
    assert (
        job_counts["estimate"],
        job_counts["impute"],
        job_counts["read"],
        job_counts["dendrogram"],
    ) == (
        1,
        4,
        0,
        0,
    )


def test_cohort_replaced_by_an_older_file_reruns_everything(project):
    with append_temporarily(path := project.directory / "my {cohort}.csv", suffix="\n"):
        os.utime(path, (1e9, 1e9))
        job_counts = project.count_scheduled_jobs()
    assert (job_counts["read"], job_counts["dendrogram"], job_counts["impute"]) == (1, 1, 4)


def test_reinstalling_reruns_nothing(project):
    for path in [
        *project.directory.glob("scripts/*.py"),
        *project.directory.glob("workflow/re*/*"),
        *project.directory.glob("workflow/rules/*"),
    ]:
        path.touch()
    assert project.count_scheduled_jobs() == {}
