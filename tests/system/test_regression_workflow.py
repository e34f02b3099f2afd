import numpy as np
import pandas as pd
import pyreadstat

import blockmiss as bm
from blockmiss.studies.method_comparison.ranking import rank_methods
from blockmiss.studies.validation.study import SCENARIOS
from tests.workflow.project import SMALL_CONFIG, Project


def test_labelled_file_and_formula_produce_estimates_report_and_synthetic_data(tmp_path):
    frame = SCENARIOS["logistic"](np.random.default_rng(0)).observed.rename(columns={"z": "z_2"})
    labels = {
        "column_labels": {"x": "<b>Dose</b>"},
        "variable_value_labels": {"b": {0: "no", 1: "yes"}},
    }
    pyreadstat.write_dta(frame, tmp_path / "cohort.dta", **labels)
    config = {
        "cohort": {"path": "cohort.dta"},
        "regression": {
            "formula": "y ~ x * b + z_2",
            "family": "binomial",
            "m": 3,
            "standard_errors": "model",
        },
        "trial": {"replicates": 6, "m": 2, "imputers": ["hot_deck"]},
        "imputers": {"hot_deck": {"python": "custom.hot_deck"}},
        "methods": ["mean"],
        "clusters": 2,
        "export": {"format": "sav"},
    }
    (tmp_path / "custom.py").write_text(
        "def hot_deck(table, seed):\n"
        "    return table.fillna(table.sample(frac=1, random_state=seed % 99).ffill().bfill())\n"
    )
    project = Project(tmp_path, SMALL_CONFIG | config)
    output_lines = project.run_workflow("report", "twins").splitlines()
    assert len(output_lines) < 10

    estimates = pd.read_csv(project.results / "tables/regression.csv", index_col="term")
    expected = bm.regress(bm.read_table(tmp_path / "cohort.dta"), **config["regression"]).table
    columns = ["estimate", "std_error"]
    np.testing.assert_allclose(estimates[columns], expected[columns])
    comparison = pd.read_csv(project.results / "tables/trial.csv")
    assert {"complete_cases", "default", "hot_deck"} <= set(comparison["method"])
    page = (project.results / "report.html").read_text()
    assert page.split('data-method="')[1].startswith(rank_methods(comparison)["method"][0] + '"')
    assert "we made 3 imputations" in page
    assert "Standard errors were model-based." in page
    assert not list(tmp_path.rglob("*.pickle"))
    assert output_lines[-1] == "The report is results/run/report.html."

    export_directory = project.results / "twins" / "1"
    metadata = pyreadstat.read_sav(export_directory / "structured.sav")[1]
    assert metadata.column_names_to_labels["x"] == "<b>Dose</b>"
    assert metadata.variable_value_labels["b"] == {0: "no", 1: "yes"}
    synthetic_dataset = bm.read_table(
        export_directory / "structured.sav", dictionary=export_directory / "dictionary.csv"
    )
    assert synthetic_dataset.shape == frame.shape
