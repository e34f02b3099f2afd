import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from sklearn.linear_model import lars_path

from blockmiss import InputError
from blockmiss.studies.performance import tabulate_performance
from blockmiss.studies.selection.comparison import compare_selections
from blockmiss.studies.selection.lasso import (
    SelectionOptions,
    build_selection_dataset,
    search_lasso_path,
    select_variables,
)
from blockmiss.studies.siims import cdc, nhanes, small
from blockmiss.studies.siims.choices import tabulate_choices
from blockmiss.studies.siims.sample import fit_least_squares
from blockmiss.studies.siims.study import run_siims_study
from tests.tables import REAL_DATA_DIRECTORY, encode_frame, needs_real_data
from tests.workflow.project import Project


def test_small_study_matches_published_missing_fractions_and_complete_case_fit():
    observed = small.draw_sample("linear", 200_000, np.random.default_rng(0)).observed
    assert observed.isna().mean().tolist() == pytest.approx([0, 0.64, 0.35], abs=0.01)
    assert fit_least_squares(observed, ["X", "Z"]).params == pytest.approx(
        [0.14, 0.67, 0.33], abs=0.02
    )


@pytest.mark.parametrize(
    ("scenario", "biased_method"), [("linear", "mice_forest"), ("nonlinear", "glm")]
)
def test_siims_is_unbiased_where_a_single_learner_is_biased(scenario, biased_method):
    estimates = pd.concat(
        run_siims_study(scenario, 1000, method, range(8), m=3, iterations=4)
        for method in ("siims", biased_method)
    )
    bias = tabulate_performance(estimates).query("term == 'X'").set_index("method")["bias"]
    assert abs(bias["siims"]) < 0.05 < 0.08 < abs(bias[biased_method])
    assert tabulate_choices(estimates)["share"].sum() == pytest.approx(1)


def test_full_data_performance_matches_least_squares_theory():
    table = tabulate_performance(run_siims_study("linear", 200, "full_data", range(400))).set_index(
        "term"
    )
    assert (table["bias"].abs() < 3 * table["bias_mcse"]).all()
    assert ((table["coverage"] - 0.95).abs() < 3 * table["coverage_mcse"]).all()
    assert abs(table.loc["X", "variance"] - 1 / 196) < 3 * table.loc["X", "variance_mcse"]


@pytest.fixture
def server(tmp_path):
    pyreadstat.write_xport(
        pd.DataFrame({"SEQN": np.arange(500.0)}), tmp_path / "served", file_format_version=5
    )
    content = (tmp_path / "served").read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = b"<html>Page not found</html>".ljust(80) if "PAGE" in self.path else content
            self.send_response(404 if "GONE" in self.path else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:-800] if "CUT" in self.path else body)

    with HTTPServer(("127.0.0.1", 0), Handler) as http_server:
        threading.Thread(target=http_server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{http_server.server_port}"
        http_server.shutdown()


@pytest.mark.parametrize(
    ("stem", "message"), [("PAGE", "error page"), ("CUT", "truncated"), ("GONE", "404")]
)
def test_failed_download_raises_and_creates_no_file(server, tmp_path, stem, message):
    with pytest.raises(InputError, match=message):
        cdc.download_file(f"{server}/{stem}.xpt", tmp_path / "new" / "file.xpt")
    assert not list((tmp_path / "new").iterdir())


def test_download_rule_writes_the_served_file(server, tmp_path):
    project = Project(
        tmp_path / "project",
        {"siims": {"nhanes": {"download": True, "url": server + "/{cycle}/{stem}.xpt"}}},
    )
    assert project.count_scheduled_jobs("siims")["download"] == 16
    project.run_workflow(target := "results/downloads/2015/DEMO_I.xpt")
    assert (project.directory / target).read_bytes() == (tmp_path / "served").read_bytes()


def list_cycle_files(cycle):
    directory = REAL_DATA_DIRECTORY / f"nhanes_{cycle}" / ("xpt" if cycle == 2015 else "")
    components = ["DEMO", "BMX", "DR1TOT", "KIQ_U", "AUQ", "HDL"]
    return [cdc.find_file(directory, cdc.format_file_stem(name, cycle)) for name in components]


@needs_real_data
def test_samples_of_pooled_cycles_reproduce_real_missingness():
    adults = nhanes.prepare_adults(
        [list_cycle_files(cycle) for cycle in (2003, 2011, 2015)], {}, 10
    )
    assert adults.dropna().shape == (10_781, 16)
    assert not {"BMXWT", "BMXHT"} & set(adults)
    donor_masked, outcome_masked = (
        nhanes.draw_sample(adults, scenario, 5000, np.random.default_rng(0))
        for scenario in ("nhanes", "outcome")
    )
    assert not donor_masked.full.duplicated().any()
    assert (donor_masked.observed.isna().mean() - adults.isna().mean()).abs().max() < 0.02
    arm_length_coefficient = fit_least_squares(outcome_masked.observed, nhanes.COVARIATES).params[4]
    assert arm_length_coefficient < 0.9 * outcome_masked.truth["ARML"]


@needs_real_data
def test_cycle_without_a_study_variable_raises_input_error():
    files_without_audiometry = [file for file in list_cycle_files(2011) if "AUQ" not in file]
    with pytest.raises(InputError, match="DEMO_G.* has no AUQ370"):
        nhanes.prepare_adults([list_cycle_files(2015), files_without_audiometry], {}, 10)


def test_bisection_finds_the_variables_of_the_exact_lasso_path():
    rng = np.random.default_rng(0)
    design = rng.normal(size=(40, 300))
    outcome = rng.normal(size=40) @ design
    path = lars_path(design.T, outcome, method="lasso")[2]
    assert (
        search_lasso_path(design, outcome, np.arange(40), 7).tolist()
        == np.flatnonzero(path[:, 7]).tolist()
    )


def test_selection_finds_planted_causes_and_their_r2():
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame(rng.normal(size=(2000, 20)))
        .add_prefix("x")
        .assign(age=rng.uniform(-2, 2, 2000))
    )
    frame["y"] = np.exp(
        frame[["x0", "x1", "x10"]].sum(axis=1) + frame["age"] ** 2 + rng.normal(size=2000)
    )
    frame = frame.assign(
        defines_y=np.log(frame["y"]), sparse=np.log(frame["y"]).mask(frame.index % 2 == 0)
    )
    frame.iloc[:, :5] = frame.iloc[:, :5].mask(rng.random((2000, 5)) < 0.25)
    frame.loc[:99, "y"] = np.nan
    options = SelectionOptions(
        outcome="y", log=True, squared=["age"], exclude=["defines_y"], variables=3, imputations=10
    )
    table = build_selection_dataset(encode_frame(frame), options)
    selections = {
        method: select_variables(table, options, method, {}, 1)
        for method in ("complete", "iterative")
    }
    assert (table.subject_count, selections["iterative"]) == (1900, ["x0", "x1", "x10"])
    restricted_options = replace(options, confounders=["age"], minimum={"age": 0})
    restricted_table = build_selection_dataset(encode_frame(frame), restricted_options)
    assert (restricted_table.names[:3], restricted_table.subject_count) == (
        ["y", "age", "age²"],
        (frame["age"][100:] >= 0).sum(),
    )
    result = compare_selections(table, selections, options, seed=1)
    age_squared_variance = 64 / 45
    assert result["r2"].tolist() == pytest.approx(
        (np.array([1, 3]) + age_squared_variance) / (4 + age_squared_variance), abs=0.03
    )
    assert result.loc[1, ["significant", "missing_rate"]].tolist() == pytest.approx(
        [3, 1 / 6], abs=0.02
    )
