"""Render the self-contained HTML report: the recommendation, followed by its evidence."""

import base64
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import yaml

from blockmiss.analysis.summary import format_summary
from blockmiss.formats.files import read_json
from blockmiss.formats.project_root import PROJECT_ROOT
from blockmiss.formats.spreadsheet import read_csv
from blockmiss.report.provenance import get_versions
from blockmiss.report.recommendation import (
    Recommendation,
    ResultTables,
    build_recommendation,
    get_comparison_label,
    select_single_imputation_method,
)
from blockmiss.studies.method_comparison.ranking import rank_methods
from blockmiss.studies.simulation.best_methods import find_best_methods
from blockmiss.studies.simulation.labels import format_candidate_label
from blockmiss.synthesis.model import Model

_TEMPLATE_DIRECTORY = (
    PROJECT_ROOT / "workflow" / "report"
)  # report.html, and one .rst file per caption


def render_report(
    result_paths: Iterable[str], model: Model, config: dict[str, Any]
) -> tuple[str, Recommendation]:
    """Return the report's HTML and its main recommendation.

    `result_paths` are the run's figures (.png), tables (.csv) and text (.json). A figure or table
    takes the caption that has the same file stem.
    """
    paths = [Path(path) for path in result_paths]
    tables = {path.stem: read_csv(path) for path in paths if path.suffix == ".csv"}
    figures = {
        path.stem: base64.b64encode(path.read_bytes()).decode()
        for path in paths
        if path.suffix == ".png"
    }
    captions = {
        path.stem: path.read_text(encoding="utf-8") for path in _TEMPLATE_DIRECTORY.glob("*.rst")
    }
    recommendation = build_recommendation(tables, config)
    html = _load_template().render(
        source=model.source,
        subject_count=model.subjects,
        config=config,
        best_methods=find_best_methods(tables["summary"], config["replicates"]),
        recommendation=recommendation,
        single_imputation_recommendation=select_single_imputation_method(tables, config),
        texts={path.stem: read_json(path) for path in paths if path.suffix == ".json"},
        format_candidate_label=format_candidate_label,
        tables=tables | (_format_regression_tables(tables) if "trial" in tables else {}),
        figures=figures,
        captions=captions,
        config_text=_format_config(config),
        versions=get_versions(),
    )
    return html, recommendation


def _load_template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["format_cell"] = _format_cell
    environment.tests["notna"] = pd.notna
    return environment.get_template("report.html")


def _format_regression_tables(tables: ResultTables) -> ResultTables:
    """Return the `regression` and `ranking` tables with the columns that the report displays."""
    estimates = tables["regression"].set_index("term")
    complete_case_estimates = estimates.filter(like="complete_cases_").rename(
        columns=lambda name: name.removeprefix("complete_cases_")
    )
    regression = (
        format_summary(estimates, complete_case_estimates).rename_axis("term").reset_index()
    )
    ranked = rank_methods(tables["trial"])
    ranking_columns = {
        "method": ranked["method"].map(get_comparison_label),
        "passes": ranked["valid"],
        "worst bias, in SDs": ranked["worst_bias"].map("{:.2f}".format),
        "worst coverage": ranked["worst_coverage"].map("{:.0%}".format),
        "relative width": ranked["width"].map("{:.2f}".format),
        "twins": ranked["replicates"],
    }
    return {"regression": regression, "ranking": pd.DataFrame(ranking_columns)}


def _format_config(config: dict[str, Any]) -> str:
    """Return `config` as YAML. Its `standin` section is included only if the run uses it."""
    if config["cohort"]["path"] or config["model"]:
        config = {key: value for key, value in config.items() if key != "standin"}
    return yaml.safe_dump(config, sort_keys=False, allow_unicode=True)


def _format_cell(value: Any) -> str:
    """Format `value` for a table cell. A non-integer below 1,000 gets 3 significant digits."""
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 or value.is_integer() else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)
